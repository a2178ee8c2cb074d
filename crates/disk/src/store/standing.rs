//! Telling how far the object store is behind a disk or a head.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Store;
use super::checkpoint::note_in;
use super::fence::newest_in;
use super::head::Head;
use crate::error::Result;

/// How a disk or a checkpoint stands with the object store.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    /// The age of its oldest change that is not there yet.
    pub behind: Option<Duration>,
    /// What is there of it, before compression and sharing. Without an object store: what is here.
    pub bytes: u64,
    /// Why it is not being sent, or could not be read.
    pub error: Option<String>,
    /// The [note](crate::NOTE) of its newest head.
    pub note: Option<String>,
    /// That of the newest which is in the object store, or without one, here.
    pub stored_note: Option<String>,
}

impl Store {
    pub fn standing(&self, name: &str) -> Result<Standing> {
        let (heads, disk) = (self.commons.heads(), self.disk(name).ok());
        let bytes_in = |head: Option<&Head>| head.map_or(0, Head::bytes);
        let newest = match (&disk, self.bucket()) {
            (Some(_), _) => None,
            // It may be another host's, and a copy of its head would go stale here.
            (None, Some(bucket)) if self.is_shared()? && heads.newest(name)?.is_none() => {
                let head = newest_in(&bucket, name)?.map(|found| found.head);
                let (bytes, note) = (bytes_in(head.as_ref()), head.as_ref().and_then(note_in));
                return Ok(Standing {
                    bytes,
                    stored_note: note.clone(),
                    note,
                    ..Standing::default()
                });
            }
            (None, _) => self.find_head(name)?,
        };
        let note = newest.as_ref().and_then(note_in);
        let fault = disk.as_ref().and_then(|disk| disk.fault.lock().clone());
        if self.bucket().is_none() {
            let bytes = match disk {
                Some(_) => Self::usage(&self.dir, name)?.all,
                None => bytes_in(newest.as_ref()),
            };
            return Ok(Standing {
                behind: None,
                bytes,
                error: fault,
                stored_note: note.clone(),
                note,
            });
        }
        // In this order, so that nothing is said to be sent that the head does not show.
        let ((behind, error), sent) = (self.commons.backlog.lag(name), heads.sent(name)?);
        let (bytes, stored_note) = (bytes_in(sent.as_ref()), sent.as_ref().and_then(note_in));
        Ok(Standing { behind, bytes, error: error.or(fault), note, stored_note })
    }
}
