//! QEMU with no platform around it: the floor under a new sandbox.
//!
//! It has Glac's kernel, agent, image and devices, and shares a template's memory in the same way.
//! It has no jail, no disk server, no database and no HTTP, and a copy is given no identity.

use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;

use bytes::Bytes;
use fs_err::File;
use glac_platform::{BASE_IMAGE, Cache};
use glac_protocol::message::{Prepare, Program, Spawn, Watch};
use glac_protocol::{Client, Link};
use glac_testkit::{Value, json, output_of};
use glac_vmm::{Accel, GuestMemory};
use rustix::process::Pid;
use tempfile::{NamedTempFile, TempDir};

pub struct Bare {
    dir: TempDir,
    accel: Accel,
    modules: PathBuf,
}

/// Dropping it ends QEMU.
pub struct Copy {
    process: Child,
    monitor: BufReader<UnixStream>,
    agent: UnixStream,
    memory: Option<Arc<GuestMemory>>,
}

pub struct Saved {
    pages: NamedTempFile,
    extents: Vec<Range<u64>>,
}

impl Bare {
    /// Boots `glac/base` once and saves it.
    pub fn prepare(accel: &Accel) -> Self {
        let cache = std::env::var_os("GLAC_CACHE_DIR").unwrap_or_else(|| "/var/cache/glac".into());
        let cache = Cache::new(Path::new(&cache));
        let (kernel, image) = (cache.kernel().unwrap(), cache.image(BASE_IMAGE).unwrap());
        let (kernel, image) = kernel.zip(image).unwrap();
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("initramfs"), kernel.initramfs().unwrap()).unwrap();
        let disk = dir.path().join("disk");
        output_of(Command::new("cp").arg("--sparse=always").arg(image.root_disk).arg(&disk));

