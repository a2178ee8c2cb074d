//! The files and folders that the host has open. They last no longer than its session.

use std::collections::BTreeMap;
use std::sync::Arc;

use glac_protocol::message::{Fault, FaultKind, Handle};

use super::entry::Listing;
use super::read::{Download, MAX_UNSIZED};
use super::write::Upload;
use crate::fault::fault;

const MAX_HANDLES: usize = 4096;

/// The memory that all open files together may hold.
const MAX_HELD: usize = 2 * MAX_UNSIZED;

#[derive(Default)]
pub struct Handles {
    open: BTreeMap<u64, Open>,
    issued: u64,
    session: u64,
}

#[derive(Clone)]
pub enum Open {
    Download(Arc<Download>),
    Upload(Arc<Upload>),
    Listing(Arc<Listing>),
}

impl Open {
    fn held(&self) -> usize {
        if let Self::Download(download) = self { download.held() } else { 0 }
    }
}

impl Handles {
    pub fn session(&self) -> u64 {
        self.session
    }

    /// Gives up all that is open, for the caller to close.
    pub fn end_session(&mut self) -> Vec<Open> {
        self.session += 1;
        std::mem::take(&mut self.open).into_values().collect()
    }

    /// `session` is the one that asked for it. What is refused is left to the caller, since closing
    /// it may block.
    pub fn add(&mut self, session: u64, open: &Open) -> Result<Handle, Fault> {
        // The host that asked is gone, and nobody would ever close it.
        if self.session != session {
            return Err(stale());
        }
        let others = || self.open.values().map(Open::held).sum::<usize>();
        if self.open.len() >= MAX_HANDLES || (open.held() > 0 && open.held() + others() > MAX_HELD)
        {
            let message =
                "too many files are being transferred at once; try again when some are done";
            return Err(fault(FaultKind::Exhausted, message));
        }
        self.issued += 1;
        self.open.insert(self.issued, open.clone());
        Ok(Handle(self.issued))
    }

    pub fn get(&self, handle: Handle) -> Option<Open> {
        self.open.get(&handle.0).cloned()
    }

    pub fn remove(&mut self, handle: Handle) -> Option<Open> {
        self.open.remove(&handle.0)
    }
}

pub fn stale() -> Fault {
    fault(FaultKind::NotFound, "the file is no longer open; start the transfer again")
}
