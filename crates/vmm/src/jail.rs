//! What confines a VMM of either kind: a user of its own, a folder, and limits.
//!
//! QEMU shuts itself into the folder and filters its own system calls, once it has opened its
//! files. Firecracker is confined before it starts.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use fs_err::File;
use rustix::rand::{GetRandomFlags, getrandom};

use crate::run_dir::RunDir;
use crate::{Machine, cgroup};

/// What a VMM may use beyond the guest's memory: itself, translated code and a loaded kernel.
const OVERHEAD_BYTES: u64 = 512 << 20;

/// Each VMM's user is drawn from a range that no account or container mapping reaches.
const USERS: std::ops::Range<u32> = 0x7000_0000..0x7ffe_0000;

/// Device state is at most some 50 KiB for each vCPU and each device.
const LARGEST_DEVICE_STATE: u64 = 16 << 20;

#[derive(Debug)]
pub struct Jail {
    /// Its group has the same number.
    pub user: u32,
    /// The files that the VMM joins its control groups by.
    pub cgroups: Vec<OwnedFd>,
}

impl Jail {
    /// `extra_bytes` is memory that the VMM will be charged for besides its own and its guest's.
    pub fn create(dir: &RunDir, machine: &Machine, extra_bytes: u64) -> anyhow::Result<Self> {
        let mut random = [0; 8];
        getrandom(&mut random, GetRandomFlags::empty())?;
        let random = u64::from_le_bytes(random);
        let user = USERS.start + (random % USERS.len() as u64) as u32;

        // The group tells later servers who the VMM runs as. Only root may change what is inside.
        fs_err::create_dir(dir.jail())?;
        std::os::unix::fs::chown(dir.jail(), None, Some(user))?;
        fs_err::set_permissions(dir.jail(), PermissionsExt::from_mode(0o750))?;

        let limits = cgroup::Limits {
            memory_bytes: machine.memory_bytes + extra_bytes + OVERHEAD_BYTES,
            cpus: machine.vcpus + 1,
            threads: machine.vcpus + 128,
        };
        let cgroups = cgroup::create(&format!("glac-{random:016x}"), limits, &dir.cgroup_record())
            .context("setting the VMM's limits")?;
        cgroup::set_priority(&dir.cgroup_record(), machine.priority)?;
        Ok(Self { user, cgroups })
    }
}

/// A new file in a VMM's folder, which it may use until this is dropped.
#[derive(Debug)]
pub struct Loan {
    pub file: File,
    path: PathBuf,
}

impl Loan {
    pub fn new(jail: &Path, name: &str) -> anyhow::Result<Self> {
        let path = jail.join(name);
        crate::if_present(fs_err::remove_file(&path))?;
        let loan = Self { file: File::create_new(&path)?, path };
        std::os::unix::fs::fchown(&loan.file, Some(fs_err::metadata(jail)?.gid()), None)?;
        Ok(loan)
    }

    /// What the VMM has written.
    pub fn into_device_state(self) -> anyhow::Result<Vec<u8>> {
        let mut state = Vec::new();
        (&self.file).take(LARGEST_DEVICE_STATE).read_to_end(&mut state)?;
        ensure!(state.len() < LARGEST_DEVICE_STATE as usize, "the VMM's device state is too large");
        Ok(state)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // If it stays, it goes with the next loan of its name or with the run folder.
        let _ = std::fs::remove_file(&self.path);
    }
}
