//! Reading what a VM takes of its host, without a word to its VMM.

use std::io;
use std::time::{Duration, SystemTime};

use crate::process::Process;

#[derive(Debug, Clone)]
pub struct Probe {
    pub(crate) process: Process,
    /// The same for whichever server asks, so it also tells one VM of an instance from the next.
    pub started_at: SystemTime,
}

impl Probe {
    /// Of the guest and its VMM together. `None` once the VMM has gone.
    pub fn cpu_time(&self) -> Option<Duration> {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: each call writes only the variable that it is given.
        let is_read = unsafe {
            libc::clock_getcpuclockid(self.process.pid().as_raw_pid(), &mut clock) == 0
                && libc::clock_gettime(clock, &mut time) == 0
        };
        // Checked afterwards, since its number may have gone to another process.
        (is_read && !self.process.has_exited())
            .then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }

    /// The host memory that it shares with no other VM.
    pub fn private_bytes(&self) -> io::Result<u64> {
        let statm = fs_err::read_to_string(format!("/proc/{}/statm", self.process.pid()))?;
        let pages: Vec<u64> = statm.split(' ').filter_map(|field| field.parse().ok()).collect();
        let [_, resident, shared, ..] = pages[..] else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        Ok(resident.saturating_sub(shared) * rustix::param::page_size() as u64)
    }
}
