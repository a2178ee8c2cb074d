//! What makes a copy of a template one particular machine: names, time and random state.

use std::fs::File;
use std::net::IpAddr;
use std::os::fd::AsRawFd;
use std::path::Path;

use glac_protocol::message::{Fault, Resume};
use glac_protocol::network::GATEWAY;
use parking_lot::Mutex;
use rustix::ioctl::opcode;

use super::clock;
use super::etc::{self, Mapped};
use crate::fault::{Context, check, invalid};

const RNDADDENTROPY: u32 = opcode::write::<[i32; 2]>(b'R', 3);
const RNDRESEEDCRNG: u32 = opcode::none(b'R', 7);

pub const MACHINE_ID: &str = "/etc/machine-id";
const HOSTS: &str = "/etc/hosts";
const RESOLV_CONF: &str = "/etc/resolv.conf";

/// As long as a sandbox's id, which is the usual hostname, so that the files keep their sizes.
const TEMPLATE_HOSTNAME: &str = "sbx-00000000000000000000";
const TEMPLATE_MACHINE_ID: &str = "00000000000000000000000000000000";

const LOCALHOST: [&str; 2] =
    ["127.0.0.1\tlocalhost\n", "::1\tlocalhost ip6-localhost ip6-loopback\n"];

/// Ends the line of `/etc/hosts` that holds the hostname, so that it can be told from users' lines.
const OWN_LINE: &str = " # set at boot\n";

pub struct Identity {
    random: File,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_adopted: bool,
    prepared: Option<Prepared>,
}

/// The files of a template, ready to be given a copy's names.
struct Prepared {
    hosts: Vec<u8>,
    files: [Option<Mapped>; 3],
}

impl Identity {
    pub fn new() -> Result<Self, Fault> {
        let random = File::open("/dev/urandom").context("cannot open /dev/urandom")?;
        Ok(Self { random, state: Mutex::default() })
    }

    /// Writes the files with stand-in names, flushes the disk, and keeps the files mapped.
    pub fn prepare(&self) {
        let hosts = etc::read(HOSTS);
        // Under systemd, a program may read it at any moment.
        let id = machine_id();
        let contents =
            contents(TEMPLATE_HOSTNAME, id.as_deref().unwrap_or(TEMPLATE_MACHINE_ID), &hosts);
        contents.iter().for_each(|(path, content)| write(path, content));
        let mut state = self.state.lock();
        if !state.is_adopted {
            // The image's own names the servers of the machine that built it.
            write(RESOLV_CONF, &resolv_conf(&[]));
        }
        rustix::fs::sync();
        let files = contents.map(|(path, _)| Mapped::open(Path::new(path)).ok());
        *state = State { is_adopted: false, prepared: Some(Prepared { hosts, files }) };
    }

    pub fn adopt(&self, hostname: &str, machine_id: &str, dns: &[String]) -> Result<(), Fault> {
        validate(hostname, machine_id, dns)?;
        rustix::system::sethostname(hostname.as_bytes()).context("cannot set the hostname")?;

        let mut state = self.state.lock();
        let adopted = std::mem::replace(&mut state.is_adopted, true);
        let mut prepared = state.prepared.as_mut().filter(|_| !adopted);
        let hosts = match &mut prepared {
            Some(prepared) => std::mem::take(&mut prepared.hosts),
            None => etc::read(HOSTS),
        };
        for (index, (path, content)) in contents(hostname, machine_id, &hosts).iter().enumerate() {
            let mapped = prepared.as_mut().and_then(|prepared| prepared.files[index].as_mut());
            if !mapped.is_some_and(|mapped| mapped.overwrite(content)) {
                write(path, content);
            }
        }
        // With no servers given, the file is the user's to keep.
        if !dns.is_empty() || (prepared.is_none() && !Path::new(RESOLV_CONF).exists()) {
            write(RESOLV_CONF, &resolv_conf(dns));
        }
        Ok(())
    }

    /// Lets go of the mapped files once they have served. It is kept out of [`Self::adopt`], which
    /// a new sandbox's first command waits for.
    pub fn release(&self) {
        let mut state = self.state.lock();
        if state.is_adopted {
            state.prepared = None;
        }
    }

