//! One machine of a cluster, and all that can befall it.

use std::fs;
use std::net::Ipv4Addr;
use std::ops::Deref;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};

use super::lan::{Lan, Peer, USERS};
use crate::machine::Machine;
use crate::{Process, Server, eventually, output_of};

/// As a [`Server`], it is the entry point on that machine. Dropping it leaves nothing behind.
#[derive(Debug)]
pub struct Node {
    pub name: String,
    pub ip: Ipv4Addr,
    pub(super) server: Server,
    /// What `glac serve` is started with.
    pub(super) args: Vec<String>,
    lan: Arc<Lan>,
    machine: Mutex<Option<Machine>>,
}

impl Node {
    pub(super) fn unstarted(lan: &Arc<Lan>, name: &str, ip: Ipv4Addr) -> Self {
        let server = lan.0.run(|| Server::elsewhere(name, ip));
        // Nothing answers there, and the default is an address outside.
        server.set_variable("GLAC_RESOLVER", &USERS.to_string());
        let (args, machine) = Default::default();
        Self { name: name.into(), ip, server, args, lan: lan.clone(), machine }
    }

    /// Gives its later starts this option, in place of any value that it had.
    pub fn set_option(&mut self, flag: &str, value: &str) {
        match self.args.iter().position(|arg| arg == flag) {
            Some(at) => self.args[at + 1] = value.into(),
            None => self.args.extend([flag.into(), value.into()]),
        }
    }

    /// Runs `glac serve`, and waits until it listens.
    pub fn start(&self) {
        self.run(|| self.server.start(&Vec::from_iter(self.args.iter().map(String::as_str))));
    }

    /// The sockets and processes that `work` makes are on its machine, which boots if it is off.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let mut machine = self.machine.lock().unwrap_or_else(PoisonError::into_inner);
        machine.get_or_insert_with(|| self.boot()).run(work)
    }

    /// Runs a script there, which must succeed, and gives its output.
    pub fn sh(&self, script: &str) -> String {
        self.run(|| output_of(Command::new("sh").args(["-ec", script])))
    }

    /// The same for `glac host` and then these arguments.
    pub fn glac_host(&self, args: &[&str]) -> String {
        self.run(|| output_of(self.server.glac(&["host"]).args(args)))
    }

    /// A power cut: every process ends at once, and nobody is told.
    pub fn kill(&self) {
        self.lan.unplug(self.ip);
        self.power_off();
    }

    /// Gives a machine that is off an empty disk.
    pub fn wipe(&self) {
        assert!(self.machine.lock().unwrap().is_none(), "{} is running", self.name);
        self.server.remove_cgroups();
        fs::remove_dir_all(&self.data_dir).unwrap();
        fs::create_dir(&self.data_dir).unwrap();
    }

    /// Kills only its `glac serve`.
    pub fn kill_server(&self) {
        self.server.end_with(libc::SIGKILL);
    }

    /// Stops only its `glac serve`.
    pub fn freeze(&self) {
        let server = Process { pid: self.pid() };
        server.signal(libc::SIGSTOP);
        eventually("a frozen server stops", || server.is_stopped());
    }

    pub fn thaw(&self) {
        Process { pid: self.pid() }.signal(libc::SIGCONT);
    }

    /// Drops all that passes between it and these, and nothing else. This outlasts a power cut.
    pub fn cut_off(&self, peers: &[Peer]) {
        self.lan.partition(self.ip, peers);
    }

    pub fn reconnect(&self) {
        self.cut_off(&[]);
    }

    /// The VMM that it has for this sandbox.
    pub fn vmm_of(&self, sandbox: &str) -> Option<Process> {
        let folder = format!("/instances/{sandbox}/");
        self.vmms().into_iter().find(|vmm| vmm.read("cmdline").contains(&folder))
    }

    fn boot(&self) -> Machine {
        let machine = Machine::boot(&self.server.power_lock());
        let script = self.lan.plug(&machine, self.ip);
        machine.run(|| output_of(Command::new("sh").args(["-ec", &script])));
        machine
    }

    fn power_off(&self) {
        if let Some(machine) = self.machine.lock().unwrap_or_else(PoisonError::into_inner).take() {
            machine.power_off(|| self.server.reap());
        }
    }
}

impl Deref for Node {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.power_off();
    }
}
