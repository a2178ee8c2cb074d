//! Bare QEMU.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;

use fs_err::File;
use glac_testkit::{Value, json};
use glac_vmm::{Accel, GuestMemory, Vmm};
use rustix::process::Pid;
use tempfile::{NamedTempFile, TempDir};

use super::{Bare, Copy, MEMORY_BYTES, SLOTS, Saved};

pub struct Qemu {
    dir: TempDir,
    accel: Accel,
}

impl Qemu {
    pub fn prepare(dir: TempDir, vmm: &Vmm) -> Self {
        let (bare, options) = (Self { dir, accel: vmm.accel().clone() }, vmm.kernel_options());
        let boot = ["-kernel", "kernel", "-initrd", "initramfs", "-append", &options];
        let mut vm = bare.start("on", "devices", &boot);
        vm.warm_up();
        execute(&mut vm, "stop", json!({}));
        execute(&mut vm, "xen-save-devices-state", json!({"filename": "devices", "live": false}));
        bare
    }

    /// The file of device state, if there is one yet, is its standard input.
    fn start(&self, share: &str, state: &str, more: &[&str]) -> Copy {
        let sockets = tempfile::tempdir().unwrap();
        let [monitor, agent] =
            ["monitor", "agent"].map(|name| UnixListener::bind(sockets.path().join(name)).unwrap());
        let at = sockets.path().display();
        let accel = match self.accel {
            Accel::Kvm => "kvm -cpu host",
            Accel::Tcg { .. } => "tcg,tb-size=128 -cpu Nehalem,+arat,-spec-ctrl",
        };
        let mut fixed = format!(
            "-nodefaults -no-user-config -no-reboot -display none -serial null -accel {accel}
             -machine microvm,memory-backend=ram,pit=off,pic=off,rtc=on,suppress-vmdesc=on
             -object memory-backend-file,id=ram,size={MEMORY_BYTES},mem-path=memory,share={share}
             -global migration.send-configuration=off -global virtio-mmio.force-legacy=off
             -qmp unix:{at}/monitor -chardev socket,id=agent,path={at}/agent
             -device virtio-serial-device,max_ports=2
             -device virtserialport,chardev=agent,name=glac.agent
             -netdev tap,id=net,script=no,downscript=no -global migration.announce-rounds=0
             -device virtio-net-device,netdev=net,guest_announce=off
             -blockdev file,node-name=root,filename=disk,locking=off,drop-cache=off
             -blockdev file,node-name=modules,filename=modules,locking=off,drop-cache=off,read-only=on
             -device virtio-blk-device,drive=root -device virtio-blk-device,drive=modules"
        );
        fixed.extend((0..SLOTS).map(|n| {
            format!(" -blockdev null-co,node-name=slot{n},size=0 -device virtio-blk-device,drive=slot{n}")
        }));
        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.current_dir(&self.dir).args(fixed.split_whitespace()).args(more);

        let (input, mut devices) = UnixStream::pair().unwrap();
        let state = std::fs::read(self.dir.path().join(state)).unwrap_or_default();
        std::thread::spawn(move || devices.write_all(&state));
        let process = qemu.stdin(OwnedFd::from(input)).spawn().unwrap();
        let (monitor, agent) = (monitor.accept().unwrap().0, Some(agent.accept().unwrap().0));
        let mut vm =
            Copy { process, monitor: BufReader::new(monitor), agent, memory: None, sockets };
        execute(&mut vm, "qmp_capabilities", json!({}));
        vm
    }
}

impl Bare for Qemu {
    fn started(&self) -> Copy {
        let mut vm = self.start("off", "devices", &["-S", "-incoming", "fd:0"]);
        execute(&mut vm, "cont", json!({}));
        vm.run_true()
    }

    fn save(&self, vm: &mut Copy) -> Saved {
        let pages = NamedTempFile::new_in(&self.dir).unwrap();
        execute(vm, "stop", json!({}));
        execute(vm, "xen-save-devices-state", json!({"filename": "saved", "live": false}));
        let extents = memory(vm)
            .save_changes(&File::options().write(true).open(pages.path()).unwrap(), true)
            .unwrap();
        execute(vm, "cont", json!({}));
        Saved(Some((pages, extents)))
    }

    fn started_from(&self, saved: &Saved) -> Copy {
        let (pages, extents) = saved.0.as_ref().unwrap();
        let mut vm = self.start("off", "saved", &["-S", "-incoming", "defer"]);
        memory(&mut vm).load_changes(&File::open(pages.path()).unwrap(), extents).unwrap();
        execute(&mut vm, "migrate-incoming", json!({"uri": "fd:0"}));
        execute(&mut vm, "cont", json!({}));
        vm.run_true()
    }
}

fn memory(vm: &mut Copy) -> &GuestMemory {
    if vm.memory.is_none() {
        let answer = execute(vm, "human-monitor-command", json!({"command-line": "gpa2hva 0"}));
        let (_, digits) = answer.as_str().unwrap().trim().rsplit_once("0x").unwrap();
        let region = u64::from_str_radix(digits, 16).map(|at| at..at + MEMORY_BYTES).unwrap();
        vm.memory = Some(GuestMemory::open(Pid::from_child(&vm.process), [region].into()).unwrap());
    }
    vm.memory.as_ref().unwrap()
}

fn execute(vm: &mut Copy, command: &str, arguments: Value) -> Value {
    let request = json!({"execute": command, "arguments": arguments}).to_string();
    vm.monitor.get_mut().write_all(request.as_bytes()).unwrap();
    let mut lines = (&mut vm.monitor).lines().map(Result::unwrap);
    let answer = lines.find(|line| line.starts_with("{\"return") || line.starts_with("{\"error"));
    let mut answer: Value = serde_json::from_str(&answer.unwrap()).unwrap();
    assert!(answer.get("return").is_some(), "{command}: {answer}");
    answer["return"].take()
}
