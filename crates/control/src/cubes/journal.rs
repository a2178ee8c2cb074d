//! The end of a cube's log. Requests have a ring of their own, so that they crowd out no output.
//!
//! The other ring is stored, as a line of JSON for each entry.

use std::collections::VecDeque;

use glac_types::{AppLog, LogSource, LoggedRequest, SandboxId, Stream, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

const KEPT_LINES: usize = 2000;
const KEPT_BYTES: usize = 512 << 10;
const LONGEST_LINE: usize = 8 << 10;

#[derive(Debug, Default)]
pub struct Journal {
    rings: Mutex<Rings>,
    grown: watch::Sender<()>,
}

#[derive(Debug, Default)]
struct Rings {
    output: Ring,
    requests: Ring,
    last: i64,
    is_unstored: bool,
}

#[derive(Debug, Default)]
struct Ring {
    entries: VecDeque<Entry>,
    bytes: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Entry {
    /// Its time in microseconds, made greater than the one before.
    number: i64,
    source: LogSource,
    version: Option<u32>,
    instance: Option<SandboxId>,
    text: String,
    #[serde(skip)]
    request: Option<LoggedRequest>,
}

impl Journal {
    pub fn decode(stored: &str) -> Self {
        let mut rings = Rings::default();
        for entry in stored.lines().flat_map(serde_json::from_str::<Entry>) {
            rings.last = entry.number;
            rings.output.add(entry);
        }
        Self { rings: rings.into(), ..Self::default() }
    }

    /// What is to be stored, if that has changed since the last call.
    pub fn encode(&self) -> Option<String> {
        let mut rings = self.rings.lock();
        let entries =
            std::mem::take(&mut rings.is_unstored).then(|| rings.output.entries.clone())?;
        drop(rings);
        Some(entries.iter().flat_map(serde_json::to_string).map(|line| line + "\n").collect())
    }

    /// What was last encoded has not been stored after all.
    pub fn mark_unstored(&self) {
        self.rings.lock().is_unstored = true;
    }

    /// Adds the platform's own words.
    pub fn tell(&self, version: Option<u32>, instance: Option<&SandboxId>, text: &str) {
        text.lines().for_each(|line| {
            self.add(LogSource::Platform, version, instance.cloned(), line.into(), None)
        });
    }

    /// The same, unless they are the last that it has.
    pub fn tell_once(&self, text: &str) {
        let last = self.rings.lock().output.entries.back().map(|entry| entry.text.clone());
        if last.as_deref() != text.lines().last() {
            self.tell(None, None, text);
        }
    }

    pub fn add_request(&self, by: Option<(SandboxId, u32)>, request: LoggedRequest) {
        let (instance, version) = by.unzip();
        self.add(LogSource::Request, version, instance, String::new(), Some(request));
    }

    pub fn growth(&self) -> watch::Receiver<()> {
        self.grown.subscribe()
    }

    /// The number after which the last `count` lines come.
    pub fn before_last(&self, count: usize) -> i64 {
        let rings = self.rings.lock();
        let entries = rings.after(0);
        entries.len().checked_sub(count + 1).map_or(0, |at| entries[at].number)
    }

    pub fn read(&self, after: i64, most: usize) -> Vec<AppLog> {
        self.rings.lock().after(after).into_iter().take(most).map(describe).collect()
    }

    fn add(
        &self,
        source: LogSource,
        version: Option<u32>,
        instance: Option<SandboxId>,
        text: String,
        request: Option<LoggedRequest>,
    ) {
        let mut rings = self.rings.lock();
        rings.last = (rings.last + 1).max(Timestamp::now().as_microsecond());
        let entry = Entry { number: rings.last, source, version, instance, text, request };
        rings.is_unstored |= entry.request.is_none();
        if entry.request.is_some() { &mut rings.requests } else { &mut rings.output }.add(entry);
        drop(rings);
        self.grown.send_replace(());
    }
}

impl Rings {
    fn after(&self, number: i64) -> Vec<&Entry> {
        let later = [&self.output, &self.requests].map(|Ring { entries, .. }| {
            entries.range(entries.partition_point(|it| it.number <= number)..)
        });
        let mut all = Vec::from_iter(later.into_iter().flatten());
        all.sort_by_key(|entry| entry.number);
        all
    }
}

impl Ring {
    fn add(&mut self, entry: Entry) {
        self.bytes += entry.text.len();
        self.entries.push_back(entry);
        while self.entries.len() > KEPT_LINES || self.bytes > KEPT_BYTES {
            self.bytes -= self.entries.pop_front().map_or(0, |entry| entry.text.len());
        }
    }
}

fn describe(entry: &Entry) -> AppLog {
    let Entry { number, source, version, instance, text, request } = entry.clone();
    let text = request.as_ref().map_or(text, |it| {
        let woke = it.wake_ms.map(|ms| format!(" (wake {ms:.1} ms)")).unwrap_or_default();
        format!("{} {} {} {:.1} ms{woke}", it.method, it.path, it.status, it.duration_ms)
    });
    let at = Timestamp::from_microsecond(number).unwrap_or_default();
    AppLog { id: number.to_string(), at, source, version, instance, text, request }
}

/// Cuts one instance's output into lines. What is left when it is dropped is a line too.
pub struct Lines<'a> {
    journal: &'a Journal,
    version: u32,
    instance: &'a SandboxId,
    begun: [Vec<u8>; 2],
}

impl<'a> Lines<'a> {
    pub fn new(journal: &'a Journal, version: u32, instance: &'a SandboxId) -> Self {
        Self { journal, version, instance, begun: Default::default() }
    }

    pub fn add(&mut self, stream: Stream, data: &[u8]) {
        for piece in data.split_inclusive(|byte| *byte == b'\n') {
            let line = &mut self.begun[stream as usize];
            line.extend(piece.iter().take(LONGEST_LINE - line.len()));
            if piece.ends_with(b"\n") {
                self.end(stream);
            }
        }
    }

    fn end(&mut self, stream: Stream) {
        let line = std::mem::take(&mut self.begun[stream as usize]);
        let text = String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).into();
        let source = if stream == Stream::Stdout { LogSource::Stdout } else { LogSource::Stderr };
        self.journal.add(source, Some(self.version), Some(self.instance.clone()), text, None);
    }
}

