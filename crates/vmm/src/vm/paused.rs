//! Holding a VM still, and copying its memory and devices meanwhile.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Instant, SystemTime};

use tokio::sync::OnceCell;

use super::Vm;
use crate::capture::{Draft, Maker, Purpose, write_outline};
use crate::memory::GuestMemory;
use crate::{Increment, PageHashes};

/// A VM that nobody can resume while this is held. Dropping it leaves the VM paused.
#[derive(Debug)]
pub struct Paused<'a> {
    vm: &'a Vm,
    memory: Arc<GuestMemory>,
    maker: Maker,
    since: Instant,
    devices: OnceCell<Vec<u8>>,
    _held: tokio::sync::MutexGuard<'a, ()>,
}

impl Vm {
    /// Stops the guest's CPUs, and returns when its disks have had all that it wrote.
    pub async fn pause(&self) -> anyhow::Result<Paused<'_>> {
        let held = self.stillness.lock().await;
        if self.is_stopped.load(Ordering::Relaxed) {
            // With the request waiting for it, so that the guest runs for as little as can be.
            let (paused, continued) =
                tokio::join!(biased; self.halt(), async { self.continue_vmm() });
            continued?;
            paused?;
        }
        // Found beforehand, so that a capture keeps the guest waiting no longer than it must.
        let (memory, maker) = (self.memory().await?, self.dir.maker()?);
        let since = Instant::now();
        self.halt().await?;
        Ok(Paused { vm: self, memory, maker, since, devices: OnceCell::new(), _held: held })
    }
}

impl Paused<'_> {
    /// When the guest was told to stop.
    pub fn since(&self) -> Instant {
        self.since
    }

    /// Saves the state of its devices, once. Firecracker flushes its disks in that, so their instant
    /// must come afterwards.
    pub async fn drain(&self) -> anyhow::Result<&[u8]> {
        let save = async || {
            if self.vm.monitor.saving_cuts_agent() {
                self.vm.agent_cut.notify_waiters();
            }
            self.vm.monitor.save_devices(&self.vm.dir).await
        };
        Ok(self.devices.get_or_try_init(save).await?)
    }

    /// Copies the VM's memory and devices, for a capture in the existing folder `dir`. The VM can
    /// be resumed afterwards, whether or not this succeeds.
    pub async fn capture(&self, dir: &Path, purpose: Purpose) -> anyhow::Result<Draft> {
        let (dir, base, maker, at) =
            (dir.to_owned(), self.vm.dir.base(), self.maker.clone(), self.at());
        self.read(move |memory, devices| {
            Draft::write(dir, purpose, memory, base, maker, at, devices)
        })
        .await
    }

    /// Copies into the folder `dir` only the pages that a copy lacks, and into the folder `outline`
    /// the rest of a capture.
    pub async fn increment(
        &self,
        dir: &Path,
        outline: &Path,
        since: PageHashes,
    ) -> anyhow::Result<Increment> {
        let (dir, outline) = (dir.to_owned(), outline.to_owned());
        let (base, maker, at) = (self.vm.dir.base(), self.maker.clone(), self.at());
        let sift = move |memory: &GuestMemory, devices: Vec<u8>| {
            write_outline(&outline, maker, at, &devices)?;
            let has_base = base.is_some();
            Ok(Increment::sift(&dir, base, since, |take| memory.read_changes(has_base, take))?)
        };
        self.read(sift).await
    }

    /// When the guest was told to stop, by the wall clock.
    pub fn at(&self) -> SystemTime {
        SystemTime::now() - self.since.elapsed()
    }

    /// Gives `read` the VM's memory and the state of its devices, on a thread where it may block.
    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&GuestMemory, Vec<u8>) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let (vm, memory) = (self.vm, self.memory.clone());
        let devices = self.drain().await?.to_vec();
        let made = tokio::task::spawn_blocking(move || read(&memory, devices)).await??;
        // A VMM that has died shows no pages at all, which would pass for no changes.
        vm.monitor.check(&vm.dir).await.map(|()| made)
    }
}
