//! A host with a stand-in, and the way to its guests.

use std::cell::RefCell;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use glac_vmm::{
    BootSource, Capture, Condition, Disk, Interval, Machine, Priority, Purpose, Vm, Vmm,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::runtime::Handle;

use crate::stand_in::Build;
use crate::stand_in::guest::Order;

const PATIENCE: Duration = Duration::from_secs(120);

pub fn block_on(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(async { tokio::time::timeout(PATIENCE, test).await.unwrap() });
}

/// Dropping it destroys its VMs.
pub struct Host {
    pub vmm: Vmm,
    /// Its disks are a writable one, a read-only one and an empty slot.
    pub machine: Machine,
    pub run_dirs: RefCell<Vec<PathBuf>>,
    pub dir: TempDir,
}

impl Host {
    pub fn new() -> Self {
        Self::of(Build::default())
    }

    pub fn of(build: Build) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let program = dir.path().join("firecracker");
        build.install(&program);
        let (vmm, priority) = (Vmm::firecracker(&program).unwrap(), Priority::Normal);
        // The stand-in only reads it, so any file will do.
        fs::write(dir.path().join("tap"), "the tap").unwrap();
        let tap = Arc::new(fs::File::open(dir.path().join("tap")).unwrap().into());
        let machine =
            Machine { vcpus: 2, memory_bytes: 128 << 20, disks: Vec::new(), tap, priority };
        let mut host = Self { vmm, machine, run_dirs: RefCell::default(), dir };
        let [root, modules] = ["root", "modules"].map(|name| host.file(name));
        host.machine.disks = vec![Disk::Writable(root), Disk::ReadOnly(modules), Disk::Slot(None)];
        host
    }

    /// Makes one that holds its own name, and whose mode stops nobody.
    pub fn file(&self, name: &str) -> PathBuf {
        let path = self.dir.path().join(name);
        fs::write(&path, name).unwrap();
        fs::set_permissions(&path, PermissionsExt::from_mode(0o666)).unwrap();
        path
    }

    /// The run folder of its latest VM.
    pub fn run_dir(&self) -> PathBuf {
        self.run_dirs.borrow().last().unwrap().clone()
    }

    fn next_run_dir(&self) -> PathBuf {
        let path = self.dir.path().join(format!("vm{}", self.run_dirs.borrow().len()));
        self.run_dirs.borrow_mut().push(path.clone());
        path
    }

    pub async fn try_boot(&self) -> anyhow::Result<Vm> {
        let source = BootSource {
            kernel: self.file("kernel"),
            initramfs: self.file("initramfs"),
            options: Vec::new(),
        };
        self.vmm.boot(&self.next_run_dir(), &self.machine, &source).await
    }

    pub async fn boot(&self) -> Guest {
        Guest::of(self.try_boot().await.unwrap()).await
    }

    pub async fn try_restore(&self, capture: &Capture, interval: Interval) -> anyhow::Result<Vm> {
        self.vmm.restore(&self.next_run_dir(), &self.machine, capture, interval).await
    }

    pub async fn restore(&self, capture: &Capture) -> Guest {
        Guest::of(self.try_restore(capture, Interval::Skipped).await.unwrap()).await
    }

    /// Captures a VM into the folder `name`, and leaves it paused.
    pub async fn try_capture(
        &self,
        vm: &Vm,
        name: &str,
        purpose: Purpose,
    ) -> anyhow::Result<Capture> {
        let dir = self.dir.path().join(name);
        fs::create_dir(&dir)?;
        vm.pause().await?.capture(&dir, purpose).await?.finish().await
    }

    pub async fn template(&self, guest: &Guest) -> Capture {
        self.try_capture(&guest.vm, "template", Purpose::Template).await.unwrap()
    }

    pub async fn changes(&self, guest: &Guest, name: &str) -> Capture {
        self.try_capture(&guest.vm, name, Purpose::Changes).await.unwrap()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        for dir in self.run_dirs.take() {
            let destroy = || Handle::current().block_on(Vm::destroy(&dir));
            tokio::task::block_in_place(destroy).unwrap();
        }
    }
}

pub struct Guest {
    pub vm: Vm,
    link: BufReader<UnixStream>,
}

impl Guest {
    /// Resumes it, and connects.
    pub async fn of(vm: Vm) -> Self {
        vm.resume().await.unwrap();
        let link = BufReader::new(vm.connect_agent().await.unwrap());
        let mut guest = Self { vm, link };
        assert_eq!(guest.line().await, "hello\n");
        guest
    }

    pub async fn tell(&mut self, order: Order) {
        self.link.write_all(format!("{}\n", json!(order)).as_bytes()).await.unwrap();
    }

    pub async fn ask(&mut self, order: Order) -> Value {
        self.tell(order).await;
        serde_json::from_str(&self.line().await).unwrap()
    }

    /// The bodies of the requests so far whose method and path begin with `route`.
    pub async fn bodies(&mut self, route: &str) -> Vec<Value> {
        let all: Vec<(String, Value)> =
            serde_json::from_value(self.ask(Order::Requests).await).unwrap();
        all.into_iter().filter(|(it, _)| it.starts_with(route)).map(|(_, body)| body).collect()
    }

    /// The VMM's folder in `/proc`.
    pub async fn process(&mut self) -> PathBuf {
        format!("/proc/{}", self.ask(Order::Pid).await).into()
    }

    pub async fn stopped(&self) {
        self.vm.condition().wait_for(|now| *now == Condition::Stopped).await.unwrap();
    }

    async fn line(&mut self) -> String {
        let mut line = String::new();
        self.link.read_line(&mut line).await.unwrap();
        line
    }
}

#[track_caller]
pub fn assert_says<T>(result: anyhow::Result<T>, words: &[&str]) {
    let error = format!("{:#}", result.map(drop).unwrap_err());
    assert!(words.iter().all(|it| error.contains(it)), "{words:?} in {error:?}");
}
