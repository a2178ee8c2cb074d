//! A Dockerfile's instructions, with their flags and heredocs.

use anyhow::{Context, Result, bail, ensure};

use super::words::Lexer;
use crate::env_file::tidy;

/// With the flags that each may have.
const SUPPORTED: [(&str, &[&str]); 15] = [
    ("ADD", &["chown", "chmod", "link"]),
    ("ARG", &[]),
    ("CMD", &[]),
    ("COPY", &["chown", "chmod", "link", "from"]),
    ("ENTRYPOINT", &[]),
    ("ENV", &[]),
    ("EXPOSE", &[]),
    ("FROM", &["platform"]),
    ("LABEL", &[]),
    ("MAINTAINER", &[]),
    ("RUN", &[]),
    ("SHELL", &[]),
    ("STOPSIGNAL", &[]),
    ("USER", &[]),
    ("WORKDIR", &[]),
];

#[derive(Debug, Clone, PartialEq)]
pub struct Instruction {
    /// The one that it begins on.
    pub line: usize,
    /// In capitals.
    pub keyword: String,
    flags: Vec<(String, String)>,
    pub rest: String,
    pub heredocs: Vec<Heredoc>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Heredoc {
    pub name: String,
    pub body: String,
    /// Its name was in quotes, so no variable in it is expanded.
    pub is_literal: bool,
}

impl Instruction {
    pub fn flag(&self, name: &str) -> Option<&str> {
        self.flags.iter().rfind(|(own, _)| own == name).map(|(_, value)| &**value)
    }

    /// Its arguments, if they are written as a JSON list.
    pub fn list(&self) -> Option<Vec<String>> {
        serde_json::from_str(&self.rest).ok()
    }
}

pub fn parse(name: &str, text: &str) -> Result<(Lexer, Vec<Instruction>)> {
    let text = tidy(text);
    let lexer = lexer_for(&text).with_context(|| name.to_owned())?;
    let is_code = |line: &str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    let (mut lines, mut instructions) = (text.lines().zip(1..), Vec::new());
    while let Some((mut piece, line)) = lines.find(|(line, _)| is_code(line)) {
        let mut whole = String::new();
        while let Some(start) = piece.trim_end().strip_suffix(lexer.escape) {
            whole += start;
            piece = lines.find(|(line, _)| is_code(line)).map_or("", |(line, _)| line);
        }
        let following = &mut lines.by_ref().map(|(line, _)| line);
        let read = instruction(lexer, line, &(whole + piece), following);
        instructions.push(read.map_err(super::at(&format!("{name}:{line}")))?);
    }
    Ok((lexer, instructions))
}

/// By the `# escape=` among the directives at the top.
fn lexer_for(text: &str) -> Result<Lexer> {
    let mut directives =
        text.lines().map_while(|line| line.trim().strip_prefix('#')?.split_once('='));
    let escape = directives.find(|(key, _)| key.trim().eq_ignore_ascii_case("escape"));
    match escape.map_or("\\", |(_, value)| value.trim()) {
        "\\" => Ok(Lexer { escape: '\\' }),
        "`" => Ok(Lexer { escape: '`' }),
        other => bail!("the escape character must be \\ or `, not {other}"),
    }
}

fn instruction<'a>(
    lexer: Lexer,
    line: usize,
    text: &str,
    following: &mut impl Iterator<Item = &'a str>,
) -> Result<Instruction> {
    let (keyword, mut rest) = first_word(text);
    let keyword = keyword.to_uppercase();
    let Some((_, known)) = SUPPORTED.iter().find(|(name, _)| *name == keyword) else {
        let all = SUPPORTED.map(|(name, _)| name).join(", ");
        bail!("the instruction {keyword:.40?} is not supported; there are {all}");
    };
    let mut flags = Vec::new();
    while let (flag, after) = first_word(rest)
        && let Some(flag) = flag.strip_prefix("--")
    {
        let (name, value) = flag.split_once('=').unwrap_or((flag, ""));
        ensure!(known.contains(&name), "{keyword} --{name} is not supported; leave it out");
        ensure!(name == "link" || !value.is_empty(), "write --{name}=VALUE");
        flags.push((name.into(), value.into()));
        rest = after;
    }
    ensure!(!rest.is_empty(), "{keyword} needs an argument");
    let mut it = Instruction { line, keyword, flags, rest: rest.into(), heredocs: Vec::new() };
    if ["RUN", "COPY", "ADD"].contains(&&*it.keyword) && it.list().is_none() {
        let words = lexer.split(rest);
        for (word, next) in words.iter().zip(words.iter().skip(1).chain([&""])) {
            it.heredocs.extend(heredoc(word, next, following)?);
        }
    }
    Ok(it)
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
    (word, rest.trim_start())
}

/// Reads the one that this word opens, if it opens one. Its name may be the `next` word.
fn heredoc<'a>(
    word: &str,
    next: &str,
    lines: &mut impl Iterator<Item = &'a str>,
) -> Result<Option<Heredoc>> {
    let opener = word.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix("<<");
    let Some(opener) = opener else { return Ok(None) };
    let (strips_tabs, written) = opener.strip_prefix('-').map_or((false, opener), |it| (true, it));
    let written = if written.is_empty() { next } else { written };
    let name = written.trim_matches(['"', '\'']);
    let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    if !is_name {
        return Ok(None);
    }
    let mut body = String::new();
    for line in lines {
        let line = if strips_tabs { line.trim_start_matches('\t') } else { line };
        if line.trim_end() == name {
            return Ok(Some(Heredoc { name: name.into(), body, is_literal: name != written }));
        }
        body.extend([line, "\n"]);
    }
    bail!("no line ends the heredoc {name}")
}
