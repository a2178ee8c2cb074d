//! `.env` files, as Compose and the dotenv libraries read them.
//!
//! A line is `NAME=VALUE`, perhaps after `export`, or `NAME` alone for the value that it has here.
//! A `#` at the start of a line or after a space begins a comment. A quoted value may span lines;
//! within double quotes `\n`, `\r`, `\t`, `\"`, `\$` and `\\` are escapes.
//!
//! Only for a Compose project are variables expanded, outside single quotes. There `NAME: VALUE` is a
//! line too, and `\'` an escape within single quotes.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::Variables;
use crate::interpolate::interpolate;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Literal,
    Compose,
}

/// Reads a file in which `$NAME` means itself.
pub fn read(path: &Path) -> Result<Variables> {
    let mut variables = Variables::new();
    parse(&read_text(path)?, Dialect::Literal, |name| std::env::var(name).ok(), &mut variables)
        .with_context(|| path.display().to_string())?;
    Ok(variables)
}

/// Adds to `variables`. A `$NAME` is looked for in `outer`, and then among those. Gives a warning for
/// each line where it is in neither, without the name, which may be part of a password.
pub(crate) fn read_expanding(
    path: &Path,
    outer: &Variables,
    variables: &mut Variables,
) -> Result<Vec<String>> {
    let lines =
        parse(&read_text(path)?, Dialect::Compose, |name| outer.get(name).cloned(), variables)
            .with_context(|| path.display().to_string())?;
    let why = "has a variable that is not set, so it is empty; single quotes keep a $ as it is";
    Ok(lines.iter().map(|number| format!("line {number} of {} {why}", path.display())).collect())
}

/// For Compose's `format: raw`, in which all that follows the first `=` is the value.
pub(crate) fn read_raw(path: &Path) -> Result<Variables> {
    let text = tidy(&read_text(path)?);
    let lines = text.lines().map(str::trim_start).filter(|line| !line.starts_with('#'));
    Ok(lines
        .filter_map(|it| it.split_once('='))
        .map(|(name, value)| (name.into(), value.into()))
        .collect())
}

/// Reads a file that must be UTF-8.
pub fn read_text(path: &Path) -> Result<String> {
    let text = String::from_utf8(fs_err::read(path)?).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| anyhow!("{} is not UTF-8; save it as UTF-8", path.display()))
}

/// Without a byte-order mark, and with each line ended as on Linux.
pub fn tidy(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// Gives the numbers of the lines that have variables which are not set.
fn parse(
    text: &str,
    dialect: Dialect,
    inherit: impl Fn(&str) -> Option<String>,
    variables: &mut Variables,
) -> Result<Vec<usize>> {
    let (text, mut incomplete) = (tidy(text), Vec::new());
    let mut lines = text.split('\n').zip(1..);
    let is_separator = |c| c == '=' || c == ':' && dialect == Dialect::Compose;
    while let Some((line, number)) = lines.next() {
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (name, value) =
            line.split_once(is_separator).map_or((line, None), |(n, v)| (n, Some(v)));
        let name = name.trim();
        let name = name.strip_prefix("export ").or(name.strip_prefix("export\t")).unwrap_or(name);
        let name = name.trim_start();
        // The line is not quoted in the error, since it may hold a secret.
        let is_name = |c: char| c.is_alphanumeric() || "_.-".contains(c);
        ensure!(!name.is_empty() && name.chars().all(is_name), "line {number}: write NAME=VALUE");
        let lookup = |name: &str| inherit(name).or_else(|| variables.get(name).cloned());
        let mut unset = Vec::new();
        let expand = |value: String| match dialect {
            Dialect::Literal => Ok(value),
            Dialect::Compose => interpolate(&value, &lookup, &mut unset),
        };
        let value = match value {
            Some(value) => Some(
                read_value(value, dialect, &mut lines.by_ref().map(|(line, _)| line))
                    .and_then(expand)
                    .with_context(|| format!("line {number}"))?,
            ),
            None => inherit(name),
        };
        variables.extend(value.map(|value| (name.to_owned(), value)));
        incomplete.extend(unset.first().map(|_| number));
    }
    Ok(incomplete)
}

/// For Compose, a dollar sign that is not to be expanded is doubled.
fn read_value<'a>(
    text: &'a str,
    dialect: Dialect,
    more: &mut impl Iterator<Item = &'a str>,
) -> Result<String> {
    let mut chars = text.trim_start().chars();
    let Some(quote @ ('"' | '\'')) = chars.next() else {
        let comment = text.match_indices('#').find(|(at, _)| text[..*at].ends_with([' ', '\t']));
        return Ok(text[..comment.map_or(text.len(), |(at, _)| at)].trim().to_owned());
    };
    let (mut value, is_compose) = (String::new(), dialect == Dialect::Compose);
    loop {
        match chars.next() {
            Some(c) if c == quote => break,
            Some('$') if is_compose && quote == '\'' => value.push_str("$$"),
            Some('\\') if is_compose && quote == '\'' && chars.as_str().starts_with('\'') => {
                value.extend(chars.next());
            }
            Some('\\') if quote == '"' => {
                let escaped = match chars.clone().next() {
                    Some('n') => Some('\n'),
                    Some('r') => Some('\r'),
                    Some('t') => Some('\t'),
                    next => next.filter(|c| "\"$\\".contains(*c)),
                };
                if escaped.is_some() {
                    chars.next();
                }
                value.extend(escaped.filter(|c| is_compose && *c == '$'));
                value.push(escaped.unwrap_or('\\'));
            }
            Some(c) => value.push(c),
            None => {
                let Some(line) = more.next() else { bail!("the opening {quote} is never closed") };
                value.push('\n');
                chars = line.chars();
            }
        }
    }
    let rest = chars.as_str().trim_start();
    ensure!(
        rest.is_empty() || rest.starts_with('#'),
        "text follows the closing {quote}; put the whole value in one pair of quotes"
    );
    Ok(value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn values(text: &str) -> Result<Vec<String>> {
        let mut variables = Variables::new();
        parse(
            text,
            Dialect::Literal,
            |name| (name == "HERE").then(|| "local".into()),
            &mut variables,
        )?;
        Ok(variables.into_iter().map(|(name, value)| format!("{name}={value}")).collect())
    }

    #[test]
    fn a_file_is_read_as_people_write_it() {
        let text = "\u{feff}# note\r\n\r\n  export A = 1 # one\r\nB=x#y=z\nC='$a \\n # b'\n\
                    D=\"two\r\nlines\\t\\\"C:\\x\" # note\nE=\nHERE\nABSENT\rF=é ";
        let expected =
            ["A=1", "B=x#y=z", "C=$a \\n # b", "D=two\nlines\t\"C:\\x", "E=", "F=é", "HERE=local"];
        assert_eq!(values(text).unwrap(), expected);
    }

    #[test]
    fn a_bad_line_is_named_by_its_number_and_not_shown() {
        for text in ["A=1\nB: hunter2", "A=1\nB='hunter2\nC=3", "A=1\nB=\"a\"hunter2", "A=1\n=x"] {
            let message = format!("{:#}", values(text).unwrap_err());
            assert!(message.starts_with("line 2: ") && !message.contains("hunter2"), "{message}");
        }
    }

    proptest! {
        #![proptest_config(crate::property_config())]

        #[test]
        fn any_value_survives_double_quotes(value in "[a-z\\\\\"'#=$ \n\té]{0,20}") {
            let quoted = value.replace('\\', "\\\\").replace('"', "\\\"");
            prop_assert_eq!(values(&format!("A=\"{quoted}\"\n")).unwrap(), [format!("A={value}")]);
        }
    }
}