        let bare = Self { dir, accel: accel.clone(), modules: kernel.modules_disk };
        let (vmlinux, options) =
            (kernel.vmlinux.to_str().unwrap(), glac_vmm::kernel_options(accel));
        let mut vm = bare.start(
            "on",
            "devices",
            &["-kernel", vmlinux, "-initrd", "initramfs", "-append", &options],
        );
        vm.talk(async |agent| agent.call(Prepare {}).await.unwrap());
        vm.execute("stop", json!({}));
        vm.execute("xen-save-devices-state", json!({"filename": "devices", "live": false}));
        // So that writing them back does not fall into the measurements.
        output_of(Command::new("sync").current_dir(&bare.dir).args(["memory", "disk"]));
        bare
    }

    /// A copy of the template that has run `true`.
    pub fn started(&self) -> Copy {
        Self::run_true(self.start("off", "devices", &["-S", "-incoming", "fd:0"]))
    }

    /// Stops it, writes its devices and changed pages without a flush, and lets it go on.
    pub fn save(&self, vm: &mut Copy) -> Saved {
        let memory = vm.memory();
        let pages = NamedTempFile::new_in(&self.dir).unwrap();
        vm.execute("stop", json!({}));
        vm.execute("xen-save-devices-state", json!({"filename": "saved", "live": false}));
        let extents = memory.save_changes(&File::create(pages.path()).unwrap(), true).unwrap();
        vm.execute("cont", json!({}));
        Saved { pages, extents }
    }

    /// A copy of what was saved last, that has run `true`.
    pub fn started_from(&self, saved: &Saved) -> Copy {
        let mut vm = self.start("off", "saved", &["-S", "-incoming", "defer"]);
        vm.memory().load_changes(&File::open(saved.pages.path()).unwrap(), &saved.extents).unwrap();
        vm.execute("migrate-incoming", json!({"uri": "fd:0"}));
        Self::run_true(vm)
    }

    fn run_true(mut vm: Copy) -> Copy {
        vm.execute("cont", json!({}));
        let id = vm.pid().to_string();
        let spawn = Spawn {
            id: id.clone(),
            program: Program::Argv(vec!["true".into()]),
            env: Default::default(),
            user: None,
            cwd: None,
            workdir: None,
            open_stdin: false,
            tty: None,
            timeout_ms: None,
        };
        let ended = vm.talk(async |agent| {
            drop(agent.send(spawn, Bytes::new()));
            agent.call(Watch { id, from: 0 }).await.unwrap()
        });
        assert_eq!(ended.exit.unwrap().code, 0);
        vm
    }

    /// The file of device state, if there is one yet, is its standard input.
    fn start(&self, share: &str, state: &str, more: &[&str]) -> Copy {
        let sockets = tempfile::tempdir().unwrap();
        let [monitor, agent] =
            ["monitor", "agent"].map(|name| UnixListener::bind(sockets.path().join(name)).unwrap());
        let sockets = sockets.path().display();
        let accel = match self.accel {
            Accel::Kvm => "kvm -cpu host",
            Accel::Tcg { .. } => "tcg,tb-size=128 -cpu Nehalem,+arat,-spec-ctrl",
        };
        let fixed = format!(
            "-nodefaults -no-user-config -no-reboot -display none -serial null -accel {accel}
             -machine microvm,memory-backend=ram,pit=off,pic=off,rtc=on,suppress-vmdesc=on
             -object memory-backend-file,id=ram,size=512M,mem-path=memory,share={share}
             -global migration.send-configuration=off -global virtio-mmio.force-legacy=off
             -qmp unix:{sockets}/monitor -chardev socket,id=agent,path={sockets}/agent
             -device virtio-serial-device,max_ports=2
             -device virtserialport,chardev=agent,name=glac.agent
             -blockdev file,node-name=root,filename=disk,locking=off,drop-cache=off
             -device virtio-blk-device,drive=root -device virtio-blk-device,drive=modules"
        );
        let modules = json!({"driver": "file", "node-name": "modules", "filename": self.modules,
            "read-only": true, "locking": "off", "drop-cache": false});
        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.current_dir(&self.dir).args(fixed.split_whitespace()).args(more);
        qemu.args(["-blockdev", &modules.to_string()]);

        let (input, mut devices) = UnixStream::pair().unwrap();
        devices.write_all(&std::fs::read(self.dir.path().join(state)).unwrap_or_default()).unwrap();
        let process = qemu.stdin(std::os::fd::OwnedFd::from(input)).spawn().unwrap();
        let (monitor, agent) = (monitor.accept().unwrap().0, agent.accept().unwrap().0);
        let mut vm = Copy { process, monitor: BufReader::new(monitor), agent, memory: None };
        vm.execute("qmp_capabilities", json!({}));
        vm
    }
}

impl Copy {
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    fn talk<T>(&self, calls: impl AsyncFnOnce(&Client) -> T) -> T {
        let (stream, client) = (self.agent.try_clone().unwrap(), Client::default());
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

    fn memory(&mut self) -> Arc<GuestMemory> {
        if self.memory.is_none() {
            let answer =
                self.execute("human-monitor-command", json!({"command-line": "gpa2hva 0"}));
            let (_, digits) = answer.as_str().unwrap().trim().rsplit_once("0x").unwrap();
            let (pid, address) = (Pid::from_child(&self.process), u64::from_str_radix(digits, 16));
            let region = address.map(|start| start..start + (512 << 20)).unwrap();
            self.memory = Some(GuestMemory::open(pid, [region].into()).unwrap().into());
        }
        self.memory.clone().unwrap()
    }

    fn execute(&mut self, command: &str, arguments: Value) -> Value {
        let request = json!({"execute": command, "arguments": arguments}).to_string();
        self.monitor.get_mut().write_all(request.as_bytes()).unwrap();
        let mut lines = (&mut self.monitor).lines().map(Result::unwrap);
        let answer =
            lines.find(|line| line.starts_with("{\"return") || line.starts_with("{\"error"));
        let mut answer: Value = serde_json::from_str(&answer.unwrap()).unwrap();
        assert!(answer.get("return").is_some(), "{command}: {answer}");
        answer["return"].take()
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}
