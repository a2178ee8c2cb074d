//! What people read: tables, details and errors.
//!
//! Much of this text comes from a guest or an image, so none of it reaches the terminal with a
//! control character in it.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use futures_util::{Stream, StreamExt};
use glac_types::Timestamp;
use indicatif::HumanBytes;
use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Format {
    /// Print JSON, for programs
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// Prints `value` as JSON, or else what `text` makes of it.
    pub(crate) fn print<T: Serialize>(
        self,
        value: &T,
        text: impl FnOnce(&T) -> String,
    ) -> Result<()> {
        if self.json { json(value) } else { line(text(value)) }
    }

    /// Prints a list as the API does, or else as a table with a row for each item.
    pub(crate) fn list<T: Serialize, const N: usize>(
        self,
        plural: &str,
        items: &[T],
        header: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        if self.json {
            return json(&serde_json::json!({ plural: items, "next_cursor": null }));
        }
        line(headed(header, items, row))
    }
}

// The flags of a list whose items have ids. A doc comment here would be help text.
#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Listing {
    /// Print only ids
    #[arg(short, long, conflicts_with = "json")]
    quiet: bool,
    #[command(flatten)]
    format: Format,
}

impl Listing {
    /// As [`Format::list`], or else only the ids.
    pub(crate) fn print<T: Serialize, const N: usize>(
        self,
        plural: &str,
        items: &[T],
        id: impl Fn(&T) -> &str,
        header: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        if self.quiet {
            return items.iter().try_for_each(|item| line(id(item)));
        }
        self.format.list(plural, items, header, row)
    }
}

/// A table with a row for each item.
pub(crate) fn headed<T, const N: usize>(
    header: [&str; N],
    items: &[T],
    row: impl Fn(&T) -> [String; N],
) -> String {
    table([header.map(String::from)].into_iter().chain(items.iter().map(row)))
}

pub(crate) fn json(value: &impl Serialize) -> Result<()> {
    line(serde_json::to_string_pretty(value)?)
}

pub(crate) fn line(text: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// Says something on standard error.
pub(crate) fn note(text: impl Display) {
    let text = printable_lines(&text.to_string());
    // If this cannot be printed, there is nowhere to say so either.
    let _ = writeln!(io::stderr(), "glac: {}", text.trim_end());
}

/// Prints an error and its causes on standard error, each once.
pub(crate) fn report(error: &anyhow::Error) {
    note(chain(error));
}

/// Reports every failure among several calls, and gives the code to exit with.
pub(crate) async fn each_failure(results: impl Stream<Item = glac_client::Result<()>>) -> u8 {
    let fold = |code, result: glac_client::Result<()>| async move {
        result.map_err(|error| report(&error.into())).map_or(1, |()| code)
    };
    results.fold(0, fold).await
}

/// Deletes each in turn, and gives the code to exit with.
pub(crate) async fn delete_each(
    names: &[String],
    delete: impl AsyncFn(&str) -> glac_client::Result<()>,
) -> u8 {
    each_failure(futures_util::stream::iter(names).then(|name| delete(name))).await
}

pub(crate) fn chain(error: &anyhow::Error) -> String {
    let mut text = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !text.contains(&cause) {
            text += &format!("\n  cause: {cause}");
        }
    }
    text
}

/// Spells out the characters that would steer a terminal or reorder the text around them.
pub(crate) fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// The same for a log or a failure, which keeps its lines and tabs.
pub(crate) fn printable_lines(text: &str) -> String {
    let line = |line: &str| Vec::from_iter(line.split('\t').map(printable)).join("\t");
    Vec::from_iter(text.replace("\r\n", "\n").split('\n').map(line)).join("\n")
}

fn table<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.map(|row| row.map(|cell| printable(&cell))).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    // The last column is never padded, so it may hold text of any length.
    let widths: Vec<_> = (0..N - 1).filter_map(width).chain([0]).collect();
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}"));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Every field that has a value, one on each line, under its dotted path. A failure comes last,
/// on as many lines as it has.
pub(crate) fn details(object: &impl Serialize) -> String {
    fn flatten(path: &str, value: Value, rows: &mut Vec<[String; 2]>) {
        let text = match value {
            Value::Null => return,
            Value::Object(fields) => {
                for (name, value) in fields {
                    flatten(format!("{path}.{name}").trim_start_matches('.'), value, rows);
                }
                return;
            }
            Value::String(text) => text,
            value => match value.as_u64() {
                Some(bytes) if path.ends_with("_bytes") => size(bytes),
                Some(time) if path.ends_with("_us") => micros(time),
                _ => match value.as_f64() {
                    Some(amount) if path.ends_with("_usd") => dollars(amount),
                    _ => value.to_string(),
                },
            },
        };
        rows.push([clip(path, 60), text]);
    }

    let mut rows = Vec::new();
    flatten("", serde_json::to_value(object).expect("an answer is plain data"), &mut rows);
    rows.sort_by_key(|[path, _]| !["id", "name", "status"].contains(&path.as_str()));
    let failure = rows.extract_if(.., |[path, _]| path == "failure").next();
    let failure = failure.map(|[_, text]| format!("\n\n{}", printable_lines(text.trim_end())));
    table(rows.into_iter()) + &failure.unwrap_or_default()
}

/// A value of the API's, such as a status, as the API spells it.
pub(crate) fn word(value: impl Serialize) -> String {
    match serde_json::to_value(value).expect("an answer is plain data") {
        Value::String(text) => text,
        Value::Null => "-".into(),
        value => value.to_string(),
    }
}

pub(crate) fn clip(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

pub(crate) fn size(bytes: u64) -> String {
    HumanBytes(bytes).to_string().replace(".00 ", " ")
}

/// To the cent, and below a dollar to the millionth.
pub(crate) fn dollars(amount: f64) -> String {
    let fine = format!("${amount:.6}");
    let coarse = format!("${amount:.2}");
    if amount >= 1.0 || fine.ends_with("0000") { coarse } else { fine.trim_end_matches('0').into() }
}

pub(crate) fn micros(time: u64) -> String {
    format!("{:.1} ms", time as f64 / 1000.0)
}

pub(crate) fn ago(time: Timestamp) -> String {
    match Timestamp::now().duration_since(time).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s ago"),
        seconds @ ..7200 => format!("{}m ago", seconds / 60),
        seconds @ ..172_800 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_aligned_and_cannot_steer_the_terminal() {
        let rows = [["ID", "NOTE"], ["é\n", "\x1b[2J\u{9b}\u{202e}"]].map(|r| r.map(String::from));
        assert_eq!(table(rows.into_iter()), "ID   NOTE\né\\n  \\u{1b}[2J\\u{9b}\\u{202e}");
    }

    #[test]
    fn details_begin_with_the_id_and_leave_out_what_is_null() {
        let object = serde_json::json!({"a": {"b_bytes": 1024}, "c": null, "id": "x"});
        assert_eq!(details(&object), "id         x\na.b_bytes  1 KiB");
    }

    #[test]
    fn details_end_with_the_whole_failure() {
        let object = serde_json::json!({"failure": "a:\r\n\tb\x1b\n", "pause_us": 1500});
        assert_eq!(details(&object), "pause_us  1.5 ms\n\na:\n\tb\\u{1b}");
    }

    #[test]
    fn each_cause_of_an_error_is_told_once() {
        let error = anyhow::anyhow!("full").context("cannot write: full").context("cannot copy");
        assert_eq!(chain(&error), "cannot copy\n  cause: cannot write: full");
    }
}
