//! Splitting a `command` that is a string into words, as Compose does.
//!
//! No shell runs it. Quotes and backslashes group and escape, though `\n` and `\t` are a newline and
//! a tab. The words end at the first of `;&|<>` that is not quoted.

/// The words, and the character at which they ended early.
pub(crate) fn split(line: &str) -> Result<(Vec<String>, Option<char>), String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (None | Some('"'), '\\') => {
                word.get_or_insert_default().push(match chars.next() {
                    Some('n') => '\n',
                    Some('t') => '\t',
                    escaped => escaped.ok_or("ends in a backslash")?,
                });
            }
            (None, '"' | '\'') => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            (None, ' ' | '\t' | '\r' | '\n') => words.extend(word.take()),
            (None, ';' | '&' | '|' | '<' | '>') => {
                // The 2 of `2>` is no argument.
                let is_descriptor = |word: &String| c == '>' && word.starts_with(char::is_numeric);
                words.extend(word.filter(|word| !is_descriptor(word)));
                return Ok((words, Some(c)));
            }
            (None, '`' | '(' | ')') => {
                return Err(format!("has a {c}, and no shell runs it; write sh -c '…'"));
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.map_or(Ok((words, None)), |open| Err(format!("its {open} is never closed")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::property_config())]

        #[test]
        fn any_words_survive_single_quotes(words in prop::collection::vec("[n\\\\\"'; (\né]{0,6}", 0..4)) {
            let quoted = words.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''")));
            prop_assert_eq!(split(&Vec::from_iter(quoted).join(" \n")), Ok((words, None)));
        }
    }
}