    pub fn resume(&self, resume: &Resume) -> Result<(), Fault> {
        clock::set(resume.unix_nanos)?;

        #[repr(C)]
        struct Entropy {
            bits: i32,
            len: i32,
            bytes: [u8; 32],
        }
        let entropy = Entropy { bits: 256, len: 32, bytes: resume.entropy };
        let fd = self.random.as_raw_fd();
        // SAFETY: this ioctl reads a `rand_pool_info` and the `len` bytes that follow it.
        check(unsafe { libc::ioctl(fd, RNDADDENTROPY as _, &entropy) })
            // SAFETY: this one takes no argument. Without it the entropy would go unused for up to
            // a minute, during which all copies would give the same numbers.
            .and_then(|_| check(unsafe { libc::ioctl(fd, RNDRESEEDCRNG as _, 0) }))
            .map(drop)
            .context("cannot reseed the kernel's random numbers")
    }
}

/// The one on the disk, if that is one.
pub fn machine_id() -> Option<String> {
    let text = String::from_utf8(etc::read(MACHINE_ID)).ok()?;
    Some(text.trim_end().to_owned()).filter(|id| is_machine_id(id))
}

fn is_machine_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A sandbox whose disk is full must still start, or nobody could make room on it.
pub fn write(path: &str, content: &[u8]) {
    if let Err(fault) =
        etc::write(Path::new(path), content).context(format_args!("cannot write {path}"))
    {
        crate::log(&fault);
    }
}

fn validate(hostname: &str, machine_id: &str, dns: &[String]) -> Result<(), Fault> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    if !(1..=64).contains(&hostname.len()) || !hostname.bytes().all(allowed) {
        let rule = "1 to 64 letters, digits, hyphens and dots";
        return Err(invalid(format_args!("the hostname {hostname:?} is not {rule}")));
    }
    if !is_machine_id(machine_id) {
        return Err(invalid(format_args!(
            "the machine id {machine_id:?} is not 32 hexadecimal digits"
        )));
    }
    match dns.iter().find(|server| server.parse::<IpAddr>().is_err()) {
        Some(server) => {
            Err(invalid(format_args!("the dns server {server:?} is not an IP address")))
        }
        None => Ok(()),
    }
}

fn contents(hostname: &str, machine_id: &str, hosts: &[u8]) -> [(&'static str, Vec<u8>); 3] {
    [
        ("/etc/hostname", [hostname, "\n"].concat().into()),
        (MACHINE_ID, [machine_id, "\n"].concat().into()),
        (HOSTS, hosts_for(hostname, hosts)),
    ]
}

fn resolv_conf(servers: &[String]) -> Vec<u8> {
    let servers = if servers.is_empty() { &[GATEWAY.to_string()] } else { servers };
    servers.iter().flat_map(|server| format!("nameserver {server}\n").into_bytes()).collect()
}

/// The agent's lines, then every other line of `old`.
fn hosts_for(hostname: &str, old: &[u8]) -> Vec<u8> {
    let mut hosts =
        [LOCALHOST[0], LOCALHOST[1], "127.0.1.1\t", hostname, OWN_LINE].concat().into_bytes();
    for line in old.split_inclusive(|&byte| byte == b'\n') {
        if !line.ends_with(OWN_LINE.as_bytes())
            && !LOCALHOST.iter().any(|own| own.as_bytes() == line)
        {
            hosts.extend_from_slice(line);
        }
    }
    if !hosts.ends_with(b"\n") {
        hosts.push(b'\n');
    }
    hosts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_hostname_replaces_the_old_and_keeps_added_lines() {
        let edited = [&hosts_for("old", b"")[..], b"10.0.0.5 db"].concat();
        let hosts = hosts_for("new", &edited);
        assert_eq!(hosts, [&hosts_for("new", b"")[..], b"10.0.0.5 db\n"].concat());
        assert_eq!(hosts_for("new", &hosts), hosts);
    }

    #[test]
    fn names_that_would_corrupt_a_file_are_refused() {
        let id = TEMPLATE_MACHINE_ID;
        assert_eq!(validate("web-1.test", id, &["::1".into()]), Ok(()));
        assert!(validate("a\nb", id, &[]).unwrap_err().message.contains("hostname"));
        assert!(validate("a", "12", &[]).unwrap_err().message.contains("machine id"));
        assert!(validate("a", id, &["dns.test".into()]).unwrap_err().message.contains("dns.test"));
    }
}
