//! The commands of one instance.
//!
//! The host, not the guest, keeps their records and output. That costs the guest no memory, lets
//! output be read without waking it, and keeps a crashed guest's last words.

mod command;
mod inheritance;
mod input;
mod log;
mod login;
mod output;
mod pump;
mod unlisted;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use glac_image::ImageConfig;
use glac_protocol::message::{MAX_LIVE_COMMANDS, Program, Spawn, WindowSize};
use glac_types::{CommandLine, CommandRequest, Error, ErrorCode, ExecId, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use self::command::Command;
use self::command::{End, Record};
pub(crate) use self::inheritance::Inheritance;
pub use self::login::{Login, LoginOutput, LoginProgram, LoginSpec};
pub(crate) use self::unlisted::run_unlisted;
use crate::error::internal;
use crate::layout::ids_in;
use crate::session::Agent;

const KEPT_ENDED: usize = 256;
const KEPT_ENDED_BYTES: u64 = 256 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CommandSpec {
    pub id: ExecId,
    /// Its `env` is all but the image's.
    pub request: CommandRequest,
    /// Kept with it, to tell a retry from another request that has its id.
    pub request_hash: Option<String>,
    pub is_service: bool,
}

#[derive(Debug)]
pub(crate) struct Commands {
    dir: PathBuf,
    table: Mutex<Table>,
}

#[derive(Debug, Default)]
struct Table {
    last_number: u64,
    live: HashMap<ExecId, Arc<Command>>,
    /// In the order that they ended.
    ended: VecDeque<Arc<Command>>,
}

impl Commands {
    /// Reads what an earlier server left in `dir`, which need not exist.
    pub fn load(dir: PathBuf) -> Self {
        Self { table: Mutex::new(Table::load(&dir)), dir }
    }

    /// Has none until it is reloaded, whatever `dir` holds.
    pub fn empty(dir: PathBuf) -> Self {
        Self { table: Mutex::default(), dir }
    }

    /// Reads the folder again, once it has been filled with an inheritance.
    pub fn reload(&self) {
        *self.table.lock() = Table::load(&self.dir);
    }

    pub fn get(&self, id: &ExecId) -> Option<Arc<Command>> {
        self.table.lock().get(id)
    }

    pub fn all(&self) -> Vec<Arc<Command>> {
        let table = self.table.lock();
        let mut all: Vec<_> = table.live.values().chain(&table.ended).cloned().collect();
        all.sort_by_key(|command| command.number());
        all
    }

    /// The latest run of the service.
    pub fn service(&self) -> Option<Arc<Command>> {
        self.all().into_iter().rfind(|command| command.record.is_service)
    }

    pub async fn start(
        self: &Arc<Self>,
        agent: Agent,
        image: &ImageConfig,
        spec: CommandSpec,
    ) -> Result<Arc<Command>, Error> {
        agent.check_room()?;
        let input = spec.request.stdin_bytes()?;
        let command = {
            let mut table = self.table.lock();
            match table.get(&spec.id) {
                Some(command) => command,
                None => {
                    let command = table.add(&self.dir, &spec, &input)?;
                    let spawn = to_spawn(command.id(), image, spec.request, !input.is_empty());
                    let spawned = agent.client.send(spawn, Bytes::new());
                    pump::start(self.clone(), command.clone(), &agent, Some(spawned));
                    command
                }
            }
        };
        tokio::select! {
            started = command.clone().started() => started,
            full = agent.stalled() => Err(full.meanwhile(format_args!("{} starts", command.id()))),
        }
    }

    /// Picks up the commands that are still running in a guest that has been adopted, woken or copied.
    pub fn attach(self: &Arc<Self>, agent: &Agent) {
        for command in self.live() {
            pump::start(self.clone(), command, agent, None);
        }
    }

    /// The guest is being stopped. Whatever ends a command from now on, it counts as lost.
    pub fn doom_all(&self) {
        self.live().iter().for_each(|command| command.doom());
    }

    /// Gives the last words of stopped commands a moment to arrive.
    pub async fn drained(&self) {
        let live = self.live();
        let ended = join_all(live.iter().map(|command| command.exited()));
        let _ = tokio::time::timeout(Duration::from_secs(2), ended).await;
    }

    /// The guest has stopped.
    pub fn lose_all(&self) {
        for command in self.live() {
            self.finish(&command, End::Lost);
        }
    }

    /// Their folder is about to be removed. Whoever is reading one may still finish.
    pub fn spare_readers(&self) {
        let table = self.table.lock();
        let in_use = table.ended.iter().filter(|command| Arc::strong_count(command) > 1);
        in_use.for_each(|command| command.log.lock().pin());
    }

    fn live(&self) -> Vec<Arc<Command>> {
        self.table.lock().live.values().cloned().collect()
    }

    /// Says whether the end has been stored.
    fn finish(&self, command: &Command, end: End) -> bool {
        let mut table = self.table.lock();
        let Some(command) = table.live.remove(command.id()) else { return false };
        let stored = command.finish(end).is_ok();
        table.retire(command);
        stored
    }

    /// The guest refused to start it, so it never was.
    fn withdraw(&self, command: &Command, error: Error) {
        self.table.lock().live.remove(command.id());
        command.refuse(error);
    }
}

impl Table {
    fn load(dir: &Path) -> Self {
        let ids = ids_in(dir).unwrap_or_default().into_iter();
        let mut commands: Vec<_> = ids.filter_map(|id| Command::load(dir, id)).collect();
        commands.sort_by_key(Command::number);

        let mut table = Self::default();
        for command in commands.into_iter().map(Arc::new) {
            table.last_number = command.number();
            if command.is_running() {
                table.live.insert(command.id().clone(), command);
            } else {
                table.retire(command);
            }
        }
        table
    }

    fn get(&self, id: &ExecId) -> Option<Arc<Command>> {
        self.live.get(id).or_else(|| self.ended.iter().find(|it| it.id() == id)).cloned()
    }

    fn add(
        &mut self,
        dir: &Path,
        CommandSpec { id, request, request_hash, is_service }: &CommandSpec,
        input: &[u8],
    ) -> Result<Arc<Command>, Error> {
        if self.live.len() >= MAX_LIVE_COMMANDS {
            let message = format!(
                "a sandbox runs at most {MAX_LIVE_COMMANDS} commands at once; wait for some or kill them"
            );
            return Err(Error::new(ErrorCode::RateLimited, message));
        }
        self.last_number += 1;
        let record = Record {
            number: self.last_number,
            command: request.command.clone(),
            tty: request.tty,
            open_stdin: request.open_stdin,
            started_at: Timestamp::now(),
            request_hash: request_hash.clone(),
            is_service: *is_service,
        };
        let command = Arc::new(Command::create(dir, id.clone(), record, input).map_err(internal)?);
        self.live.insert(id.clone(), command.clone());
        Ok(command)
    }

    fn retire(&mut self, command: Arc<Command>) {
        self.ended.push_back(command);
        let mut bytes: u64 = self.ended.iter().map(|command| command.kept_bytes()).sum();
        while (self.ended.len() > KEPT_ENDED || bytes > KEPT_ENDED_BYTES)
            && let Some(oldest) = self.ended.pop_front()
        {
            bytes -= oldest.kept_bytes();
            oldest.discard();
        }
    }
}

fn to_spawn(id: &ExecId, image: &ImageConfig, request: CommandRequest, has_input: bool) -> Spawn {
    let env: BTreeMap<_, _> = image.env.clone().into_iter().chain(request.env).collect();
    Spawn {
        id: id.to_string(),
        program: match request.command {
            Some(CommandLine::Line(line)) => Program::Line(line),
            Some(CommandLine::Argv(argv)) => Program::Argv(argv),
            None => Program::UserShell,
        },
        env,
        user: request.user,
        cwd: request.cwd,
        workdir: image.workdir.clone(),
        open_stdin: request.open_stdin || has_input,
        tty: request.tty.map(|size| WindowSize { cols: size.cols, rows: size.rows }),
        timeout_ms: request.timeout_ms,
        is_login: false,
    }
}
