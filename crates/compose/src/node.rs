//! Reading a tree whose faults are all to be told at once, each by its path.
//!
//! A reader that meets a fault notes it and gives `None`, and its caller goes on as if the key were
//! absent. Compose takes a string wherever it takes a number or a boolean, since a variable gives one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Result, ensure};
use jiff::SignedDuration;
use serde_json::Value;

use crate::{parse_size, unsupported};

#[derive(Debug, Default)]
pub(crate) struct Report {
    warnings: RefCell<Vec<String>>,
    refusals: RefCell<Vec<String>>,
}

impl Report {
    /// For what leaves the project meaning the same.
    pub(crate) fn warn(&self, path: &str, why: impl Display) {
        self.warnings.borrow_mut().push(format!("{path}: {why}"));
    }

    pub(crate) fn refuse(&self, path: &str, why: impl Display) {
        self.refusals.borrow_mut().push(format!("{path}: {why}"));
    }

    pub(crate) fn refusals(&self) -> usize {
        self.refusals.borrow().len()
    }

    pub(crate) fn check(&self) -> Result<()> {
        let refusals = self.refusals.borrow();
        ensure!(
            refusals.is_empty(),
            "the project cannot be deployed:\n  {}",
            refusals.join("\n  ")
        );
        Ok(())
    }

    pub(crate) fn into_warnings(self) -> Vec<String> {
        self.warnings.into_inner()
    }
}

/// A value, and where it is.
#[derive(Debug, Clone)]
pub(crate) struct Node<'a> {
    pub path: String,
    pub value: &'a Value,
    pub report: &'a Report,
}

/// The keys of a mapping that have not been read yet.
#[derive(Debug)]
#[must_use = "`finish` reports the keys that are left"]
pub(crate) struct Keys<'a>(BTreeMap<&'a str, Node<'a>>);

impl<'a> Node<'a> {
    pub(crate) fn warn(&self, why: impl Display) {
        self.report.warn(&self.path, why);
    }

    pub(crate) fn refuse(&self, why: impl Display) {
        self.report.refuse(&self.path, why);
    }

    /// Refuses it if `read` is `None`.
    pub(crate) fn expect<T>(&self, read: Option<T>, what: &str) -> Option<T> {
        if read.is_none() {
            self.refuse(format_args!("must be {what}"));
        }
        read
    }

    pub(crate) fn text(&self) -> Option<String> {
        self.expect(scalar(self.value), "a string")
    }

    pub(crate) fn parse<T: FromStr>(&self, what: &str) -> Option<T> {
        self.expect(scalar(self.value).and_then(|text| text.parse().ok()), what)
    }

    pub(crate) fn is_true(&self) -> bool {
        let word = match scalar(self.value).unwrap_or_default().to_ascii_lowercase().as_str() {
            "true" | "yes" | "y" | "on" => Some(true),
            "false" | "no" | "n" | "off" => Some(false),
            _ => None,
        };
        self.expect(word, "true or false") == Some(true)
    }

    pub(crate) fn bytes(&self) -> Option<u64> {
        let size = scalar(self.value).and_then(|text| parse_size(&text).ok());
        self.expect(size, "a size such as 512m")
    }

    pub(crate) fn millis(&self) -> Option<u64> {
        let read = |text: String| match text.as_str() {
            "0" => Some(0),
            _ => text.parse::<SignedDuration>().ok()?.as_millis().try_into().ok(),
        };
        self.expect(scalar(self.value).and_then(read), "a duration such as 10s or 1m30s")
    }

    /// The items of a list. Anything else is a list of one.
    pub(crate) fn items(&self) -> Vec<Self> {
        let Value::Array(items) = self.value else { return vec![self.clone()] };
        let item =
            |(index, value)| Self { path: format!("{}[{index}]", self.path), value, ..*self };
        items.iter().enumerate().map(item).collect()
    }

    pub(crate) fn texts(&self) -> Vec<String> {
        self.items().iter().filter_map(Self::text).collect()
    }

    /// The entries of a mapping. Null is an empty one.
    pub(crate) fn entries(&self) -> Vec<(&'a str, Self)> {
        if self.value.is_null() {
            return Vec::new();
        }
        let entry = |(key, value): (&'a String, _)| {
            (key.as_str(), Self { path: below(&self.path, key), value, ..*self })
        };
        self.expect(self.value.as_object(), "a mapping").into_iter().flatten().map(entry).collect()
    }

    /// A mapping, or a list of `NAME=VALUE`. A name may have no value.
    pub(crate) fn pairs(&self) -> Vec<(String, Option<String>)> {
        if self.value.is_array() {
            let pair = |text: String| match text.split_once('=') {
                Some((name, value)) => (name.into(), Some(value.into())),
                None => (text, None),
            };
            return self.texts().into_iter().map(pair).collect();
        }
        let value = |node: Self| if node.value.is_null() { None } else { node.text() };
        self.entries().into_iter().map(|(name, node)| (name.into(), value(node))).collect()
    }

    pub(crate) fn keys(&self) -> Keys<'a> {
        Keys(self.entries().into_iter().filter(|(_, node)| !node.value.is_null()).collect())
    }
}

impl<'a> Keys<'a> {
    pub(crate) fn take(&mut self, key: &str) -> Option<Node<'a>> {
        self.0.remove(key)
    }

    pub(crate) fn text(&mut self, key: &str) -> Option<String> {
        self.take(key)?.text()
    }

    pub(crate) fn is_true(&mut self, key: &str) -> bool {
        self.take(key).is_some_and(|node| node.is_true())
    }

    /// The items of a list that may be absent.
    pub(crate) fn items(&mut self, key: &str) -> Vec<Node<'a>> {
        self.take(key).map(|node| node.items()).unwrap_or_default()
    }

    /// The keys of a mapping that may be absent.
    pub(crate) fn within(&mut self, key: &str) -> Self {
        self.take(key).map_or(Self(BTreeMap::new()), |node| node.keys())
    }

    /// Reports what is left: with a warning if it is among the words of `harmless`.
    pub(crate) fn finish(self, harmless: &str) {
        for (key, node) in self.0 {
            unsupported::report(key, &node, harmless.split_whitespace().any(|it| it == key));
        }
    }
}

pub(crate) fn below(path: &str, key: &str) -> String {
    if path.is_empty() { key.into() } else { format!("{path}.{key}") }
}

/// As Compose spells it, so `1.0` is `1`.
pub(crate) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) if number.is_f64() => number.as_f64().map(|it| it.to_string()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
