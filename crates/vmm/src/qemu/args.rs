//! QEMU's command line.

use std::os::fd::RawFd;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::{Value, json};

use super::Version;
use crate::{Accel, BootSource, Disk, Machine, mac};

#[derive(Debug)]
pub enum Start<'a> {
    Boot(&'a BootSource),
    /// Wait for device state.
    Incoming,
}

/// What the guest's memory is a private copy of.
#[derive(Debug)]
pub enum Memory {
    Blank,
    ReadOnly(PathBuf),
    Sealed(RawFd),
    /// A file that no other guest will ever map, so QEMU may open it for writing.
    Own(PathBuf),
}

#[derive(Debug)]
pub struct Plan<'a> {
    pub(super) version: Version,
    pub accel: &'a Accel,
    pub machine: &'a Machine,
    pub start: Start<'a>,
    pub memory: Memory,
    pub user: u32,
    pub jail: PathBuf,
    pub control: RawFd,
    pub agent: RawFd,
    pub console: RawFd,
    pub tap: RawFd,
}

#[derive(Default)]
struct Arguments(Vec<String>);

impl Arguments {
    fn add(&mut self, option: &str, value: impl ToString) {
        self.0.extend([option.to_owned(), value.to_string()]);
    }
}

impl Plan<'_> {
    pub fn arguments(&self) -> anyhow::Result<Vec<String>> {
        let flags = ["-S", "-nodefaults", "-no-user-config", "-no-reboot"];
        let mut args = Arguments(flags.map(String::from).into());
        args.add("-display", "none");
        self.add_board(&mut args)?;
        self.add_devices(&mut args)?;
        self.add_jail(&mut args)?;
        match self.start {
            Start::Boot(source) => {
                args.add("-kernel", text(&source.kernel)?);
                args.add("-initrd", text(&source.initramfs)?);
                args.add("-append", source.command_line(self.version.kernel_options(self.accel)));
            }
            Start::Incoming => args.add("-incoming", "defer"),
        }
        Ok(args.0)
    }

    fn add_board(&self, args: &mut Arguments) -> anyhow::Result<()> {
        // With a PIT, guests that boot side by side hang while calibrating against it.
        args.add(
            "-machine",
            "microvm,memory-backend=ram,pit=off,pic=off,rtc=on,suppress-vmdesc=on",
        );
        // Saved device state lacks the section that names the machine.
        args.add("-global", "migration.send-configuration=off");
        args.add("-smp", self.machine.vcpus);
        let (accel, cpu) = match self.accel {
            Accel::Kvm => ("kvm", "host"),
            // Newer models cost more to emulate than their instructions save.
            Accel::Tcg { .. } => ("tcg,tb-size=128", "Nehalem,+arat,-spec-ctrl"),
        };
        // A kernel rewrites much of its code as it boots. Emulated CPUs that run side by side can
        // miss such a change, and the guest then panics.
        let take_turns = self.machine.vcpus > 1
            && matches!((self.accel, &self.start), (Accel::Tcg { .. }, Start::Boot(_)));
        args.add("-accel", format!("{accel}{}", if take_turns { ",thread=single" } else { "" }));
        args.add("-cpu", cpu);

        let backend = match &self.memory {
            Memory::Blank => "ram".to_owned(),
            Memory::ReadOnly(path) => format!("file,readonly=on,rom=off,mem-path={}", quote(path)?),
            Memory::Own(path) => format!("file,mem-path={}", quote(path)?),
            Memory::Sealed(fd) => format!("file,mem-path=/proc/self/fd/{fd}"),
        };
        let size = self.machine.memory_bytes;
        let private = "share=off,merge=off,dump=off";
        args.add("-object", format!("memory-backend-{backend},id=ram,size={size},{private}"));
        Ok(())
    }

    /// There is no balloon: its reports of free pages punch holes in a shared template.
    fn add_devices(&self, args: &mut Arguments) -> anyhow::Result<()> {
        let sockets = [("control", self.control), ("agent", self.agent), ("console", self.console)];
        for (id, fd) in sockets {
            args.add("-chardev", format!("socket,id={id},fd={fd},server=on,wait=off"));
        }
        args.add("-mon", "chardev=control,mode=control");
        args.add("-serial", "chardev:console");
        args.add("-global", "virtio-mmio.force-legacy=off");
        args.add("-device", "virtio-serial-device,max_ports=2");
        args.add("-device", "virtserialport,chardev=agent,name=glac.agent");
        args.add("-netdev", format!("tap,id=net,fd={}", self.tap));
        // Otherwise a restored guest is told to announce itself, again and again.
        args.add(
            "-device",
            format!("virtio-net-device,netdev=net,mac={},guest_announce=off", mac()),
        );
        args.add("-global", "migration.announce-rounds=0");

        for (index, disk) in self.machine.disks.iter().enumerate() {
            let node = disk_node(index);
            let under = format!("{node}-first");
            let backend = match disk {
                Disk::Writable(path) => file(&node, text(path)?, false),
                Disk::ReadOnly(path) => file(&node, text(path)?, true),
                Disk::Slot(Some(path)) => slot(index, file(&under, text(path)?, false)),
                Disk::Slot(None) => slot(index, json!({"driver": "null-co", "size": 0})),
            };
            args.add("-blockdev", backend);
            // A full host disk pauses the guest. An I/O error would cost it its file system.
            args.add("-device", format!("virtio-blk-device,drive={node},werror=enospc"));
        }
        Ok(())
    }

    /// QEMU opens its files and libraries, and gives up its root and rights before the guest runs.
    fn add_jail(&self, args: &mut Arguments) -> anyhow::Result<()> {
        args.add("-sandbox", "on,obsolete=deny,spawn=deny,resourcecontrol=deny");
        if self.version >= Version(8, 1) {
            args.add("-run-with", format!("chroot={}", quote(&self.jail)?));
        } else {
            args.add("-chroot", text(&self.jail)?);
        }
        let user = format!("{0}:{0}", self.user);
        if self.version >= Version(9, 1) {
            args.add("-run-with", format!("user={user}"));
        } else {
            args.add("-runas", user);
        }
        Ok(())
    }
}

pub fn disk_node(position: usize) -> String {
    format!("disk{position}")
}

pub fn file(node: &str, path: &str, read_only: bool) -> Value {
    json!({
        "driver": "file",
        "node-name": node,
        "filename": path,
        "read-only": read_only,
        "discard": "unmap",
        "locking": "off",
        "drop-cache": false,
    })
}

/// A layer that does nothing, so that what is under it can be changed.
pub fn slot(position: usize, file: Value) -> Value {
    json!({"driver": "raw", "node-name": disk_node(position), "discard": "unmap", "file": file})
}

fn text(path: &Path) -> anyhow::Result<&str> {
    path.to_str().with_context(|| format!("QEMU needs paths in UTF-8: {}", path.display()))
}

/// A path as the value of one option among others.
fn quote(path: &Path) -> anyhow::Result<String> {
    Ok(text(path)?.replace(',', ",,"))
}
