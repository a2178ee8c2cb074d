//! Compose's variables: `$NAME`, `${NAME}`, and `${NAME` with `-`, `+` or `?` and a text.
//!
//! `-` gives the text if the variable is unset, `+` if it is set, and `?` fails with it if it is unset.
//! After a `:` they take an empty variable for an unset one. `$$` is a dollar sign.

use anyhow::{Context, Result, bail, ensure};

const MAX_DEPTH: usize = 32;

/// Lines of a `.env` file that each repeat the one before would otherwise fill the memory.
const MAX_BYTES: usize = 1 << 20;

/// Fills in `text`. The variables that were unset and had no default are added to `unset`.
pub(crate) fn interpolate(
    text: &str,
    lookup: &dyn Fn(&str) -> Option<String>,
    unset: &mut Vec<String>,
) -> Result<String> {
    Filler { lookup, unset }.fill(text, 0)
}

struct Filler<'a> {
    lookup: &'a dyn Fn(&str) -> Option<String>,
    unset: &'a mut Vec<String>,
}

impl Filler<'_> {
    fn fill(&mut self, mut text: &str, depth: usize) -> Result<String> {
        ensure!(depth < MAX_DEPTH, "variables are nested more than {MAX_DEPTH} deep");
        let mut filled = String::new();
        while let Some((before, after)) = text.split_once('$') {
            filled += before;
            let (value, rest) = match (after.strip_prefix('{'), split_name(after)) {
                (Some(braced), _) => {
                    let end = closing(braced).context("a ${ is never closed; write $$ for a $")?;
                    (self.braced(&braced[..end], depth)?, &braced[end + 1..])
                }
                (None, ("", _)) => ("$".into(), after.strip_prefix('$').unwrap_or(after)),
                (None, (name, rest)) => (self.plain(name), rest),
            };
            filled += &value;
            ensure!(filled.len() <= MAX_BYTES, "its variables come to more than 1 MiB");
            text = rest;
        }
        Ok(filled + text)
    }

    fn plain(&mut self, name: &str) -> String {
        (self.lookup)(name).unwrap_or_else(|| {
            self.unset.push(name.into());
            String::new()
        })
    }

    fn braced(&mut self, inside: &str, depth: usize) -> Result<String> {
        let (name, rest) = split_name(inside);
        ensure!(!name.is_empty(), "a ${{ has no name after it; write $$ for a $");
        if rest.is_empty() {
            return Ok(self.plain(name));
        }
        let operation = rest.strip_prefix(':');
        let value = (self.lookup)(name).filter(|value| operation.is_none() || !value.is_empty());
        match (operation.unwrap_or(rest).split_at_checked(1), value) {
            (Some(("-" | "?", _)), Some(value)) => Ok(value),
            (Some(("-", text)), None) | (Some(("+", text)), Some(_)) => self.fill(text, depth + 1),
            (Some(("+", _)), None) => Ok(String::new()),
            (Some(("?", "")), None) => bail!("the variable {name} needs a value"),
            (Some(("?", why)), None) => bail!("the variable {name} needs a value: {why}"),
            _ => bail!("${{{name} must go on with }}, :-, -, :+, +, :? or ?; write $$ for a $"),
        }
    }
}

fn split_name(text: &str) -> (&str, &str) {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return ("", text);
    }
    text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()))
}

/// Where the brace that has just been opened is closed.
fn closing(text: &str) -> Option<usize> {
    let mut open = 1;
    text.bytes().position(|byte| {
        open += i32::from(byte == b'{') - i32::from(byte == b'}');
        open == 0
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn filled(text: &str) -> Result<(String, Vec<String>)> {
        let lookup = |name: &str| match name {
            "SET" => Some("$v".into()),
            "EMPTY" => Some(String::new()),
            _ => None,
        };
        let mut unset = Vec::new();
        Ok((interpolate(text, &lookup, &mut unset)?, unset))
    }

    #[test]
    fn only_a_variable_that_is_used_and_has_no_default_is_missed() {
        let text = "${SET:-$A} ${B:-${EMPTY-x}y} $C/${D+z} $1 $";
        assert_eq!(filled(text).unwrap(), ("$v y / $1 $".into(), vec!["C".into()]));
    }

    #[test]
    fn what_is_no_variable_is_refused() {
        let deep = "${A:-".repeat(99) + &"}".repeat(99);
        for text in ["${", "${}", "${A", "${A:}", "${A/b/c}", "${Aé}", "${EMPTY:?}", &deep] {
            assert!(filled(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::property_config())]

        #[test]
        fn any_text_survives_the_doubling_of_its_dollars(text in "[${}:?+Aé-]{0,16}") {
            let _ = filled(&text);
            prop_assert_eq!(filled(&text.replace('$', "$$")).unwrap(), (text, Vec::new()));
        }
    }
}
