//! `.dockerignore`: patterns from the context's top, of which the last that matches a path, or a
//! folder above it, decides. `**` is any number of folders, and `!` makes an exception.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result};
use glob::Pattern;

use crate::env_file::tidy;

#[derive(Debug, Default)]
pub struct Ignore(Vec<Rule>);

#[derive(Debug)]
struct Rule {
    /// `None` is `**`.
    parts: Vec<Option<Pattern>>,
    is_exception: bool,
}

/// For one name in a path.
pub fn pattern(part: &str) -> Result<Pattern> {
    Pattern::new(&part.replace("[^", "[!")).with_context(|| format!("{part} is no pattern"))
}

impl Ignore {
    pub fn parse(text: &str) -> Result<Self> {
        let rule = |line: &str| {
            let (is_exception, path) =
                line.strip_prefix('!').map_or((false, line), |it| (true, it));
            // `**.log` is read as `**/*.log`.
            let path = Vec::from_iter(path.trim().split('/').map(|part| match part {
                _ if part.len() > 2 && part.starts_with("**") => format!("**/{}", &part[1..]),
                _ => part.into(),
            }));
            let parts =
                path.iter().flat_map(|it| it.split('/')).filter(|it| !["", "."].contains(it));
            let parts =
                parts.map(|it| (it != "**").then(|| pattern(&it.replace("**", "*"))).transpose());
            Ok(Rule { parts: parts.collect::<Result<_>>()?, is_exception })
        };
        let text = tidy(text);
        let lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
        let rules: Vec<Rule> = lines.map(rule).collect::<Result<_>>()?;
        Ok(Self(rules.into_iter().filter(|rule| !rule.parts.is_empty()).collect()))
    }

    pub fn hides(&self, path: &Path) -> bool {
        self.0.iter().rfind(|rule| rule.follow(path).0).is_some_and(|rule| !rule.is_exception)
    }

    /// Whether an exception could apply to something in this folder.
    pub fn may_spare_within(&self, folder: &Path) -> bool {
        self.0.iter().any(|rule| rule.is_exception && rule.follow(folder).1)
    }
}

impl Rule {
    /// Whether it matches the path or a folder above it, and whether it still could below.
    fn follow(&self, path: &Path) -> (bool, bool) {
        // How many parts may have been used up so far.
        let mut reached = vec![false; self.parts.len() + 1];
        reached[0] = true;
        let mut has_matched = false;
        for name in path {
            reached = self.advance(reached, name);
            has_matched |= reached[self.parts.len()];
        }
        (has_matched, reached.contains(&true))
    }

    fn advance(&self, mut reached: Vec<bool>, name: &OsStr) -> Vec<bool> {
        let mut next = vec![false; reached.len()];
        for (index, part) in self.parts.iter().enumerate() {
            let is_here = reached[index];
            match part {
                Some(pattern) => {
                    next[index + 1] |= is_here && pattern.matches(&name.to_string_lossy())
                }
                None if is_here => {
                    (reached[index + 1], next[index], next[index + 1]) = (true, true, true)
                }
                None => {}
            }
        }
        next
    }
}
