//! What each request does, and when it is allowed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;
use std::sync::{Arc, Weak};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, from_slice as parse, json};

use super::memory::Memory;
use super::requests::*;
use super::{Build, guest};

#[derive(Debug, Default)]
pub struct Machine {
    own: Weak<Mutex<Self>>,
    build: Build,
    /// Each is a method and path, and a body.
    pub requests: Vec<(String, Value)>,
    pub devices: Devices,
    /// In the order of the drives.
    pub disks: Vec<File>,
    pub tap: Option<File>,
    pub memory: Memory,
    /// `None` before it has a VM.
    pub state: Option<State>,
    /// What the written bytes held at the first moment that a load could read them.
    pub first_read: BTreeMap<u64, u8>,
    /// How often the guest's connections have been reset.
    pub resets: u32,
    pub is_spoilt: bool,
    is_configured: bool,
    has_kernel: bool,
}

/// What a snapshot holds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Devices {
    size: Option<MachineConfig>,
    vsock: Option<Vsock>,
    interface: Option<NetworkInterface>,
    drives: Vec<Drive>,
    /// The offsets that the guest has ever written.
    pub written: BTreeSet<u64>,
}

impl Machine {
    pub fn new(build: Build) -> Arc<Mutex<Self>> {
        Arc::new_cyclic(|own| Mutex::new(Self { own: own.clone(), build, ..Self::default() }))
    }

    pub fn handle(&mut self, method: &str, path: &str, body: &[u8]) -> Result<Option<Value>> {
        self.requests.push((format!("{method} {path}"), parse(body).unwrap_or_default()));
        self.build.pass(path);
        ensure!(self.build.refuses.as_deref() != Some(path), "not today");
        let route: Vec<_> = path.split('/').skip(1).collect();
        match (method, &route[..], self.state) {
            ("GET", ["version"], _) => {
                return Ok(Some(json!({"firecracker_version": self.build.version()})));
            }
            ("PUT", ["actions"], None) => self.start(parse(body)?),
            ("PUT", ["snapshot", "load"], None) => {
                let load = parse(body)?;
                ensure!(!self.is_configured, "a load cannot follow configuration");
                self.load(load).inspect_err(|_| self.is_spoilt = true)
            }
            ("PUT", _, None) => self.configure(&route, body),
            ("PATCH", ["vm"], Some(_)) => {
                self.state = Some(parse::<Vm>(body)?.state);
                Ok(())
            }
            ("PATCH", ["drives", id], Some(_)) => self.replace_drive(id, parse(body)?),
            ("PUT", ["snapshot", "create"], Some(State::Paused)) => self.save(parse(body)?),
            (.., state) => bail!("there is no {method} {path} in the state {state:?}"),
        }?;
        Ok(None)
    }

    fn configure(&mut self, route: &[&str], body: &[u8]) -> Result<()> {
        self.is_configured = true;
        match route {
            ["machine-config"] => {
                let size: MachineConfig = parse(body)?;
                ensure!((1..=32).contains(&size.vcpu_count), "a VM has from 1 to 32 vCPUs");
                self.devices.size = Some(size);
            }
            ["boot-source"] => {
                let source: BootSource = parse(body)?;
                ensure!(source.boot_args.unwrap_or_default().len() < 2048, "too many arguments");
                for path in source.initrd_path.iter().chain([&source.kernel_image_path]) {
                    open(path, true)?;
                }
                self.has_kernel = true;
            }
            ["vsock"] => self.add_vsock(parse(body)?)?,
            ["network-interfaces", id] => {
                let interface: NetworkInterface = parse(body)?;
                ensure!(interface.iface_id == *id, "the path and the body name different links");
                self.add_interface(interface)?;
            }
            ["drives", id] => {
                let drive: Drive = parse(body)?;
                ensure!(drive.drive_id == *id, "the path and the body name different drives");
                ensure!(id.chars().all(|it| it.is_alphanumeric() || it == '_'), "a bad drive id");
                self.add_drive(drive)?;
            }
            _ => bail!("there is no PUT {route:?} before a VM starts"),
        }
        Ok(())
    }