impl Drop for Lines<'_> {
    fn drop(&mut self) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            if !self.begun[stream as usize].is_empty() {
                self.end(stream);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn texts(journal: &Journal, after: i64) -> Vec<String> {
        journal.read(after, usize::MAX).into_iter().map(|line| line.text).collect()
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn lines_are_the_same_however_the_output_is_cut_and_after_being_stored(
            text in "([aé\0]{0,5}\r?\n){0,8}[aé]{0,3}",
            size in 1..9usize,
        ) {
            let (journal, id) = (Journal::default(), SandboxId::random());
            let mut lines = Lines::new(&journal, 1, &id);
            text.as_bytes().chunks(size).for_each(|piece| lines.add(Stream::Stdout, piece));
            drop(lines);
            prop_assert_eq!(texts(&journal, 0), Vec::from_iter(text.lines()));
            let stored = Journal::decode(&journal.encode().unwrap_or_default());
            prop_assert_eq!(stored.read(0, 99), journal.read(0, 99));
        }
    }

    #[test]
    fn it_is_stored_once_for_each_change_and_again_if_that_fails() {
        let journal = Journal::default();
        journal.tell(None, None, "its last words");
        let first = journal.encode();
        assert!(first.is_some() && journal.encode().is_none());
        journal.mark_unstored();
        assert_eq!(journal.encode(), first);
    }

    #[test]
    fn it_is_bounded_and_requests_crowd_out_no_output() {
        let (journal, id) = (Journal::default(), SandboxId::random());
        let flood = [vec![b'x'; 3 * LONGEST_LINE], vec![b'\n']].concat().repeat(100);
        Lines::new(&journal, 1, &id).add(Stream::Stderr, &flood);
        journal.tell(None, None, "kept");
        for status in 0..2 * KEPT_LINES as u16 {
            let (method, path) = ("GET".into(), "/".into());
            journal.add_request(
                None,
                LoggedRequest { method, path, status, duration_ms: 1.0, wake_ms: Some(0.5) },
            );
        }
        let all = texts(&journal, 0);
        assert_eq!((all.len(), all[0].len(), &*all[63]), (64 + KEPT_LINES, LONGEST_LINE, "kept"));
        assert_eq!(texts(&journal, journal.before_last(1)), ["GET / 3999 1.0 ms (wake 0.5 ms)"]);
    }
}
