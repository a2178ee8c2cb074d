//! Files in a guest. Transfers go in pieces, a few in flight at a time, so that no hop holds more
//! than those however large the file is or however slow its other end.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use bytes::{Bytes, BytesMut};
use futures_util::{Stream, StreamExt, stream};
use glac_protocol::message::{self as wire, Call, Handle, Opened, Place};
use glac_protocol::{CallError, MAX_DATA};
use glac_types::{Entry, EntryKind, Error, ErrorCode, Mode, Timestamp, UpdateFile};

use crate::error::{from_guest, internal};
use crate::session::Agent;
use crate::sleep::Claim;

const PIECES_IN_FLIGHT: usize = 4;

/// The most memory that one listing may take: room for some 500,000 entries.
const LARGEST_LISTING: usize = 128 << 20;

/// A guest's files, as one of its users may use them.
#[derive(Debug)]
pub struct Files {
    agent: Agent,
    claim: Claim,
    user: Option<String>,
    workdir: Option<String>,
}

impl Files {
    pub(crate) fn new(
        agent: Agent,
        claim: Claim,
        user: Option<String>,
        workdir: Option<String>,
    ) -> Self {
        Self { agent, claim, user, workdir }
    }

    pub async fn open(&self, path: &str) -> Result<Download, Error> {
        self.open_handle(wire::OpenRead { place: self.place(path) }).await.map(Download)
    }

    /// Replaces the file once all of `body` has come or, with `offset`, writes into it there.
    pub async fn write(
        &self,
        path: &str,
        mode: Option<Mode>,
        offset: Option<u64>,
        mut body: impl Stream<Item = io::Result<Bytes>> + Unpin,
    ) -> Result<Entry, Error> {
        let (place, mode) = (self.place(path), mode.map(Mode::bits));
        let open = wire::OpenWrite { place, mode, in_place: offset.is_some() };
        let file = self.open_handle(open).await?;

        let mut offset = offset.unwrap_or(0);
        let (mut gathered, mut in_flight, mut ended) = (BytesMut::new(), VecDeque::new(), false);
        while !ended {
            match body.next().await {
                Some(data) => gathered.extend_from_slice(&data.map_err(cut_short)?),
                None => ended = true,
            }
            while gathered.len() >= MAX_DATA || (ended && !gathered.is_empty()) {
                let piece = gathered.split_to(gathered.len().min(MAX_DATA)).freeze();
                let write = wire::Write { handle: file.handle, offset };
                offset = offset.saturating_add(piece.len() as u64);
                in_flight.push_back(self.agent.send(write, piece));
                if in_flight.len() >= PIECES_IN_FLIGHT
                    && let Some(oldest) = in_flight.pop_front()
                {
                    oldest.await?;
                }
            }
        }
        for write in in_flight {
            write.await?;
        }
        self.entry(wire::Commit { handle: file.handle }).await
    }

    pub async fn stat(&self, path: &str) -> Result<Entry, Error> {
        self.entry(wire::Stat { place: self.place(path) }).await
    }

    /// A folder's entries, by name.
    pub async fn list(&self, path: &str) -> Result<Vec<Entry>, Error> {
        let dir = self.open_handle(wire::OpenDir { place: self.place(path) }).await?;
        let (mut entries, mut bytes) = (Vec::new(), 0);
        loop {
            let batch = self.agent.call(wire::ReadDir { handle: dir.handle }).await?;
            if batch.is_empty() {
                entries.sort_by(|a: &Entry, b| a.name.cmp(&b.name));
                return Ok(entries);
            }
            bytes += batch.iter().map(weight).sum::<usize>();
            if bytes > LARGEST_LISTING {
                let message = "the folder has too many entries to list (the limit is about \
                    500,000); run `find` in it instead";
                return Err(Error::new(ErrorCode::TooLarge, message));
            }
            entries.extend(batch.into_iter().map(to_entry));
        }
    }

    pub async fn update(&self, path: &str, update: UpdateFile) -> Result<Entry, Error> {
        let modified = update.modified_at.map(|at| {
            let (nanos, second) = (at.as_nanosecond(), 1_000_000_000);
            let (seconds, nanos) = (nanos.div_euclid(second), nanos.rem_euclid(second));
            wire::Time { seconds: seconds as i64, nanos: nanos as u32 }
        });
        let (mode, size) = (update.mode.map(Mode::bits), update.size_bytes);
        self.entry(wire::SetAttributes { place: self.place(path), mode, size, modified }).await
    }

