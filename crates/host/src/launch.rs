//! The ways to get a VM: boot one, or restore one. Templates, spares and instances use the same.

use std::io;
use std::path::Path;

use glac_protocol::SYSTEMD_OPTION;
use glac_protocol::message::Grow;
use glac_types::{Init, Limits, MAX_MOUNTS, ROOT_DISK_BYTES, SandboxId};
use glac_vmm::{BootSource, Capture, Disk, Interval, Machine, Priority, Vm};

use crate::capture::Original;
use crate::commands::Commands;
use crate::guest::{Guest, PATIENCE};
use crate::identity::machine_id;
use crate::layout::{Run, commands_in, modules_in};
use crate::mounts::in_slot;
use crate::shared::Shared;
use crate::stored;

/// ext4 grows by whole groups of blocks.
const GROUP_BYTES: u64 = 128 << 20;

impl Shared {
    /// Boots from a disk, on the current kernel. On failure the caller destroys the run.
    pub async fn boot(
        &self,
        run: &Run,
        disk: &str,
        limits: Limits,
        init: Option<Init>,
    ) -> anyhow::Result<Guest> {
        let machine = self.begin(run, disk, &[], limits, &self.kernel.modules).await?;
        let options = init.map(|Init::Systemd| format!("{SYSTEMD_OPTION}={}", machine_id(disk)));
        let source = BootSource { options: Vec::from_iter(options), ..self.kernel.source.clone() };
        let mut guest = self.guest(self.vmm.boot(&run.vm(), &machine, &source).await?, disk);
        self.fit_disk(&mut guest, disk, limits.disk_bytes).await?;
        Ok(guest)
    }

    /// Makes a running guest's root disk at least this large. It finishes what an earlier call began.
    pub async fn fit_disk(&self, guest: &mut Guest, disk: &str, bytes: u64) -> anyhow::Result<()> {
        if bytes <= ROOT_DISK_BYTES {
            return Ok(());
        }
        let bytes = self.disks.grow(disk, bytes.next_multiple_of(GROUP_BYTES)).await?;
        guest.vm.note_disk_size(0, bytes).await?;
        guest.ask(Grow { bytes }, PATIENCE).await
    }

    /// Restores an instance's own saved memory over its disks, and leaves the guest paused.
    pub async fn wake(
        &self,
        id: &SandboxId,
        slots: &[String],
        limits: Limits,
    ) -> anyhow::Result<Vm> {
        let dir = self.layout.instance(id);
        let (run, saved) = (dir.run(), dir.saved());
        let machine = self.begin(&run, id.as_str(), slots, limits, &modules_in(&saved)).await?;
        let capture = Capture::open(&saved)?;
        self.vmm.restore(&run.vm(), &machine, &capture, Interval::Counted).await
    }

    /// Why the memory in a capture's folder can never be loaded here, if it cannot.
    pub fn obstacle_to_loading(&self, dir: &Path) -> anyhow::Result<Option<anyhow::Error>> {
        // A file that cannot be read now may be read later.
        let passes = |error: &io::Error| error.kind() != io::ErrorKind::NotFound;
        match Capture::open(dir).and_then(|capture| self.vmm.check(&capture)) {
            Err(error) if error.downcast_ref().is_some_and(passes) => Err(error),
            checked => Ok(checked.err()),
        }
    }

    /// Gives an instance the disks and commands of `original`, in place of all that it has.
    pub async fn inherit(&self, id: &SandboxId, original: &Original) -> anyhow::Result<()> {
        let dir = self.layout.instance(id);
        stored::remove_file(&dir.record())?;
        dir.run().destroy().await?;
        stored::remove_tree(&dir.saved()).await?;
        stored::remove_tree(&dir.commands()).await?;
        Commands::load(commands_in(&original.dir)).inheritance()?.write(dir.commands()).await?;
        for (slot, snapshot) in Vec::from_iter(original.slots().enumerate()) {
            let disk = in_slot(id.as_str(), slot);
            self.disks.create(&disk, &snapshot).await?;
            self.disks.flush(&disk).await?;
        }
        Ok(self.disks.create(id.as_str(), &original.disk).await?)
    }

    /// Makes an instance a running copy of `original`, which has yet to be given its identity.
    pub async fn copy(
        &self,
        id: &SandboxId,
        original: &Original,
        limits: Limits,
        priority: Priority,
    ) -> anyhow::Result<Guest> {
        self.inherit(id, original).await?;
        let run = self.layout.instance(id).run();
        let slots = Vec::from_iter((0..original.mounts).map(|slot| in_slot(id.as_str(), slot)));
        let modules = modules_in(&original.dir);
        let machine = self.begin(&run, id.as_str(), &slots, limits, &modules).await?;
        let (machine, capture) = (Machine { priority, ..machine }, Capture::open(&original.dir)?);
        let vm = self.vmm.restore(&run.vm(), &machine, &capture, Interval::Skipped).await?;
        let guest = self.guest(vm, id.as_str());
        guest.vm.resume().await?;
        Ok(guest)
    }

    /// Removes all that an instance has.
    pub async fn erase(&self, id: &SandboxId) -> anyhow::Result<()> {
        let dir = self.layout.instance(id);
        dir.run().destroy().await?;
        self.network.release(id.as_str()).await?;
        self.disks.remove_disk(id.as_str()).await?;
        stored::remove_tree(&dir.0).await?;
        stored::remove_file(&self.layout.spare_mark(id))?;
        stored::remove_file(&self.layout.exclusive().join(id.as_str()))?;
        self.garbage.notify_one();
        Ok(())
    }

    /// `disk` also names its place on the network.
    async fn begin(
        &self,
        run: &Run,
        disk: &str,
        slots: &[String],
        Limits { vcpus, memory_bytes, .. }: Limits,
        modules: &Path,
    ) -> anyhow::Result<Machine> {
        fs_err::create_dir(&run.0)?;
        fs_err::hard_link(modules, modules_in(&run.0))?;
        let mut disks =
            vec![Disk::Writable(self.disks.path(disk)), Disk::ReadOnly(modules_in(&run.0))];
        // A running VM cannot gain a device, so each has all of its slots from the start.
        let slot = |slot: usize| Disk::Slot(slots.get(slot).map(|disk| self.disks.path(disk)));
        disks.extend((0..MAX_MOUNTS).map(slot));
        let tap = self.network.place(disk).plug().await?.into();
        Ok(Machine { vcpus, memory_bytes, disks, tap, priority: Priority::Normal })
    }
}
