//! The two ways to get a VM: boot one, or restore one. Templates and instances use the same.

use std::path::Path;

use glac_types::Limits;
use glac_vmm::{Capture, Disk, Machine};

use crate::guest::Guest;
use crate::host::Shared;
use crate::layout::{Run, modules_in};

impl Shared {
    /// Boots from a disk, on the current kernel. On failure the caller destroys the run.
    pub async fn boot(&self, run: &Run, disk: &str, limits: Limits) -> anyhow::Result<Guest> {
        let machine = self.begin(run, disk, limits, &self.kernel.modules)?;
        let vm = self.vmm.boot(&run.vm(), &machine, &self.kernel.source).await?;
        vm.resume().await.map_err(|error| vm.explain(error))?;
        Ok(self.guest(vm))
    }

    /// Restores the capture in `from` over a disk that matches it, and leaves the guest paused.
    pub async fn restore(
        &self,
        run: &Run,
        disk: &str,
        limits: Limits,
        from: &Path,
    ) -> anyhow::Result<Guest> {
        let machine = self.begin(run, disk, limits, &modules_in(from))?;
        Ok(self.guest(self.vmm.restore(&run.vm(), &machine, &Capture::open(from)?).await?))
    }

    fn begin(
        &self,
        run: &Run,
        disk: &str,
        limits: Limits,
        modules: &Path,
    ) -> anyhow::Result<Machine> {
        fs_err::create_dir(&run.0)?;
        fs_err::hard_link(modules, modules_in(&run.0))?;
        let disks = vec![
            Disk { path: self.disks.path(disk), read_only: false },
            Disk { path: modules_in(&run.0), read_only: true },
        ];
        Ok(Machine { vcpus: limits.vcpus, memory_bytes: limits.memory_bytes, disks })
    }
}
