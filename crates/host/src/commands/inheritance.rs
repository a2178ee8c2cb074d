//! Handing running commands on to a copy of their guest, in which they carry on too.
//!
//! A guest drops the output that the host has stored. So a copy must start from the host's record
//! of each command as it was while the guest stood still: neither shorter, nor longer.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use fs_err::File;

use super::{Command, Commands};
use crate::stored;

const PIECE: u64 = 64 << 10;

/// The running commands, as they were at one instant.
#[derive(Debug)]
pub struct Inheritance(Vec<Bequest>);

#[derive(Debug)]
struct Bequest {
    command: Arc<Command>,
    /// The position that its output had reached.
    position: u64,
    /// Held open, because it is removed as soon as the original has read it all.
    input: Option<File>,
}

impl Commands {
    pub fn inheritance(&self) -> io::Result<Inheritance> {
        let bequeath = |command: Arc<Command>| {
            let position = command.log.lock().kept().end;
            let input = stored::if_present(File::open(command.input_path()))?;
            Ok(Bequest { command, position, input })
        };
        self.live().into_iter().map(bequeath).collect::<io::Result<_>>().map(Inheritance)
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
            for Bequest { command, position, input } in self.0 {
                let mut bytes = Vec::new();
                input.map(|mut input| input.read_to_end(&mut bytes)).transpose()?;
                let (id, record) = (command.id().clone(), command.record.clone());
                let heir = Command::create(&dir, id, record, &bytes)?;
                heir.note_pid(command.pid.get().copied());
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

#[cfg(test)]
mod tests {
    use glac_types::{CommandRequest, ExecId};

    use super::*;
    use crate::commands::CommandSpec;

    #[tokio::test]
    async fn input_that_the_original_reads_after_the_instant_still_reaches_the_copy() {
        let (ours, theirs) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (id, request) = (ExecId::random(), CommandRequest::default());
        let spec = CommandSpec { id, request, request_hash: None, is_service: false };
        let commands = Commands::load(ours.path().into());
        let original = commands.table.lock().add(ours.path(), &spec, b"unread").unwrap();

        let inheritance = commands.inheritance().unwrap();
        fs_err::remove_file(original.input_path()).unwrap();
        inheritance.write(theirs.path().into()).await.unwrap();

        let heir = Commands::load(theirs.path().into()).get(&spec.id).unwrap();
        assert_eq!(fs_err::read(heir.input_path()).unwrap(), b"unread");
    }
}
