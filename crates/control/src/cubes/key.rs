//! Reading a request's key.

use glac_types::{Error, Keys, MAX_KEY_BYTES};
use percent_encoding::percent_decode_str;

/// The key of a request with this path and these values of the key's header.
pub fn key_of(keys: &Keys, path: &str, values: &[&[u8]]) -> Result<String, Error> {
    let (place, key) = match (&keys.header, keys.path_segment) {
        (Some(name), _) => (format!("the {name} header"), values.first().map(|it| it.to_vec())),
        (None, number) => {
            let segment = path.split('/').nth(number.unwrap_or(1) as usize);
            let key = segment.map(|segment| percent_decode_str(segment).collect());
            (format!("segment {} of the path", number.unwrap_or(1)), key)
        }
    };
    let why = match key.filter(|key| !key.is_empty()).map(String::from_utf8) {
        None => "has none".into(),
        Some(_) if values.len() > 1 => "has more than one".into(),
        Some(Ok(key)) if key.len() > MAX_KEY_BYTES => {
            format!("has one of {} bytes, and the limit is {MAX_KEY_BYTES}", key.len())
        }
        Some(Ok(key)) if !key.contains(char::is_control) => return Ok(key),
        Some(_) => "has one that is not UTF-8 text, or holds a control character".into(),
    };
    Err(Error::invalid_field(
        "key",
        format!("this cube needs a key in {place}, and the request {why}"),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_text_however_it_is_spelled_and_anything_else_is_refused_with_the_cause() {
        let in_path = Keys { path_segment: Some(2), ..Keys::default() };
        let in_header = Keys { header: Some("X-Room".into()), ..Keys::default() };
        assert_eq!(key_of(&in_path, "/rooms/caf%C3%A9/ws", &[]).unwrap(), "café");
        assert_eq!(key_of(&in_header, "/", &["café".as_bytes()]).unwrap(), "café");
        let long = [b'a'; MAX_KEY_BYTES + 1];
        assert!(key_of(&in_header, "/", &[&long[1..]]).is_ok());
        for (refusal, words) in [
            (key_of(&in_path, "/rooms", &[]), "segment 2 of the path, and the request has none"),
            (key_of(&in_path, "/rooms//ws", &[]), "has none"),
            (key_of(&in_path, "/rooms/%ff", &[]), "not UTF-8"),
            (key_of(&in_path, "/rooms/a%00", &[]), "control character"),
            (key_of(&in_header, "/a/b", &[]), "the X-Room header, and the request has none"),
            (key_of(&in_header, "/", &[b"a", b"b"]), "more than one"),
            (key_of(&in_header, "/", &[&long]), "257 bytes"),
        ] {
            assert!(refusal.as_ref().unwrap_err().message.contains(words), "{refusal:?}");
        }
    }
}
