//! The names of templates and snapshots, and what each stands for.

use glac_control::Caller;
use glac_types::{CreateSandbox, Error, ErrorCode, validate_name};

use super::note::{Account, Note};
use super::refusal::if_found;
use super::{Answer, Edge, Refusal};

const CODE_IMAGE: &str = "glac/code";

/// Glac's name or id for one of E2B's, which may have a tag, capitals and `_`.
pub fn own(name: &str) -> String {
    let name = name.strip_suffix(":default").unwrap_or(name);
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if name.len() <= 63 && name.chars().all(is_plain) {
        return name.into();
    }
    let plain = name.to_lowercase().replace(|c| !is_plain(c), "-");
    let own = format!(
        "{:.54}-{}",
        plain.trim_start_matches('-'),
        &blake3::hash(name.as_bytes()).to_hex()[..8]
    );
    debug_assert!(validate_name("name", &own).is_ok());
    own
}

/// The image in place of one of E2B's own templates or images. The inner `None` is the default one.
pub fn stand_in(name: &str) -> Option<Option<String>> {
    match name.split(':').next()? {
        "base" | "e2bdev/base" => Some(None),
        "code-interpreter-v1" | "e2bdev/code-interpreter" => Some(Some(CODE_IMAGE.into())),
        _ => None,
    }
}

/// Gives a request the template, snapshot or image that has this name, and says whom its calls act as
/// if that is known.
pub async fn base_on(
    Edge { control, .. }: &Edge,
    caller: &Caller,
    name: &str,
    request: &mut CreateSandbox,
) -> Answer<Option<Account>> {
    let (own, account) =
        (own(name), |note: Option<String>| Some(Note::read(note.as_deref())?.account));
    if let Some(template) = if_found(control.get_template(caller, &own, false).await)? {
        request.template = Some(template.id.to_string());
        return Ok(account(template.note));
    }
    if let Some(image) = stand_in(name) {
        request.image = image;
        return Ok(Some(Account::default()));
    }
    if let Some(snapshot) = if_found(control.get_snapshot(caller, &own).await)? {
        request.snapshot = Some(snapshot.id.to_string());
        return Ok(account(snapshot.note));
    }
    let message = format!(
        "there is no template, snapshot or image {name:.80?}; build it with Template.build"
    );
    control.get_image(caller, name).await.map_err(|_| Error::not_found(message))?;
    request.image = Some(name.into());
    Ok(None)
}

/// Templates and snapshots are asked for alike, so no two may have one name.
pub fn taken(kind: &str, name: &str) -> Refusal {
    Error::new(ErrorCode::NameTaken, format!("a {kind} has the name {name:.80?}; choose another"))
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_becomes_one_of_ours_that_no_other_does() {
        assert_eq!([own("web-2"), own("web-2:default")], ["web-2"; 2]);
        let names = ["web_2", "web.2", "Web-2", "web:2", "team/web", "é", &"é".repeat(99)].map(own);
        assert!(names.iter().all(|name| validate_name("name", name).is_ok() && own(name) == *name));
        assert_eq!(std::collections::HashSet::from(names.clone()).len(), names.len());
    }
}
