//! All that the control plane can ask of a host.
//!
//! Each line is a method of [`Station`], which does it, and becomes one of [`Node`], which asks for
//! it. Across a link a call is a channel: its arguments and then its `body` go one way, and its
//! [answer](answer::Answer) the other. Dropping a call, or the [`Flow`] that it has given, ends it.
//!
//! What outlasts a call, such as an open file, is *held*: it stays for as long as the flow that gave
//! its number does.

mod answer;

use std::net::Ipv4Addr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use glac_host::{
    Blueprint, BuildReport, CommandSpec, Failure, ImageSource, InstanceSpec, LoginSpec, Mount,
    Move, Origin, Recipe, RootImage, Standing, Status,
};
use glac_types::{
    Cause, DriveId, Durability, Encoding, Entry, Error, Exec, ExecId, Mode, OutputLine, Progress,
    ProjectId, Region, RunResult, Sample, SandboxId, Signal, SleepTier, SnapshotId, StopRequest,
    TtySize, UpdateFile, Uploaded, VolumeId,
};
use serde::{Deserialize, Serialize};

use self::answer::Answer;
pub use self::answer::{Body, Flow, Raw};
use crate::node::{Node, Way};
use crate::station::Station;
use crate::wire::{Channel, encode};

/// The number of something that is held.
pub type Hold = u64;

