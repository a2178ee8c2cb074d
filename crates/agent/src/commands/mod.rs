//! Commands: starting them, and keeping them until the host has stored the result.

mod cgroup;
mod command;
mod crowd;
mod input;
mod launch;
mod overflow;
mod plan;
mod run;
mod spool;
mod stdio;

use std::collections::BTreeMap;
use std::fs::File;
use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use glac_protocol::message::{Fault, FaultKind, Program, Spawn};
use parking_lot::Mutex;
use rustix::process::Signal;
use tokio::sync::oneshot;

use self::cgroup::Cgroups;
pub use self::cgroup::{commands_cgroup, processes_of_commands};
use self::command::{Command, Process};
use self::input::Input;
use self::launch::Launch;
pub use self::plan::DEFAULT_PATH;
use self::plan::{Defaults, Plan};
use self::run::Run;
use self::spool::{Budget, Spool};
use self::stdio::Stdio;
use crate::accounts::Accounts;
use crate::fault::{Context, fault, invalid};
use crate::machine::settings::Limits;
use crate::port::Presence;
use crate::reaper::Reaper;

/// Two on end are within the patience of a host.
const OWN_TIMEOUT_MS: u64 = 55_000;

pub struct Commands {
    table: Mutex<Table>,
    cgroups: Cgroups,
    budget: Budget,
    null: File,
    reaper: Arc<Reaper>,
    host: Presence,
}

#[derive(Default)]
struct Table {
    known: BTreeMap<String, Arc<Command>>,
    live: usize,
    /// There has been a crowd since the table was last empty.
    crowded: bool,
    defaults: Defaults,
    stopping: bool,
    abandoned: bool,
}

impl Commands {
    pub fn new(reaper: Arc<Reaper>, host: Presence) -> Result<Self, Fault> {
        Ok(Self {
            table: Mutex::default(),
            cgroups: Cgroups::new().context("cannot make the cgroup for commands")?,
            budget: Budget::default(),
            null: File::open("/dev/null").context("cannot open /dev/null")?,
            reaper,
            host,
        })
    }

    pub fn configure(&self, hostname: String, limits: Limits) {
        self.table.lock().defaults = Defaults { hostname, limits };
    }

    pub fn get(&self, id: &str) -> Result<Arc<Command>, Fault> {
        let command = self.table.lock().known.get(id).cloned();
        command.ok_or_else(|| fault(FaultKind::NotFound, format_args!("there is no command {id}")))
    }

    /// The command is known from the first poll on, so a request sent right behind finds it.
    pub async fn spawn(self: &Arc<Self>, call: Spawn) -> Result<Option<u32>, Fault> {
        // Its caller learns that it went with the machine.
        if self.table.lock().stopping {
            return pending().await;
        }
        let id = call.id.clone();
        let Some(run) = self.start(call)? else { return Ok(Some(self.get(&id)?.pid)) };
        let ((verdict, launched), pid) = (oneshot::channel(), run.command.pid);
        tokio::spawn(self.clone().follow(run, verdict));
        launched.await.unwrap_or(Ok(())).map(|()| Some(pid))
    }

    /// Runs a program for the agent itself, one at a time, and gives its exit code.
    pub async fn run_own(self: &Arc<Self>, argv: &[&str]) -> Result<i32, Fault> {
        let (id, program) = ("own", Program::Argv(argv.iter().map(|&arg| arg.into()).collect()));
        let timeout_ms = Some(OWN_TIMEOUT_MS);
        self.spawn(Spawn { id: id.into(), program, timeout_ms, ..Spawn::default() }).await?;
        let (command, mut from) = (self.get(id)?, 0);
        loop {
            let (progress, output) = command.watch(from).await?;
            from += output.len() as u64;
            if let Some(exit) = progress.exit {
                return self.forget(id).map(|()| exit.code);
            }
        }
    }

    pub fn forget(&self, id: &str) -> Result<(), Fault> {
        let mut table = self.table.lock();
        if table.known.get(id).is_some_and(|command| !command.has_ended()) {
            return Err(invalid(format_args!("the command {id} has not ended")));
        }
        table.known.remove(id);
        table.tidy_after_crowd();
        Ok(())
    }

    /// Forgets those that nobody will ask after again. `is_one` is given the id of each, and
    /// whether it is a login.
    pub fn hang_up(&self, is_one: impl Fn(&str, bool) -> bool) {
        let mut table = self.table.lock();
        for (_, command) in table.known.extract_if(.., |id, it| is_one(id, it.is_login)) {
            command.hang_up();
        }
        table.tidy_after_crowd();
    }

    /// Starts no more commands, and hangs up terminals, whose shells ignore gentler signals.
    pub fn stop(&self) {
        let mut table = self.table.lock();
        table.stopping = true;
        table.known.values().filter(|c| c.has_terminal()).for_each(|c| c.signal(Signal::HUP));
    }

    /// When those that are running will be killed for taking too long.
    pub fn deadlines(&self) -> Vec<Instant> {
        let table = self.table.lock();
        table.known.values().filter(|it| !it.has_ended()).filter_map(|it| it.deadline).collect()
    }

    /// From now on no command is seen to end.
    pub fn abandon(&self) {
        self.table.lock().abandoned = true;
    }

    /// `None` if its id is known already.
    fn start(&self, call: Spawn) -> Result<Option<Run>, Fault> {
        let mut table = self.table.lock();
        if table.known.contains_key(&call.id) {
            return Ok(None);
        }
        let crowded = crowd::admit(table.live)?;
        table.crowded |= crowded;

        let user = Accounts::load().user(call.user.as_deref())?;
        let stdio = match call.tty {
            Some(size) => Stdio::terminal(size, &user).context("cannot open a terminal")?,
            None => Stdio::pipes(call.open_stdin, &self.null, &user, crowded)
                .context("cannot make the command's pipes")?,
        };
        let plan = Plan::new(&call, user, &table.defaults)?;
        let cgroup = self.cgroups.take().context("cannot make the command's cgroup")?;
        let started = Instant::now();
        let launch = match Launch::start(plan, &stdio.child, &cgroup) {
            Ok(launch) => launch,
            Err(error) => {
                self.cgroups.give_back(cgroup);
                return Err(error).context("cannot start another process");
            }
        };
        let status = self.reaper.expect(launch.pid);

        let Stdio { child: [_, _, slave], input, outputs } = stdio;
        let master = input.clone().filter(|_| call.tty.is_some());
        let process = Process { pid: launch.pid, cgroup, terminal: master.map(|m| (m, slave)) };
        let input = Input::new(input, call.tty.is_some());
        if !call.open_stdin {
            input.try_close();
        }
        let deadline =
            call.timeout_ms.and_then(|ms| started.checked_add(Duration::from_millis(ms)));
        let spool = Spool::new(self.budget.clone());
        let command = Arc::new(Command::new(process, input, spool, call.is_login, deadline));
        table.known.insert(call.id.clone(), command.clone());
        table.live += 1;
        Ok(Some(Run { id: call.id, command, launch, status, outputs, started }))
    }
}

impl Table {
    fn tidy_after_crowd(&mut self) {
        if self.known.is_empty() && std::mem::take(&mut self.crowded) {
            crowd::tidy_up();
        }
    }
}
