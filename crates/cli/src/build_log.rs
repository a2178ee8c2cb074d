//! Showing a template's log while it is built.
//!
//! The server gives the whole log each time: a line for each step, and then the end of the
//! service's output. So what is new has to be found by comparing.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use glac_client::{Client, Error};
use glac_types::{ErrorCode, Template, TemplateId, TemplateStatus};

use crate::progress::Stages;
use crate::show;

const POLL_EVERY: Duration = Duration::from_millis(200);

const STEP: &str = "==> ";

/// How much of what has been shown is looked for, in a log that has lost its beginning.
const ANCHOR_BYTES: usize = 1024;

/// Writes the log until the build ends, and gives the template, which may have failed.
pub(crate) async fn follow(
    client: &Client,
    id: &TemplateId,
    mut to: impl Write,
) -> Result<Template> {
    let mut in_a_line = false;
    let result = poll(client, id.as_str(), |text| {
        in_a_line = text.chars().next_back().map_or(in_a_line, |last| last != '\n');
        write!(to, "{}", show::printable_lines(&text))?;
        to.flush()
    })
    .await;
    if in_a_line {
        writeln!(to)?;
    }
    match result {
        Err(error) if error.downcast_ref().and_then(Error::code) == Some(ErrorCode::NotFound) => {
            bail!("{id} was deleted while it was being built")
        }
        result => result,
    }
}

async fn poll(
    client: &Client,
    id: &str,
    mut write: impl FnMut(String) -> io::Result<()>,
) -> Result<Template> {
    let (mut shown, mut bar) = (Shown::default(), None);
    loop {
        let now = client.template(id).await?;
        let log = client.template_log(id).await?;
        if now.status != TemplateStatus::Building {
            drop(bar);
            write(shown.advance(&log))?;
            return Ok(now);
        }
        let news = shown.advance(settled(&log));
        if !news.is_empty() {
            bar = None;
            write(news)?;
        }
        if let Some(progress) = now.progress.filter(|progress| progress.total_bytes > 0) {
            bar.get_or_insert_with(|| Stages::new(&now.image)).show(progress);
        }
        tokio::time::sleep(POLL_EVERY).await;
    }
}

/// Without what may yet change: the server ends a line, and a character, that the service has not.
fn settled(log: &str) -> &str {
    match log.lines().next_back() {
        Some(last) if last.starts_with(STEP) => log,
        _ => log.strip_suffix('\n').unwrap_or(log).trim_end_matches(['\r', '\u{fffd}']),
    }
}

/// The log as it was last seen.
#[derive(Debug, Default)]
struct Shown(String);

impl Shown {
    /// What to write so that the reader has seen all of `log`.
    fn advance(&mut self, log: &str) -> String {
        if self.0.starts_with(log) {
            return String::new();
        }
        let old = std::mem::replace(&mut self.0, log.into());
        if let Some(news) = log.strip_prefix(&old) {
            return news.into();
        }
        let anchor = &old[old.floor_char_boundary(old.len().saturating_sub(ANCHOR_BYTES))..];
        if let Some(start) = log.rfind(anchor) {
            return log[start + anchor.len()..].into();
        }
        // The service wrote more than the log keeps, or a new server has begun the build again.
        let same = old.split_inclusive('\n').zip(log.split_inclusive('\n'));
        let same: usize = same.take_while(|(a, b)| a == b).map(|(line, _)| line.len()).sum();
        format!("{}[…]\n{}", if old.ends_with('\n') { "" } else { "\n" }, &log[same..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(logs: &[&str]) -> String {
        let mut shown = Shown::default();
        logs.iter().map(|log| shown.advance(settled(log))).collect()
    }

    #[test]
    fn a_line_that_comes_in_pieces_is_shown_once() {
        let logs = ["", "==> A\n", "==> A\nca\n", "==> A\ncaf\u{fffd}\n", "==> A\ncafé\n==> B\n"];
        assert_eq!(seen(&logs), "==> A\ncafé\n==> B\n");
    }

    #[test]
    fn a_log_that_has_lost_its_beginning_carries_on_from_what_was_shown() {
        let log = |lines: std::ops::Range<u32>| {
            lines.fold("==> A\n".to_owned(), |log, line| format!("{log}{line}\n"))
        };
        assert_eq!(seen(&[&log(0..900), &log(300..1200)]) + "\n", log(0..1200));
        assert_eq!(seen(&[&log(0..2), &log(7..9)]), "==> A\n0\n1\n[…]\n7\n8");
    }
}
