//! Turning on the machine's IP forwarding, and leaving it as it was found.
//!
//! All the servers of a machine share it. The first to come notes the settings in a file that a
//! reboot clears, a path and a value on each line, and the last to go puts them back.

use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use fs_err::File;

use crate::namespace::CURRENT;
use crate::record::if_present;
use crate::uplink::is_uplink;

const NOTES: &str = "/run/glac";
pub const IPV4: &str = "/proc/sys/net/ipv4/conf";
const IPV6: &str = "/proc/sys/net/ipv6/conf";

/// Their makers turn forwarding on as they start, and would not notice it being turned off.
const OTHERS_WHO_FORWARD: [&str; 6] =
    ["docker0", "podman0", "cni0", "virbr0", "lxdbr0", "incusbr0"];

/// Held by one server at a time, while it makes or removes its uplink.
#[derive(Debug)]
pub struct Forwarding {
    note: PathBuf,
    _lock: File,
}

impl Forwarding {
    pub fn lock() -> io::Result<Self> {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(NOTES)?;
        let lock = File::open(NOTES)?;
        lock.file().lock()?;
        let note = Path::new(NOTES).join(format!("net-{}", fs_err::metadata(CURRENT)?.ino()));
        Ok(Self { note, _lock: lock })
    }

    /// To be called before an uplink is made.
    pub fn note(&self) -> io::Result<()> {
        if devices(IPV4)?.iter().any(|name| is_uplink(name)) {
            return Ok(());
        }
        let mut note = String::new();
        // The kernel changes the first two along with `all`, and the third is changed below.
        for (family, settings) in
            [(IPV4, ["forwarding", "accept_redirects"]), (IPV6, ["forwarding", "accept_ra"])]
        {
            for device in devices(family)?.iter().filter(|_| !is_on(family)) {
                for path in settings.map(|setting| format!("{family}/{device}/{setting}")) {
                    note.extend(read(&path).map(|value| format!("{path} {value}\n")));
                }
            }
        }
        fs_err::write(&self.note, note)
    }

    pub fn turn_on(&self) -> io::Result<()> {
        if !is_on(IPV4) {
            fs_err::write(format!("{IPV4}/all/forwarding"), "1")?;
        }
        if !is_on(IPV6) {
            // At 1, a router ignores advertisements, and the machine would lose its own route.
            for path in devices(IPV6)?.iter().map(|device| format!("{IPV6}/{device}/accept_ra")) {
                if read(&path).as_deref() == Some("1") {
                    if_present(fs_err::write(path, "2"))?;
                }
            }
            if_present(fs_err::write(format!("{IPV6}/all/forwarding"), "1"))?;
        }
        Ok(())
    }

    /// The devices that did not forward until Glac came: for IPv4, and for IPv6.
    pub fn once_closed(&self) -> io::Result<[Vec<String>; 2]> {
        let note = if_present(fs_err::read_to_string(&self.note))?.unwrap_or_default();
        Ok([IPV4, IPV6].map(|family| {
            let device = |line: &str| {
                let name = line.strip_prefix(family)?.strip_suffix("/forwarding 0")?;
                Some(name.strip_prefix('/')?.to_owned())
            };
            note.lines().filter_map(device).collect()
        }))
    }

    /// To be called after an uplink has been removed.
    pub fn restore(&self) -> io::Result<()> {
        let devices = devices(IPV4)?;
        if devices.iter().any(|name| is_uplink(name)) {
            return Ok(());
        }
        let Some(note) = if_present(fs_err::read_to_string(&self.note))? else { return Ok(()) };
        if !devices.iter().any(|name| OTHERS_WHO_FORWARD.contains(&name.as_str())) {
            for (path, value) in note.lines().filter_map(|line| line.split_once(' ')) {
                if_present(fs_err::write(path, value))?;
            }
        }
        fs_err::remove_file(&self.note)
    }
}

fn is_on(family: &str) -> bool {
    read(&format!("{family}/all/forwarding")).as_deref() == Some("1")
}

/// `None` if its device has just gone.
fn read(path: &str) -> Option<String> {
    Some(fs_err::read_to_string(path).ok()?.trim().into())
}

/// `all` comes first, since setting it overwrites the rest.
pub fn devices(family: &str) -> io::Result<Vec<String>> {
    let entries = if_present(fs_err::read_dir(family))?.into_iter().flatten();
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort_by_key(|name| name != "all");
    Ok(names)
}
