//! Handing running commands on to a copy of their guest, in which they carry on too.
//!
//! A guest drops the output that the host has stored. So a copy must start from the host's record
//! of each command as it was while the guest stood still: neither shorter, nor longer.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Command, Commands};
use crate::stored;

const PIECE: u64 = 64 << 10;

/// The running commands, each with the position that its output had reached.
#[derive(Debug)]
pub struct Inheritance(Vec<(Arc<Command>, u64)>);

impl Commands {
    pub fn inheritance(&self) -> Inheritance {
        let with_position = |command: Arc<Command>| {
            let position = command.log.lock().kept().end;
            (command, position)
        };
        Inheritance(self.live().into_iter().map(with_position).collect())
    }
}

impl Inheritance {
    /// Makes the folder `dir`, for [`Commands::load`] to read. The commands may run on meanwhile.
    pub async fn write(self, dir: PathBuf) -> io::Result<()> {
        fs_err::create_dir_all(&dir)?;
        if self.0.is_empty() {
            return Ok(());
        }
        stored::blocking(move || {
            for (command, position) in self.0 {
                let input = stored::if_present(fs_err::read(command.input_path()))?;
                let (id, record) = (command.id().clone(), command.record.clone());
                let heir = Command::create(&dir, id, record, &input.unwrap_or_default())?;
                copy_output(&command, &heir, position)?;
            }
            Ok(())
        })
        .await
    }
}

/// What has been dropped from `from` since it reached `until` is missing from `to` as well.
fn copy_output(from: &Command, to: &Command, until: u64) -> io::Result<()> {
    let mut to = to.log.lock();
    while to.kept().end < until {
        let from = from.log.lock();
        let offset = to.kept().end.max(from.kept().start).min(until);
        let runs = from.read(offset, PIECE.min(until - offset) as usize)?;
        drop(from);
        let lengths: Vec<_> = runs.iter().map(|(stream, data)| (*stream, data.len())).collect();
        let data: Vec<_> = runs.into_iter().map(|(_, data)| data).collect();
        to.append(offset, &lengths, &data.concat())?;
    }
    Ok(())
}
