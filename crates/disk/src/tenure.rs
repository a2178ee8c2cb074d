//! The right of one host to change heads in an object store that it shares with others.
//!
//! It is the file `DIR/tenure.json`, and a store is *shared* if that exists. Whoever holds the
//! host's lease writes it, and the disk server reads it before and after each change. So it runs
//! out by itself, whatever has become of its writer.
//!
//! ```json
//! {"version": 1, "boot": "the kernel's boot id", "epoch": 7, "until": {"secs": 90, "nanos": 0}}
//! ```

use std::io;
use std::path::Path;
use std::time::Duration;

use fs_err::File;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::store::random;

const FILE: &str = "tenure.json";
const VERSION: u32 = 1;

/// One grant of a host's lease.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tenure {
    /// It rises before anything changes hands.
    pub epoch: u64,
    /// On the clock of [`Tenure::now`].
    pub until: Duration,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    boot: String,
    epoch: u64,
    until: Duration,
}

impl Tenure {
    /// `CLOCK_BOOTTIME`, which nobody can set, and which goes on while the host is suspended.
    pub fn now() -> Duration {
        let now = clock_gettime(ClockId::Boottime);
        Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
    }

    /// Zero once it has run out.
    pub fn left(&self) -> Duration {
        self.until.saturating_sub(Self::now())
    }

    /// Atomic. Only the first waits for the disk: no grant outlasts a boot, but being shared must.
    pub fn write(&self, disks_dir: &Path) -> io::Result<()> {
        let (path, &Self { epoch, until }) = (disks_dir.join(FILE), self);
        let record = Record { version: VERSION, boot: boot_id()?, epoch, until };
        let is_first = !fs_err::exists(&path)?;
        fs_err::create_dir_all(disks_dir)?;
        let draft = path.with_extension(format!("{:016x}", random().map_err(io::Error::other)?));
        fs_err::write(&draft, serde_json::to_vec(&record)?)
            .and_then(|()| fs_err::rename(&draft, &path))
            .inspect_err(|_| _ = fs_err::remove_file(&draft))?;
        if is_first {
            for made in fs_err::canonicalize(path)?.ancestors().take(3) {
                File::open(made)?.sync_all()?;
            }
        }
        Ok(())
    }

    /// One that is torn, or from another boot, has run out.
    pub fn read(disks_dir: &Path) -> io::Result<Option<Self>> {
        let bytes = match fs_err::read(disks_dir.join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let record = serde_json::from_slice::<Record>(&bytes).ok();
        Ok(Some(match record.filter(|record| record.version == VERSION) {
            Some(Record { boot, epoch, until, .. }) if boot == boot_id()? => Self { epoch, until },
            other => Self { epoch: other.map_or(0, |it| it.epoch), until: Duration::ZERO },
        }))
    }
}

/// Says which boot a time on [`Tenure::now`] belongs to.
pub(crate) fn boot_id() -> io::Result<String> {
    Ok(fs_err::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenure_that_is_torn_or_from_another_boot_is_there_and_has_run_out() {
        let parent = tempfile::TempDir::new().unwrap();
        let dir = parent.path().join("disks");
        assert_eq!(Tenure::read(&dir).unwrap(), None);
        let tenure = Tenure { epoch: 7, until: Tenure::now() + Duration::from_hours(1) };
        tenure.write(&dir).unwrap();
        assert!(Tenure::read(&dir).unwrap() == Some(tenure) && !tenure.left().is_zero());

        let text = fs_err::read_to_string(dir.join(FILE)).unwrap();
        for spoiled in [&text.replace(&boot_id().unwrap(), "another"), &text[..20], ""] {
            fs_err::write(dir.join(FILE), spoiled).unwrap();
            assert_eq!(Tenure::read(&dir).unwrap().unwrap().left(), Duration::ZERO);
        }
    }
}
