//! The end of a whole host.

use std::fs;
use std::process::Command;

use crate::leaks::host_path;
use crate::{Process, Server, output_of};

impl Server {
    /// Kills every process of its host at one instant, as a reboot would.
    pub fn kill_host(&self) {
        let mut all = Vec::new();
        // One may start another before it has stopped.
        while let now = self.processes()
            && now != all
        {
            now.iter().for_each(|process| process.signal(libc::SIGSTOP));
            all = now;
        }
        all.iter().for_each(|process| process.signal(libc::SIGKILL));
        self.end_with(libc::SIGKILL);
        all.into_iter().for_each(Process::kill);
    }

    /// And throws away all that the host had. Only the database and the keys are left.
    pub fn lose_host(&self) {
        self.kill_host();
        output_of(Command::new("umount").arg("--lazy").arg(host_path(self, "disks/mnt")));
        // First, so that clearing away its devices and control groups sends nothing anywhere.
        fs::remove_dir_all(host_path(self, "disks")).unwrap();
        output_of(&mut self.glac(&["host", "shutdown"]));
        fs::remove_dir_all(host_path(self, "")).unwrap();
    }
}
