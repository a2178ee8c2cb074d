//! Commands: starting them, following them to their end, and keeping them until the host has
//! stored the result.

mod cgroup;
mod command;
mod crowd;
mod input;
mod launch;
mod overflow;
mod plan;
mod spool;
mod stdio;

use std::collections::BTreeMap;
use std::fs::File;
use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use glac_protocol::message::{Exit, Fault, FaultKind, Program, Spawn};
use parking_lot::Mutex;
use rustix::process::{Signal, WaitStatus};
use tokio::sync::oneshot;

use self::cgroup::Cgroups;
pub use self::cgroup::{commands_cgroup, processes_of_commands};
use self::command::{Command, Process};
use self::launch::{Launch, Step};
pub use self::plan::DEFAULT_PATH;
use self::plan::{Defaults, Plan};
use self::spool::{Budget, Spool};
use self::stdio::{Output, Stdio};
use crate::accounts::Accounts;
use crate::fault::{Context, describe, fault, invalid};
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

/// What the task that follows a command owns.
struct Run {
    id: String,
    command: Arc<Command>,
    launch: Launch,
    status: oneshot::Receiver<WaitStatus>,
    outputs: [Option<Output>; 2],
    started: Instant,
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
        if table.known.is_empty() && std::mem::take(&mut table.crowded) {
            crowd::tidy_up();
        }
        Ok(())
    }

    /// Forgets those that nobody will ask after again. `is_one` is given the id of each, and
    /// whether it is a login.
    pub fn hang_up(&self, is_one: impl Fn(&str, bool) -> bool) {
        let known = &mut self.table.lock().known;
        known.extract_if(.., |id, it| is_one(id, it.is_login)).for_each(|(_, it)| it.hang_up());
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
        let input = input::Input::new(input, call.tty.is_some());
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

    async fn follow(self: Arc<Self>, run: Run, verdict: oneshot::Sender<Result<(), Fault>>) {
        let Run { id, command, launch, status, outputs, started } = run;
        let life = async {
            let outcome = self.judge(&id, &command, launch).await;
            let _ = verdict.send(outcome);
            status.await.ok()
        };
        let mut timed_out = false;
        let limit = async {
            if let Some(deadline) = command.deadline {
                tokio::time::sleep_until(deadline.into()).await;
                timed_out = true;
                command.signal(Signal::KILL);
            }
        };
        let pump = async |output: &Option<Output>| {
            if let Some(output) = output {
                output.pump(&command, &self.host).await;
            }
        };
        let meanwhile = async {
            tokio::join!(biased; pump(&outputs[0]), pump(&outputs[1]), limit);
            pending().await
        };
        let status = tokio::select! {
            biased;
            status = life => status,
            never = meanwhile => never,
        };
        let duration_ms = started.elapsed().as_millis() as u64;
        let process = command.take_process();
        command.input.abort();

        // What background children write from here on is not the command's output.
        let owed = outputs.each_ref().map(|output| output.as_ref().map_or(0, Output::backlog));
        for (output, owed) in outputs.iter().zip(owed) {
            if let Some(output) = output {
                output.drain(owed, &command, &self.host).await;
            }
        }
        let signal = status.and_then(WaitStatus::terminating_signal);
        let code = status.and_then(WaitStatus::exit_status).unwrap_or(128 + signal.unwrap_or(0));
        // It may have ended by itself just as its time ran out.
        let timed_out = timed_out && signal.is_some();
        {
            let mut table = self.table.lock();
            table.live -= 1;
            if !table.abandoned {
                command.end(Ok(Exit { code, signal, timed_out, duration_ms }));
            }
        }
        drop(command);

        // The host's answer goes out before the clearing up.
        tokio::task::yield_now().await;
        if let Some(Process { cgroup, .. }) = process {
            self.cgroups.give_back(cgroup);
        }
        for output in outputs.into_iter().flatten() {
            tokio::spawn(output.discard());
        }
    }

    /// Waits until the program runs, and deals with its failing to.
    async fn judge(&self, id: &str, command: &Command, launch: Launch) -> Result<(), Fault> {
        let Some((plan, step, error)) = launch.failure().await else { return Ok(()) };
        let cause = describe(&error);
        let refusal = match step {
            Step::Exec => {
                let missing = error.kind() == std::io::ErrorKind::NotFound && plan.searched;
                let cause = if missing { "command not found" } else { &cause };
                command.complain(&format!("glac: {}: {cause}\n", plan.args[0].to_string_lossy()));
                return Ok(());
            }
            Step::Workdir | Step::Cwd => {
                let folder = if step == Step::Cwd { plan.cwd } else { plan.workdir };
                let folder = folder.unwrap_or_default().to_string_lossy().into_owned();
                fault(FaultKind::BadCwd, format_args!("cannot enter the folder {folder}: {cause}"))
            }
            Step::Setup => {
                fault(FaultKind::Other, format_args!("cannot set up the process: {cause}"))
            }
        };
        self.table.lock().known.remove(id);
        command.end(Err(refusal.clone()));
        Err(refusal)
    }
}
