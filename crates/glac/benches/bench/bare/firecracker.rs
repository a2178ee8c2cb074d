//! Bare Firecracker. Its save is a diff, merged into a copy of the template that was made before.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use glac_protocol::VSOCK_PORT;
use glac_testkit::{Value, json};
use glac_vmm::Vmm;
use tempfile::TempDir;

use super::{Bare, Copy, MEMORY_BYTES, SLOTS, Saved};

pub struct Firecracker {
    dir: TempDir,
    program: PathBuf,
}

impl Firecracker {
    pub fn prepare(dir: TempDir, vmm: &Vmm) -> Self {
        let bare = Self { dir, program: vmm.program().into() };
        let mut vm = bare.start();
        let size = json!({"vcpu_count": 1, "mem_size_mib": MEMORY_BYTES >> 20});
        call(&mut vm, "PUT /machine-config", size);
        let options = vmm.kernel_options();
        let source = json!({"kernel_image_path": "kernel", "initrd_path": "initramfs", "boot_args": options});
        call(&mut vm, "PUT /boot-source", source);
        std::fs::write(bare.dir.path().join("slot"), "").unwrap();
        for (id, path) in ["disk", "modules"].into_iter().chain(["slot"; SLOTS]).enumerate() {
            let drive = json!({"drive_id": id.to_string(), "path_on_host": path,
                "is_root_device": false, "is_read_only": path == "modules", "cache_type": "Writeback"});
            call(&mut vm, &format!("PUT /drives/{id}"), drive);
        }
        call(&mut vm, "PUT /network-interfaces/net", link());
        let vsock = json!({"guest_cid": 3, "uds_path": vm.sockets.path().join("agent")});
        call(&mut vm, "PUT /vsock", vsock);
        call(&mut vm, "PUT /actions", json!({"action_type": "InstanceStart"}));
        connect(&mut vm);
        vm.warm_up();
        snapshot(&mut vm, "Full", "devices", "memory");
        std::fs::copy(bare.dir.path().join("memory"), bare.dir.path().join("merged")).unwrap();
        bare
    }

    fn start(&self) -> Copy {
        let sockets = tempfile::tempdir().unwrap();
        let socket = sockets.path().join("monitor");
        let mut command = Command::new(&self.program);
        command.arg("--api-sock").arg(&socket).current_dir(&self.dir);
        let process = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
        let monitor = BufReader::new(soon(|| UnixStream::connect(&socket).ok()));
        Copy { process, monitor, agent: None, memory: None, sockets }
    }

    fn load(&self, devices: &str, memory: &str) -> Copy {
        let mut vm = self.start();
        let load = json!({
            "snapshot_path": devices,
            "mem_backend": {"backend_type": "File", "backend_path": memory},
            "vsock_override": {"uds_path": vm.sockets.path().join("agent")},
            "network_overrides": [link()],
            "track_dirty_pages": true,
            "resume_vm": true,
        });
        call(&mut vm, "PUT /snapshot/load", load);
        connect(&mut vm);
        vm.run_true()
    }
}

impl Bare for Firecracker {
    fn started(&self) -> Copy {
        self.load("devices", "memory")
    }

    fn save(&self, vm: &mut Copy) -> Saved {
        snapshot(vm, "Diff", "saved", "merged");
        call(vm, "PATCH /vm", json!({"state": "Resumed"}));
        Saved(None)
    }

    fn started_from(&self, _: &Saved) -> Copy {
        self.load("saved", "merged")
    }
}

/// To a new TAP, which the kernel numbers.
fn link() -> Value {
    json!({"iface_id": "net", "host_dev_name": "tap%d"})
}

fn snapshot(vm: &mut Copy, kind: &str, devices: &str, memory: &str) {
    call(vm, "PATCH /vm", json!({"state": "Paused"}));
    let files = json!({"snapshot_type": kind, "snapshot_path": devices, "mem_file_path": memory});
    call(vm, "PUT /snapshot/create", files);
}

fn connect(vm: &mut Copy) {
    vm.agent = Some(soon(|| {
        let mut stream = UnixStream::connect(vm.sockets.path().join("agent")).unwrap();
        stream.write_all(format!("CONNECT {VSOCK_PORT}\n").as_bytes()).ok()?;
        // The agent says nothing until it is greeted, so this is the VMM's line alone.
        (stream.read(&mut [0; 32]).ok()? > 0).then_some(stream)
    }));
}

fn call(vm: &mut Copy, what: &str, body: Value) {
    let body = body.to_string();
    let request = format!("{what} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    vm.monitor.get_mut().write_all(request.as_bytes()).unwrap();
    let lines = (&mut vm.monitor).lines().map(Result::unwrap);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    assert!(head[0].contains(" 204"), "{what}: {}", String::from_utf8_lossy(vm.monitor.buffer()));
}

fn soon<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(outcome) => return outcome,
            None => std::thread::sleep(Duration::from_micros(200)),
        }
    }
}
