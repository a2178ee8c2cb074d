//! The arguments of instructions: quotes, escapes and variables.
//!
//! A variable is `$NAME`, `${NAME}`, or `${NAME-WORD}` with `-`, `+` or `?`, each of which may have
//! a `:` before it, as in a shell.

use std::iter::Peekable;
use std::str::Chars;

use anyhow::{Context, Result, bail, ensure};

use super::Variables;

/// Bounds the nesting of `${…}`, and so the stack.
const DEEPEST: usize = 32;

#[derive(Debug, Clone, Copy)]
pub struct Lexer {
    pub escape: char,
}

struct Reader<'a> {
    chars: Peekable<Chars<'a>>,
    escape: char,
    variables: &'a Variables,
    has_quotes: bool,
    depth: usize,
}

impl Lexer {
    /// Cuts at white space that is not quoted, escaped or in `${…}`, and changes nothing.
    pub fn split(self, text: &str) -> Vec<&str> {
        let (mut quote, mut is_escaped, mut depth, mut last) = (None, false, 0u32, ' ');
        let is_gap = |c: char| {
            match (quote, c) {
                _ if std::mem::take(&mut is_escaped) => {}
                _ if c == self.escape && quote != Some('\'') => is_escaped = true,
                (None, '"' | '\'') => quote = Some(c),
                (Some(open), _) if c == open => quote = None,
                (None, '{') if last == '$' => depth += 1,
                (None, '}') => depth = depth.saturating_sub(1),
                (None, _) if depth == 0 && c.is_whitespace() => return true,
                _ => {}
            }
            last = c;
            false
        };
        text.split(is_gap).filter(|word| !word.is_empty()).collect()
    }

    /// Takes off the quotes and escapes, and expands the variables.
    pub fn word(self, text: &str, variables: &Variables) -> Result<String> {
        Reader::new(text, self.escape, variables, true).until(None)
    }

    pub fn words(self, text: &str, variables: &Variables) -> Result<Vec<String>> {
        self.split(text).into_iter().map(|word| self.word(word, variables)).collect()
    }

    /// As [`Self::word`] for a heredoc's text, in which quotes mean nothing.
    pub fn body(self, text: &str, variables: &Variables) -> Result<String> {
        Reader::new(text, '\\', variables, false).until(None)
    }

    /// Words that are each `NAME=VALUE` or `NAME`.
    pub fn declarations(
        self,
        text: &str,
        variables: &Variables,
    ) -> Result<Vec<(String, Option<String>)>> {
        let declare = |word: &str| {
            let (name, value) = word.split_once('=').map_or((word, None), |(a, b)| (a, Some(b)));
            ensure!(!name.is_empty(), "write NAME=VALUE, with no space before the =");
            Ok((self.word(name, variables)?, value.map(|it| self.word(it, variables)).transpose()?))
        };
        self.split(text).into_iter().map(declare).collect()
    }

    /// `NAME=VALUE…`, or the older `NAME VALUE`.
    pub fn pairs(self, text: &str, variables: &Variables) -> Result<Variables> {
        let first = self.split(text).first().copied().unwrap_or_default();
        if !first.contains('=') && first != text {
            let value = text[first.len()..].trim_start();
            return Ok([(self.word(first, variables)?, self.word(value, variables)?)].into());
        }
        let complete = |(name, value): (String, Option<_>)| {
            let value = value.with_context(|| format!("{name} has no value; write NAME=VALUE"))?;
            Ok((name, value))
        };
        self.declarations(text, variables)?.into_iter().map(complete).collect()
    }
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, escape: char, variables: &'a Variables, has_quotes: bool) -> Self {
        Self { chars: text.chars().peekable(), escape, variables, has_quotes, depth: 0 }
    }

    fn until(&mut self, end: Option<char>) -> Result<String> {
        let is_bare = self.has_quotes && end != Some('"');
        let mut text = String::new();
        loop {
            match (self.chars.next(), end) {
                (next, _) if next == end => return Ok(text),
                (None, _) => bail!("a closing {} is missing", end.unwrap_or_default()),
                (Some('$'), _) => text += &self.variable()?,
                (Some('"'), _) if is_bare => text += &self.until(Some('"'))?,
                (Some('\''), _) if is_bare => loop {
                    match self.chars.next().context("a closing ' is missing")? {
                        '\'' => break,
                        c => text.push(c),
                    }
                },
                (Some(c), _) if c == self.escape => {
                    let is_special =
                        |next: &char| is_bare || [Some('$'), Some(c), end].contains(&Some(*next));
                    text.push(self.chars.next_if(is_special).unwrap_or(c));
                }
                (Some(c), _) => text.push(c),
            }
        }
    }

    /// After its `$`.
    fn variable(&mut self) -> Result<String> {
        let has_braces = self.chars.next_if_eq(&'{').is_some();
        let next = || self.chars.next_if(|c| c.is_alphanumeric() || *c == '_');
        let name = String::from_iter(std::iter::from_fn(next));
        let mut value = self.variables.get(&name).cloned();
        if !has_braces || self.chars.next_if_eq(&'}').is_some() {
            return Ok(if name.is_empty() { "$".into() } else { value.unwrap_or_default() });
        }
        if self.chars.next_if_eq(&':').is_some() {
            value.take_if(|value| value.is_empty());
        }
        let Some(operator) = self.chars.next_if(|c| "-+?".contains(*c)) else {
            bail!("this form of ${{{name}…}} is not supported; there are :-, :+ and :?");
        };
        self.depth += 1;
        ensure!(self.depth <= DEEPEST, "variables are nested more than {DEEPEST} deep");
        let word = self.until(Some('}'))?;
        self.depth -= 1;
        match operator {
            '-' => Ok(value.unwrap_or(word)),
            '+' => Ok(value.map(|_| word).unwrap_or_default()),
            _ => value.with_context(|| format!("{name} is not set: {word}")),
        }
    }
}
