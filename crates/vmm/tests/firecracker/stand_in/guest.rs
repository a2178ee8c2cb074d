//! The stand-in's guest. On the agent's port it takes an [`Order`] a line, and answers in JSON.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use glac_protocol::VSOCK_PORT;
use parking_lot::{Mutex, MutexGuard};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::machine::Machine;
use super::requests::State;

/// As a booting guest does, it turns away the first few connections.
const TURNED_AWAY: usize = 2;

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Lists the API requests so far.
    Requests,
    Pid,
    Write(u64, u8),
    Read(u64),
    FirstRead(u64),
    /// Gives each disk's content.
    Disks,
    /// Gives the content of what it has for a TAP.
    Tap,
    WriteDisk(usize, String),
    Print(String),
    Exit,
    /// Gives the error number, or zero.
    Try(Deed),
}

/// Something that the VMM's process does on the host.
#[derive(Debug, Serialize, Deserialize)]
pub enum Deed {
    Fork,
    Socket(u16),
    SocketPair(u16),
    OpenToWrite(String),
    Create(String),
}

pub fn listen(listener: UnixListener, machine: Arc<Mutex<Machine>>) {
    thread::spawn(move || {
        for stream in listener.incoming().skip(TURNED_AWAY) {
            let machine = machine.clone();
            thread::spawn(move || converse(&stream?, &machine));
        }
    });
}

fn converse(mut stream: &UnixStream, machine: &Mutex<Machine>) -> io::Result<()> {
    let mut lines = BufReader::new(stream).lines();
    if lines.next().transpose()? != Some(format!("CONNECT {VSOCK_PORT}")) {
        return Ok(());
    }
    let resets = running(machine).resets;
    // In one write, as when an agent speaks at once.
    stream.write_all(b"OK 1073741824\nhello\n")?;
    for line in lines {
        let mut machine = running(machine);
        // A snapshot leaves the host's end open, and dead.
        if machine.resets == resets {
            writeln!(stream, "{}", obey(serde_json::from_str(&line?)?, &mut machine))?;
        }
    }
    Ok(())
}

fn running(machine: &Mutex<Machine>) -> MutexGuard<'_, Machine> {
    loop {
        if let Some(machine) = Some(machine.lock()).filter(|it| it.state == Some(State::Resumed)) {
            return machine;
        }
        thread::sleep(Duration::from_millis(2));
    }
}

fn obey(order: Order, machine: &mut Machine) -> Value {
    match order {
        Order::Requests => json!(machine.requests),
        Order::Pid => json!(std::process::id()),
        Order::Write(at, byte) => {
            machine.devices.written.insert(at);
            *machine.memory.byte(at) = byte;
            Value::Null
        }
        Order::Read(at) => json!(machine.memory.byte(at)),
        Order::FirstRead(at) => json!(machine.first_read.get(&at)),
        Order::Disks => machine.disks.iter().map(content).collect(),
        Order::Tap => json!(machine.tap.as_ref().map(content)),
        Order::WriteDisk(position, text) => {
            json!(machine.disks[position].write_all_at(text.as_bytes(), 0).is_ok())
        }
        Order::Print(line) => json!(write!(io::stdout(), "{line}\r\n").is_ok()),
        Order::Exit => std::process::exit(0),
        Order::Try(deed) => json!(attempt(deed).err().map_or(Some(0), |it| it.raw_os_error())),
    }
}

fn content(disk: &File) -> String {
    let mut bytes = vec![0; disk.metadata().unwrap().len() as usize];
    disk.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn attempt(deed: Deed) -> io::Result<()> {
    let (family, kind) = (AddressFamily::from_raw, SocketType::STREAM);
    match deed {
        // SAFETY: a child would do nothing but exit.
        Deed::Fork => match unsafe { libc::fork() } {
            -1 => return Err(io::Error::last_os_error()),
            // SAFETY: it runs no handlers.
            0 => unsafe { libc::_exit(0) },
            _ => {}
        },
        Deed::Socket(number) => drop(rustix::net::socket(family(number), kind, None)?),
        Deed::SocketPair(number) => {
            drop(rustix::net::socketpair(family(number), kind, SocketFlags::empty(), None)?);
        }
        Deed::OpenToWrite(path) => drop(File::options().write(true).open(path)?),
        Deed::Create(path) => fs::write(path, "")?,
    }
    Ok(())
}
