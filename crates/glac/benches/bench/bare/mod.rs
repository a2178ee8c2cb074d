//! The VMM with no platform around it: the floor under a new sandbox, a snapshot and a fork.
//!
//! It has Glac's kernel, agent, image and devices, and shares a template's memory in the same way.
//! It has no jail, no disk server, no database and no HTTP, and a copy is given no identity
//! and no address.

mod firecracker;
mod qemu;

use std::io::BufReader;
use std::ops::Range;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

use bytes::Bytes;
use glac_platform::{BASE_IMAGE, Cache};
use glac_protocol::message::{Prepare, Program, Spawn, Watch};
use glac_protocol::{Client, Link};
use glac_testkit::output_of;
use glac_vmm::{GuestMemory, Vmm};
use tempfile::{NamedTempFile, TempDir};

const MEMORY_BYTES: u64 = 512 << 20;
const SLOTS: usize = 8;

pub trait Bare: Sync {
    /// A copy of the template that has run `true`.
    fn started(&self) -> Copy;

    /// Stops it, writes its devices and changed pages, and lets it go on.
    fn save(&self, vm: &mut Copy) -> Saved;

    /// A copy of what was saved last, that has run `true`.
    fn started_from(&self, saved: &Saved) -> Copy;
}

/// Dropping it ends the VMM.
pub struct Copy {
    process: Child,
    monitor: BufReader<UnixStream>,
    agent: Option<UnixStream>,
    memory: Option<GuestMemory>,
    sockets: TempDir,
}

/// The changed pages and where they belong, unless the VMM keeps them itself.
pub struct Saved(Option<(NamedTempFile, Vec<Range<u64>>)>);

pub fn cache() -> Cache {
    let dir = std::env::var_os("GLAC_CACHE_DIR").unwrap_or_else(|| "/var/cache/glac".into());
    Cache::new(dir.as_ref())
}

/// Boots `glac/base` once and saves it.
pub fn prepare(vmm: &Vmm) -> Box<dyn Bare> {
    let (kernel, image) = (cache().kernel().unwrap(), cache().image(BASE_IMAGE).unwrap());
    let (kernel, image) = kernel.zip(image).unwrap();
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().to_owned();
    std::fs::write(path.join("initramfs"), kernel.initramfs().unwrap()).unwrap();
    symlink(&kernel.vmlinux, path.join("kernel")).unwrap();
    symlink(&kernel.modules_disk, path.join("modules")).unwrap();
    output_of(
        Command::new("cp").arg("--sparse=always").arg(image.root_disk).arg(path.join("disk")),
    );

    let bare: Box<dyn Bare> = if vmm.name().starts_with("Firecracker") {
        Box::new(firecracker::Firecracker::prepare(dir, vmm))
    } else {
        Box::new(qemu::Qemu::prepare(dir, vmm))
    };
    // So that writing them back does not fall into the measurements.
    output_of(Command::new("sync").current_dir(path).args(["memory", "disk"]));
    bare
}

impl Copy {
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    fn warm_up(&self) {
        self.talk(async |agent| agent.call(Prepare {}).await.unwrap());
    }

    fn run_true(self) -> Self {
        let id = self.pid().to_string();
        let spawn = Spawn {
            id: id.clone(),
            program: Program::Argv(vec!["true".into()]),
            ..Spawn::default()
        };
        let ended = self.talk(async |agent| {
            drop(agent.send(spawn, Bytes::new()));
            agent.call(Watch { id, from: 0 }).await.unwrap()
        });
        assert_eq!(ended.exit.unwrap().code, 0);
        self
    }

    fn talk<T>(&self, calls: impl AsyncFnOnce(&Client) -> T) -> T {
        let (stream, client) =
            (self.agent.as_ref().unwrap().try_clone().unwrap(), Client::default());
        stream.set_nonblocking(true).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let stream = tokio::net::UnixStream::from_std(stream).unwrap();
            tokio::select! {
                error = async { Link::open(&client, stream).await.unwrap().run().await } => panic!("{error}"),
                answer = calls(&client) => answer,
            }
        })
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}