    fn add_vsock(&mut self, vsock: Vsock) -> Result<()> {
        ensure!(vsock.guest_cid >= 3, "that CID is reserved");
        guest::listen(UnixListener::bind(&vsock.uds_path)?, self.own.upgrade().unwrap());
        self.devices.vsock = Some(vsock);
        Ok(())
    }

    fn add_interface(&mut self, interface: NetworkInterface) -> Result<()> {
        let tap = open("/dev/net/tun", false)?;
        // SAFETY: the request reads and writes an `ifreq`, which is this long.
        let attached = unsafe { libc::ioctl(tap.as_raw_fd(), libc::TUNSETIFF, &mut [0u8; 40]) };
        ensure!(attached == 0, "there is no TAP: {}", std::io::Error::last_os_error());
        (self.tap, self.devices.interface) = (Some(tap), Some(interface));
        Ok(())
    }

    fn add_drive(&mut self, drive: Drive) -> Result<()> {
        ensure!(drive.discard.is_none() || !self.build.is_dev, "unknown field `discard`");
        ensure!(drive.discard != Some(true) || !drive.is_read_only, "discard needs to write");
        self.disks.push(open(&drive.path_on_host, drive.is_read_only)?);
        self.devices.drives.push(drive);
        Ok(())
    }

    fn replace_drive(&mut self, id: &str, change: PartialDrive) -> Result<()> {
        ensure!(change.drive_id == id, "the path and the body name different drives");
        let mut drives = self.devices.drives.iter_mut().zip(&mut self.disks);
        let (drive, disk) = drives.find(|it| it.0.drive_id == id).context("no such drive")?;
        *disk = open(&change.path_on_host, drive.is_read_only)?;
        drive.path_on_host = change.path_on_host;
        Ok(())
    }

    fn memory_bytes(&self) -> u64 {
        self.devices.size.as_ref().map_or(128, |size| size.mem_size_mib) << 20
    }

    fn start(&mut self, Action { action_type: ActionType::InstanceStart }: Action) -> Result<()> {
        ensure!(self.has_kernel, "there is no kernel");
        self.memory = Memory::map(self.memory_bytes(), None)?;
        self.state = Some(State::Resumed);
        Ok(())
    }

    fn save(&mut self, create: Create) -> Result<()> {
        let is_known = create.sync_snapshot_files.is_none() || !self.build.is_dev;
        ensure!(is_known, "unknown field `sync_snapshot_files`");
        self.resets += 1;
        fs::write(&create.snapshot_path, serde_json::to_vec(&self.devices)?)?;
        Ok(File::create(&create.mem_file_path)?.set_len(self.memory_bytes())?)
    }

    fn load(&mut self, load: Load) -> Result<()> {
        let Devices { size, vsock, interface, drives, written } =
            parse(&fs::read(&load.snapshot_path)?).context("the snapshot is damaged")?;
        self.devices = Devices { size, written, ..Devices::default() };
        let file = open(&load.mem_backend.backend_path, true)?;
        ensure!(file.metadata()?.len() >= self.memory_bytes(), "the memory file is too short");
        self.memory = Memory::map(self.memory_bytes(), Some(&file))?;
        let written = self.devices.written.iter().rev();
        self.first_read = written.map(|at| (*at, *self.memory.byte(*at))).collect();

        // The driver knows this failure by Firecracker's words for it.
        ensure!(!(load.clock_realtime && self.build.lacks_clock_stamp), "clock_realtime requested");
        drives.into_iter().try_for_each(|drive| self.add_drive(drive))?;
        interface.into_iter().try_for_each(|interface| self.add_interface(interface))?;
        vsock.into_iter().try_for_each(|vsock| self.add_vsock(vsock))?;
        self.state = Some(if load.resume_vm { State::Resumed } else { State::Paused });
        Ok(())
    }
}

fn open(path: &str, is_read_only: bool) -> Result<File> {
    File::options().read(true).write(!is_read_only).open(path).context(format!("opening {path}"))
}
