//! A head: a name for some disks and files as they were at one instant.
//!
//! A replicated disk has one of its own name, and a checkpoint is one with several disks and a
//! guest's memory. A shared one has snapshots and files. Heads are the only things that change in
//! the object store, and one is sent there only after all that it refers to, as [`super::fence`]
//! allows. The form is JSON, compressed with a checksum.
//!
//! On this host, a head moves from `outbox/` by way of `sending/` to `heads/`. The last two are
//! links, which keep its objects from being collected when a later one takes its place.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::backlog::Backlog;
use super::folder::{self, Folder};
use super::image::Image;
use crate::bucket;
use crate::error::{Error, Result};

const VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    version: u32,
    /// It says that an earlier one no longer holds. So it is sent before any other that follows it.
    pub is_urgent: bool,
    /// It is of something that never changes, which any host may [share](super::share).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_ownerless: bool,
    /// Of one that has been taken over: the number of the version that it was first stored as.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stored_at: Option<u64>,
    /// With none, it stands for the removal of the name. The object store has such a head only of a
    /// name that was taken over without one.
    pub parts: BTreeMap<String, Part>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Disk(Image),
    File(Image),
    Snapshot(Image),
    /// A small file, in base 64.
    Inline(String),
}

impl Head {
    pub fn new(parts: BTreeMap<String, Part>) -> Self {
        Self { version: VERSION, is_urgent: false, is_ownerless: false, stored_at: None, parts }
    }

    pub fn urgent(self) -> Self {
        Self { is_urgent: true, ..self }
    }

    pub fn ownerless(self) -> Self {
        Self { is_ownerless: true, ..self }
    }

    pub fn first_stored_at(self, number: u64) -> Self {
        Self { stored_at: self.stored_at.or(Some(number)), ..self }
    }

    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.parts.values().filter_map(|part| match part {
            Part::Disk(image) | Part::File(image) | Part::Snapshot(image) => Some(image),
            Part::Inline(_) => None,
        })
    }

    /// What its images come to, before compression and sharing.
    pub fn bytes(&self) -> u64 {
        self.images().map(|image| image.bytes).sum()
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        bucket::compress(&serde_json::to_vec(self)?)
    }

    /// `place` is where the bytes are from.
    pub fn decode(bytes: &[u8], place: impl std::fmt::Display) -> Result<Self> {
        let head =
            bucket::decompress(bytes).and_then(|it| serde_json::from_slice::<Self>(&it).ok());
        head.filter(|head| head.version == VERSION).ok_or_else(|| Error::unreadable(place))
    }

    pub fn read(path: &Path) -> Result<Option<Self>> {
        let bytes = folder::if_present(fs_err::read(path))?;
        bytes.map(|bytes| Self::decode(&bytes, path.display())).transpose()
    }
}

/// The right to publish a head, unless another is published first.
pub type Ticket = Arc<()>;

/// Also the lock for moving heads.
pub type Tickets = Mutex<HashMap<String, Ticket>>;

/// This host's heads.
pub struct Heads<'a> {
    pub folder: &'a Folder,
    pub backlog: &'a Backlog,
    pub tickets: &'a Tickets,
}

impl Heads<'_> {
    pub fn newest(&self, name: &str) -> Result<Option<Head>> {
        match Head::read(&self.folder.outbox.join(folder::checked(name)?))? {
            None => self.sent(name),
            unsent => Ok(unsent),
        }
    }

    /// The newest that the object store is known to have.
    pub fn sent(&self, name: &str) -> Result<Option<Head>> {
        Head::read(&self.folder.heads.join(folder::checked(name)?))
    }

    pub fn ticket(&self, name: &str) -> Ticket {
        self.tickets.lock().entry(name.into()).or_default().clone()
    }

    pub fn check(
        &self,
        tickets: &HashMap<String, Ticket>,
        name: &str,
        ours: &Ticket,
    ) -> Result<()> {
        let holds = tickets.get(name).is_some_and(|ticket| Arc::ptr_eq(ours, ticket));
        holds.then_some(()).ok_or_else(|| Error::overtaken(name))
    }

    /// Makes this the newest of its name, durably. The collector must be held off.
    pub fn publish(&self, name: &str, head: &Head, ticket: Option<&Ticket>) -> Result<()> {
        let path = self.folder.outbox.join(folder::checked(name)?);
        let mut tickets = self.tickets.lock();
        if self
            .newest(name)
            .ok()
            .flatten()
            .is_some_and(|it| Head { stored_at: None, ..it } == *head)
        {
            tickets.remove(name);
            return Ok(());
        }
        drop(tickets);
        let draft = self.folder.durable_draft(&head.encode()?)?;

        let mut tickets = self.tickets.lock();
        ticket.map_or(Ok(()), |ticket| self.check(&tickets, name, ticket))?;
        tickets.remove(name);
        draft.place(&path)?;
        self.backlog.note_head(name, head.is_urgent);
        drop(tickets);
        Ok(folder::sync_directory(&self.folder.outbox)?)
    }

    /// Removes all trace of a name from this host.
    pub fn remove(&self, name: &str) -> Result<()> {
        let (name, mut tickets) = (folder::checked(name)?, self.tickets.lock());
        tickets.remove(name);
        let dirs = self.folder.of_heads().into_iter().rev();
        if !dirs.clone().any(|dir| dir.join(name).exists()) {
            return Ok(());
        }
        dirs.into_iter().try_for_each(|dir| folder::remove_if_present(&dir.join(name)))?;
        drop(tickets);
        Ok(folder::sync_directory(&self.folder.outbox)?)
    }

    /// Gives the one that is to be sent, if there is one.
    pub fn begin_sending(&self, name: &str) -> Result<Option<Head>> {
        let (unsent, sending) = (self.folder.outbox.join(name), self.folder.sending.join(name));
        let _moving = self.tickets.lock();
        self.backlog.note_sending(name);
        folder::remove_if_present(&sending)?;
        folder::if_present(fs_err::hard_link(unsent, &sending))?;
        Head::read(&sending)
    }

    /// Fails if the name has been removed from this host since its sending began. Nothing is left to
    /// send then, as the next attempt finds.
    pub fn ensure_sending(&self, name: &str) -> Result<()> {
        let is_sending = fs_err::exists(self.folder.sending.join(name))?;
        is_sending
            .then_some(())
            .ok_or_else(|| Error::unavailable(format!("{name} has been let go")))
    }

    pub fn end_sending(&self, name: &str, head: &Head) -> Result<()> {
        let [unsent, sending, sent] = self.folder.of_heads().map(|dir| dir.join(name));
        let _moving = self.tickets.lock();
        self.ensure_sending(name)?;
        let is_newest = fs_err::metadata(&unsent)?.ino() == fs_err::metadata(&sending)?.ino();
        fs_err::rename(&sending, &sent)?;
        // A rename does nothing if both names are of one file.
        folder::remove_if_present(&sending)?;
        if head.parts.is_empty() {
            fs_err::remove_file(sent)?;
        }
        if is_newest {
            fs_err::remove_file(unsent)?;
        }
        Ok(())
    }
}