macro_rules! calls {
    ($($(#[$doc:meta])* fn $name:ident($($arg:ident: $kind:ty),*) $([$body:ident])? -> $answer:ty;)*) => {
        #[allow(non_camel_case_types, clippy::large_enum_variant)]
        #[derive(Serialize, Deserialize)]
        enum Request {
            $($name { $($arg: $kind),* }),*
        }

        impl Node {$(
            $(#[$doc])*
            pub async fn $name(&self, $($arg: $kind,)* $($body: Body)?) -> Result<$answer, Error> {
                if let Way::Here(station) = &self.way {
                    return station.$name($($arg,)* $($body)?).await;
                }
                let Channel { sender, receiver } = self.link().await?.open(&());
                sender.send(encode(&Request::$name { $($arg),* })).await?;
                $(tokio::spawn(sender.pour($body));)?
                <$answer as Answer>::receive(receiver.wanted()).await
            }
        )*}

        /// Carries out the call that has come on a channel.
        pub(crate) async fn serve(station: Arc<Station>, Channel { sender, mut receiver }: Channel) {
            let served = async {
                match receiver.read::<Request>().await? {$(
                    Request::$name { $($arg),* } => {
                        $(let $body = receiver.into_stream().map_err(std::io::Error::other).boxed();)?
                        // On the heap, so that no call is as large as the largest.
                        let answer: $answer = Box::pin(station.$name($($arg,)* $($body)?)).await?;
                        Box::pin(answer.send(&sender)).await
                    }
                )*}
            };
            if let Some(served) = sender.unless_reset(served).await {
                sender.end(served);
            }
        }
    };
}

calls! {
    /// Holds room for a new instance and its origin, and if it may have one, a spare.
    fn book(memory_bytes: u64, origin: Option<Origin>, takes_a_spare: bool) -> Ticket;
    fn launch(launch: Box<Launch>) -> ();
    fn remove(id: SandboxId, stop: StopRequest) -> ();

    fn status(id: SandboxId) -> Status;
    fn samples(id: SandboxId) -> Vec<Sample>;
    /// Holds it running.
    fn rouse(id: SandboxId) -> Flow<Roused, ()>;
    fn sleep(id: SandboxId, tier: SleepTier, cause: Cause) -> Status;
    /// Says no if it is removed first.
    fn overslept(id: SandboxId, otherwise: Option<Duration>) -> bool;
    /// Replaces what its next start will go by.
    fn revise(spec: InstanceSpec) -> ();
    /// Puts in force its rules for sleep, checkpoints and the network.
    fn enforce(spec: InstanceSpec) -> ();
    fn restart(spec: InstanceSpec, origin: Origin) -> ();
    fn flush(id: SandboxId) -> ();
    fn grow_disk(id: SandboxId, bytes: u64) -> ();
    fn refit_drives(id: SandboxId) -> ();
    fn has_visitors(id: SandboxId) -> bool;
    /// It is held, and goes with its last holder unless it is kept.
    fn take_snapshot(id: SandboxId, is_kept: bool) -> Flow<Taken, ()>;

    fn start_command(running: Hold, spec: CommandSpec) -> Flow<Found, ()>;
    /// Without an id: the latest run of its service.
    fn find_command(id: SandboxId, exec: Option<ExecId>) -> Flow<Option<Found>, ()>;
    /// With their numbers.
    fn list_commands(id: SandboxId) -> Vec<(u64, Exec)>;
    fn describe_command(command: Hold) -> Exec;
    fn was_never_sent(command: Hold) -> bool;
    fn wait(command: Hold) -> ();
    fn result(command: Hold, encoding: Encoding) -> RunResult;
    fn output(command: Hold, offset: u64, follow: bool) -> Flow<(), OutputLine>;
    fn feed(command: Hold, offset: Option<u64>, close: bool) [body] -> ();
    fn kill(command: Hold, signal: Signal) -> ();
    fn resize(command: Hold, size: TtySize) -> ();

    /// With its size.
    fn open_file(running: Hold, at: FilePath) -> Flow<(Hold, u64), ()>;
    fn read_file(file: Hold, range: Range<u64>) -> Flow<(), Raw>;
    fn write_file(running: Hold, at: FilePath, mode: Option<Mode>, offset: Option<u64>) [body] -> Entry;
    fn list_files(running: Hold, at: FilePath) -> Vec<Entry>;
    fn change_file(running: Hold, at: FilePath, change: FileChange) -> Entry;
    fn remove_file(running: Hold, at: FilePath, recursive: bool) -> ();

    fn log_in(running: Hold, spec: LoginSpec) -> Flow<Hold, ()>;
    fn login_output(login: Hold) -> Flow<(), OutputLine>;
    fn feed_login(login: Hold, close: bool) [body] -> ();
    fn resize_login(login: Hold, size: TtySize) -> ();
    fn signal_login(login: Hold, signal: Signal) -> ();

    /// A TCP connection: to the guest, or with `to`, from within it.
    fn connect(id: SandboxId, to: Option<String>, port: u16) [body] -> Flow<(), Raw>;
    /// Counts an upgraded connection, until that has been silent for too long. Each piece of the
    /// body says that it has carried data.
    fn tunnel(id: SandboxId, port: u16) [body] -> ();

    fn fetch_image(project: ProjectId, source: ImageSource) -> Progressing<Progress, RootImage>;
    fn import_image(project: ProjectId) [body] -> RootImage;
    fn add_upload(project: ProjectId) [body] -> Uploaded;
    fn find_upload(project: ProjectId, digest: String) -> Uploaded;
    fn build_image(blueprint: Blueprint) -> Progressing<LogEntry, Result<RootImage, Failure>>;
    /// Says whether its service had connections open.
    fn build_template(recipe: Recipe, image: Arc<RootImage>) -> Progressing<BuildReport, Result<bool, Failure>>;

    fn create_drive(id: DriveId, size_bytes: u64, durability: Durability) -> ();
    fn fork_drive(from: DriveId, id: DriveId, durability: Durability) -> ();
    fn grow_drive(id: DriveId, size_bytes: u64) -> ();
    fn drive_standing(id: DriveId) -> Standing;
    fn remove_drive(id: DriveId) -> ();
    fn volume_bytes(id: VolumeId) -> u64;
    fn remove_volume(id: VolumeId) -> ();

    /// Returns once it has carried out all the [orders](crate::talk::Order) that came before.
    fn catch_up() -> ();
    /// All of its instances have been launched.
    fn carry_on() -> ();
    /// Returns once it has a lease of this epoch or a later one.
    fn enter_epoch(epoch: u64) -> ();
    /// Whether it has to send the requests for its own links to the control plane too.
    fn set_draining(is_draining: bool) -> ();
    /// Saves it into the object store. It stays asleep until it is evicted, or launched again.
    fn hand_over(id: SandboxId) -> ();
    fn evict(id: SandboxId) -> ();
    fn erase_for_another(id: SandboxId, mounts: Vec<Mount>, regions: Vec<Region>) -> ();
    fn send_drive(id: DriveId) -> ();
    fn take_drive(id: DriveId, earlier: Vec<Region>) -> ();
    fn let_go_of_drive(id: DriveId) -> ();

    /// This and the next three are the steps of a sweep of a store that hosts share.
    fn list_garbage() -> Vec<String>;
    fn condemn(digests: Vec<String>) -> Vec<String>;
    fn delete_condemned(digests: Vec<String>) -> ();
    fn pardon() -> ();
}

/// Room that is held, with the id that its sandbox must have if that is to be a spare.
pub type Ticket = Flow<(Hold, Option<SandboxId>), ()>;

/// Word of how some work is getting on, and last what it has come to.
pub type Progressing<Word, Outcome> = Flow<(), Step<Word, Outcome>>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Step<Word, Outcome> {
    Word(Word),
    Done(Outcome),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    pub spec: InstanceSpec,
    pub origin: Origin,
    /// Only a new one has this. Any other carries on from wherever it was.
    pub ticket: Option<Hold>,
    pub is_to_carry_on: bool,
    pub moved: Option<Move>,
    /// That of a member of a project's network.
    pub address: Option<Ipv4Addr>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Roused {
    pub hold: Hold,
    pub waking: Option<Duration>,
    /// How often it has fallen asleep.
    pub sleeps: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Taken {
    pub id: SnapshotId,
    pub image_digest: String,
    pub pause: Duration,
    pub memory_bytes: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Found {
    pub hold: Hold,
    pub exec: Exec,
    pub request_hash: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FilePath {
    pub path: String,
    /// Whose rights it is used with.
    pub user: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FileChange {
    None,
    Update(UpdateFile),
    MakeDir(Option<Mode>),
    MakeSymlink(String),
    Rename(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum LogEntry {
    Heading(String),
    Output(Vec<u8>),
}

impl<Word, Outcome> Progressing<Word, Outcome> {
    pub async fn follow(mut self, mut hear: impl FnMut(Word)) -> Result<Outcome, Error> {
        loop {
            match self.next().await.ok_or_else(crate::wire::broken)?? {
                Step::Word(word) => hear(word),
                Step::Done(outcome) => return Ok(outcome),
            }
        }
    }
}
