//! The output of one command that the host has not stored yet.
//!
//! ```text
//!  acknowledged or dropped │ in the overflow file │ in memory │
//!                        start                 spilled       end
//! ```

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use glac_protocol::MAX_DATA;
use glac_protocol::message::{KEPT_OUTPUT, Stream};

use super::overflow::Overflow;

/// The memory that one command's output may take, and that all commands' may.
const PER_COMMAND: usize = MAX_DATA;
const IN_ALL: usize = 2 << 20;

/// What an empty spool may take even past [`IN_ALL`], so that no command waits for another.
const ALLOWANCE: usize = 2 << 10;

/// What a chunk costs beside its bytes.
const CHUNK_COST: usize = 64;

/// This many runs stay far below the size of an answer's header.
const MAX_RUNS: usize = 4096;

/// The memory in use by all spools.
#[derive(Clone, Default)]
pub struct Budget(Arc<AtomicUsize>);

pub struct Spool {
    start: u64,
    spilled: u64,
    end: u64,
    chunks: VecDeque<(Stream, Vec<u8>)>,
    /// This spool's part of the budget.
    held: usize,
    budget: Budget,
    overflow: Option<Overflow>,
    /// Where the overflow file goes, and how much it keeps.
    folder: PathBuf,
    kept: u64,
}

/// A stretch of output that fits in one answer.
#[derive(Default)]
pub struct Page {
    pub offset: u64,
    pub runs: Vec<(Stream, u32)>,
    pub data: Vec<u8>,
}

impl Page {
    /// Adds as much as fits, and says whether that was all.
    fn add(&mut self, stream: Stream, data: &[u8]) -> bool {
        let len = data.len().min(MAX_DATA - self.data.len());
        let full = self.runs.len() == MAX_RUNS;
        match self.runs.last_mut() {
            Some((last, run)) if *last == stream => *run += len as u32,
            _ if full || len == 0 => return false,
            _ => self.runs.push((stream, len as u32)),
        }
        self.data.extend_from_slice(&data[..len]);
        len == data.len()
    }
}

impl Spool {
    pub fn new(budget: Budget) -> Self {
        Self {
            start: 0,
            spilled: 0,
            end: 0,
            chunks: VecDeque::new(),
            held: 0,
            budget,
            overflow: None,
            folder: "/".into(),
            kept: KEPT_OUTPUT,
        }
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }

    /// How many bytes may be pushed now.
    pub fn room(&self) -> usize {
        let shared = IN_ALL.saturating_sub(self.budget.0.load(Relaxed));
        let room = PER_COMMAND.saturating_sub(self.held).min(shared);
        if self.chunks.is_empty() { room.max(ALLOWANCE) } else { room }
    }

    pub fn push(&mut self, stream: Stream, data: Vec<u8>) {
        self.end += data.len() as u64;
        self.held += data.len() + CHUNK_COST;
        self.budget.0.fetch_add(data.len() + CHUNK_COST, Relaxed);
        self.chunks.push_back((stream, data));
    }

    /// Lets go of everything before `position`, which is at most the end.
    pub fn acknowledge(&mut self, position: u64) {
        self.start = self.start.max(position);
        if self.start >= self.spilled {
            self.overflow = None;
        }
        while self
            .chunks
            .front()
            .is_some_and(|(_, data)| self.spilled + data.len() as u64 <= self.start)
        {
            self.pop();
        }
    }

    /// Moves what is in memory to the disk, where only the newest output is kept.
    pub fn spill(&mut self) -> io::Result<()> {
        while let Some((stream, data)) = self.chunks.front() {
            let overflow = match &mut self.overflow {
                Some(overflow) => overflow,
                none => none.insert(Overflow::new(&self.folder, self.kept)?),
            };
            overflow.append(self.spilled, *stream, data)?;
            self.pop();
            self.start = self.start.max(self.spilled.saturating_sub(self.kept));
        }
        Ok(())
    }

    /// The oldest output that is kept.
    pub fn read(&self) -> io::Result<Page> {
        let mut page = Page { offset: self.start, ..Page::default() };
        if let Some(overflow) = self.overflow.as_ref().filter(|_| self.start < self.spilled) {
            let len = (self.spilled - self.start).min(MAX_DATA as u64) as usize;
            overflow.read(self.start, len, |stream, data| page.add(stream, data))?;
        } else {
            page.data.reserve_exact(MAX_DATA.min((self.end - self.start) as usize));
            let mut skip = (self.start - self.spilled) as usize;
            for (stream, data) in &self.chunks {
                if !page.add(*stream, &data[std::mem::take(&mut skip)..]) {
                    break;
                }
            }
        }
        Ok(page)
    }