    pub async fn make_dir(&self, path: &str, mode: Option<Mode>) -> Result<Entry, Error> {
        self.entry(wire::MakeDir { place: self.place(path), mode: mode.map(Mode::bits) }).await
    }

    pub async fn make_symlink(&self, path: &str, target: String) -> Result<Entry, Error> {
        self.entry(wire::MakeSymlink { place: self.place(path), target }).await
    }

    pub async fn rename(&self, from: &str, to: String) -> Result<Entry, Error> {
        self.entry(wire::Move { place: self.place(from), to }).await
    }

    pub async fn remove(&self, path: &str, recursive: bool) -> Result<(), Error> {
        self.agent.call(wire::Remove { place: self.place(path), recursive }).await
    }

    fn place(&self, path: &str) -> Place {
        Place { path: path.into(), user: self.user.clone(), workdir: self.workdir.clone() }
    }

    async fn entry(&self, call: impl Call<Reply = wire::Entry>) -> Result<Entry, Error> {
        self.agent.call(call).await.map(to_entry)
    }

    /// In a task of its own, so that the handle is closed even if the caller has gone by then.
    async fn open_handle(&self, call: impl Call<Reply = Opened>) -> Result<OpenFile, Error> {
        self.agent.check_room()?;
        let (agent, opened) = (self.agent.clone(), self.agent.client.send(call, Bytes::new()));
        let _claim = self.claim.clone();
        let task = tokio::spawn(async move {
            opened.await.map(|(Opened { handle, size }, _)| OpenFile {
                agent,
                handle,
                size,
                _claim,
            })
        });
        self.agent
            .unless_stalled(async { Ok(task.await) })
            .await?
            .map_err(internal)?
            .map_err(from_guest)
    }
}

/// A handle in the guest, closed when this is dropped. For a write, that abandons it.
#[derive(Debug)]
struct OpenFile {
    agent: Agent,
    handle: Handle,
    size: u64,
    _claim: Claim,
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        drop(self.agent.client.send(wire::Close { handle: self.handle }, Bytes::new()));
    }
}

/// A file that is open for reading. It stays the same file if its name is given to another.
#[derive(Debug)]
pub struct Download(OpenFile);

impl Download {
    pub fn size(&self) -> u64 {
        self.0.size
    }

    pub fn read(self, range: Range<u64>) -> impl Stream<Item = Result<Bytes, Error>> + use<> {
        let end = range.end;
        let read_piece = move |offset: u64| {
            let (file, len) = (&self.0, (end - offset).min(MAX_DATA as u64) as usize);
            let read = wire::Read { handle: file.handle, offset, len: len as u32 };
            let reply = file.agent.send(read, Bytes::new());
            async move {
                match reply.await?.1 {
                    data if data.len() == len => Ok(data),
                    data if data.len() > len => Err(from_guest(CallError::Garbage)),
                    _ => Err(Error::new(ErrorCode::Internal, "the file shrank while it was read")),
                }
            }
        };
        stream::iter(range.step_by(MAX_DATA)).map(read_piece).buffered(PIECES_IN_FLIGHT)
    }
}

pub(crate) fn cut_short(error: io::Error) -> Error {
    Error::new(ErrorCode::InvalidField, format!("the upload was cut short: {error}"))
}

fn weight(entry: &wire::Entry) -> usize {
    let texts = [&entry.name, &entry.path, &entry.owner, &entry.group].into_iter();
    size_of::<Entry>() + texts.chain(&entry.target).map(String::len).sum::<usize>()
}

fn to_entry(entry: wire::Entry) -> Entry {
    let wire::Time { seconds, nanos } = entry.modified;
    Entry {
        name: entry.name,
        path: entry.path,
        kind: match entry.kind {
            wire::EntryKind::File => EntryKind::File,
            wire::EntryKind::Directory => EntryKind::Directory,
            wire::EntryKind::Symlink => EntryKind::Symlink,
            wire::EntryKind::Other => EntryKind::Other,
        },
        size_bytes: entry.size,
        mode: Mode::from_bits(entry.mode),
        owner: entry.owner,
        group: entry.group,
        // One absurd time must not fail a listing.
        modified_at: Timestamp::new(seconds, nanos as i32).unwrap_or_default(),
        target: entry.target,
    }
}