    fn pop(&mut self) {
        let Some((_, data)) = self.chunks.pop_front() else { return };
        self.spilled += data.len() as u64;
        self.held -= data.len() + CHUNK_COST;
        self.budget.0.fetch_sub(data.len() + CHUNK_COST, Relaxed);
        if self.chunks.is_empty() {
            self.chunks.shrink_to(4);
        }
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.budget.0.fetch_sub(self.held, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn spool(kept: u64) -> Spool {
        let mut spool = Spool::new(Budget::default());
        (spool.folder, spool.kept) = (std::env::temp_dir(), kept);
        spool
    }

    fn tagged(page: &Page) -> Vec<(Stream, u8)> {
        let streams = page.runs.iter().flat_map(|&(stream, len)| vec![stream; len as usize]);
        assert_eq!(streams.clone().count(), page.data.len());
        streams.zip(page.data.iter().copied()).collect()
    }

    #[derive(Debug, Clone)]
    enum Action {
        Push(Stream, usize),
        Spill,
        Acknowledge(prop::sample::Index),
    }

    fn action() -> impl Strategy<Value = Action> {
        let stream = prop_oneof![Just(Stream::Stdout), Just(Stream::Stderr)];
        prop_oneof![
            4 => (stream, prop_oneof![1..20usize, 1..30_000usize]).prop_map(|(s, n)| Action::Push(s, n)),
            2 => Just(Action::Spill),
            1 => any::<prop::sample::Index>().prop_map(Action::Acknowledge),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 32,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_newest_output_comes_back_as_written(actions in prop::collection::vec(action(), 0..60)) {
            const KEPT: usize = 40_001;
            let mut spool = spool(KEPT as u64);
            let (mut written, mut start) = (Vec::new(), 0);
            for action in actions {
                match action {
                    Action::Push(stream, len) => {
                        let data: Vec<u8> = (written.len()..).take(len).map(|n| (n % 251) as u8).collect();
                        written.extend(data.iter().map(|&byte| (stream, byte)));
                        spool.push(stream, data);
                    }
                    Action::Spill => {
                        spool.spill().unwrap();
                        start = start.max(written.len().saturating_sub(KEPT));
                    }
                    Action::Acknowledge(index) => {
                        let position = index.index(written.len() + 1);
                        spool.acknowledge(position as u64);
                        start = start.max(position);
                    }
                }
            }
            while start < written.len() {
                let page = spool.read().unwrap();
                prop_assert_eq!(page.offset, start as u64);
                prop_assert!(!page.data.is_empty() && written[start..].starts_with(&tagged(&page)));
                start += page.data.len();
                spool.acknowledge(start as u64);
            }
            prop_assert!(spool.overflow.is_none() && spool.budget.0.load(Relaxed) == 0);
        }
    }

    #[test]
    fn many_commands_share_a_small_budget_and_none_starves() {
        let budget = Budget::default();
        let mut spools: Vec<_> = (0..1024).map(|_| Spool::new(budget.clone())).collect();
        for spool in &mut spools {
            while let room @ 1.. = spool.room() {
                spool.push(Stream::Stdout, vec![0; room]);
            }
            assert!(spool.end() > 0);
        }
        assert!(budget.0.load(Relaxed) < 5 << 20);
        drop(spools);
        assert_eq!(budget.0.load(Relaxed), 0);
    }

    #[test]
    fn a_page_of_alternating_streams_is_bounded() {
        let mut spool = spool(KEPT_OUTPUT);
        for stream in [Stream::Stdout, Stream::Stderr].repeat(MAX_RUNS) {
            spool.push(stream, vec![0]);
        }
        assert_eq!(spool.read().unwrap().runs.len(), MAX_RUNS);
    }

    #[test]
    fn output_stays_in_memory_when_the_disk_refuses_it() {
        let mut spool = spool(KEPT_OUTPUT);
        spool.folder = "/proc".into();
        spool.push(Stream::Stderr, b"kept".into());
        assert!(spool.spill().is_err());
        assert_eq!(spool.read().unwrap().data, b"kept");
    }
}
