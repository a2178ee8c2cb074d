//! The client commands of the `glac` program.
//!
//! Results go to standard output; progress and errors go to standard error. `run`, `exec` and
//! `shell` exit with their command's code, and with 125 when something else failed.

mod access;
mod accounts;
mod attach;
mod build;
mod build_log;
mod code;
mod compose;
mod copy;
mod cubes;
mod dockerfile;
mod drives;
mod e2b;
mod escape;
mod events;
mod exec;
mod flags;
mod hosts;
mod images;
mod login;
mod mcp;
mod progress;
mod projects;
mod run;
mod sandboxes;
mod secrets;
mod show;
mod signals;
mod snapshots;
mod stdio;
mod templates;
mod terminal;
mod usage;
mod values;
mod watch;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
pub use clap_complete::Shell;
use glac_client::{Client, Error, Settings};
use glac_compose::env_file;
pub use glac_compose::parse_size;

/// What `run`, `exec` and `shell` exit with when the failure is not their command's.
const OWN_FAILURE: u8 = 125;

/// What a shell reports for a program that SIGPIPE ended.
const READER_GONE: u8 = 141;

/// A command that calls a server.
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Run a command in a new sandbox, then delete the sandbox
    Run(Box<run::Run>),
    /// Create sandboxes, run commands in them and copy files
    #[command(subcommand, alias = "sandbox")]
    Sandboxes(Box<sandboxes::Sandboxes>),
    /// Run images as services that scale to zero
    #[command(subcommand, alias = "cube")]
    Cubes(cubes::Cubes),
    /// Run the services of a Compose file as cubes
    Compose(compose::Compose),
    /// Boot images and start their services ahead of use
    #[command(subcommand, alias = "template")]
    Templates(templates::Templates),
    /// List and delete the snapshots that `glac sandboxes snapshot` takes
    #[command(subcommand, alias = "snapshot")]
    Snapshots(snapshots::Snapshots),
    /// Keep data on disks that are copied to the object store
    #[command(subcommand, alias = "drive")]
    Drives(drives::Drives),
    /// List and delete the volumes that `--volume` makes
    #[command(subcommand, alias = "volume")]
    Volumes(drives::Volumes),
    /// List, pull, import and delete images
    #[command(subcommand, alias = "image")]
    Images(images::Images),
    /// Keep values that commands and pulls need, and that no answer shows
    #[command(subcommand, alias = "secret")]
    Secrets(secrets::Secrets),
    /// Add, list and delete the keys that the SSH gateway lets in
    #[command(subcommand, alias = "ssh-key")]
    SshKeys(access::SshKeys),
    /// Show or change the project
    Project(projects::Project),
    /// Add up what the project has used, and what that costs
    Usage(usage::Usage),
    /// List or follow what happens to the project's sandboxes
    Events(events::Events),
    /// Show the prices or, as the operator, change them
    Prices(usage::Prices),
    /// Create, list and delete projects (needs the operator's key)
    #[command(subcommand)]
    Projects(projects::Projects),
    /// Create, list and revoke projects' keys (needs the operator's key)
    #[command(subcommand, alias = "key")]
    Keys(projects::Keys),
    /// Manage accounts, whose projects share a plan (needs the operator's key)
    #[command(subcommand, alias = "account")]
    Accounts(accounts::Accounts),
    /// Manage plans and their limits (needs the operator's key)
    #[command(subcommand, alias = "plan")]
    Plans(accounts::Plans),
    /// List, drain and readmit the machines that run sandboxes (needs the operator's key)
    #[command(subcommand)]
    Hosts(hosts::Hosts),
    /// Point programs that were written for E2B at this server
    #[command(subcommand)]
    E2b(e2b::E2b),
    /// Serve the Model Context Protocol on standard input and output
    Mcp,
    /// Remember a server and its API key
    Login(login::Login),
}

/// Carries out a command, and reports its failure. `data_dir` finds the local server's folder.
pub async fn run(command: Command, data_dir: impl FnOnce() -> Result<PathBuf>) -> ExitCode {
    let passes_code_on = match &command {
        Command::Run(_) => true,
        Command::Sandboxes(command) => command.passes_code_on(),
        _ => false,
    };
    let data_dir = || data_dir().map_err(|error| Error::Settings(format!("{error:#}")));
    let work = async {
        if let Command::E2b(command) = command {
            return command.run(&Settings::discover(data_dir)?);
        }
        let client = || Client::new(Settings::discover(data_dir)?);
        match command {
            Command::Run(command) => command.run(&client()?).await,
            Command::Sandboxes(command) => command.run(&client()?).await,
            Command::Cubes(command) => command.run(&client()?).await,
            Command::Compose(command) => command.run(client).await,
            Command::Templates(command) => command.run(&client()?).await,
            Command::Drives(command) => command.run(&client()?).await,
            Command::Volumes(command) => command.run(&client()?).await,
            Command::Snapshots(command) => command.run(&client()?).await,
            Command::Images(command) => command.run(&client()?).await,
            Command::Secrets(command) => command.run(&client()?).await,
            Command::SshKeys(command) => command.run(&client()?).await,
            Command::Project(command) => command.run(&client()?).await,
            Command::Usage(command) => command.run(&client()?).await,
            Command::Events(command) => command.run(&client()?).await,
            Command::Prices(command) => command.run(&client()?).await,
            Command::Projects(command) => command.run(&client()?).await,
            Command::Keys(command) => command.run(&client()?).await,
            Command::Accounts(command) => command.run(&client()?).await,
            Command::Plans(command) => command.run(&client()?).await,
            Command::Hosts(command) => command.run(&client()?).await,
            Command::E2b(_) => unreachable!("it needs no client"),
            Command::Mcp => mcp::serve(client()?).await.map(|()| 0),
            Command::Login(command) => command.run().await.map(|()| 0),
        }
    };
    match work.await {
        Ok(code) => code.into(),
        Err(error) => failure(&error, if passes_code_on { OWN_FAILURE } else { 1 }),
    }
}

/// Reports an error and gives `code`, unless a signal or the end of the output's reader caused it.
pub fn failure(error: &anyhow::Error, code: u8) -> ExitCode {
    if stdio::is_reader_gone(error) {
        return READER_GONE.into();
    }
    if let Some(signals::Interrupted(signal)) = error.downcast_ref() {
        return signals::exit_code(*signal).into();
    }
    show::report(error);
    code.into()
}

/// Prints what clap has to say about this process's arguments, and gives the code to exit with.
///
/// clap's own 2 could be taken for the code of the command given to `run`, `exec` or `shell`.
pub fn usage_error(error: &clap::Error) -> ExitCode {
    let args: Vec<OsString> = std::env::args_os().skip(1).take(2).collect();
    let words: Vec<_> = args.iter().filter_map(|arg| arg.to_str()).collect();
    // If this cannot be printed, there is nowhere to say so either.
    let _ = error.print();
    ExitCode::from(match words[..] {
        _ if !error.use_stderr() => 0,
        ["run", ..] | ["sandboxes" | "sandbox", "exec" | "shell"] => OWN_FAILURE,
        _ => 2,
    })
}

/// Prints the completion script for the whole program.
pub fn completions(shell: Shell, program: &mut clap::Command) -> io::Result<()> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, program, "glac", &mut script);
    io::stdout().write_all(&script)
}

#[cfg(test)]
mod testing {
    use clap::{CommandFactory, Parser};

    #[derive(Debug, Parser)]
    pub struct Program {
        #[command(subcommand)]
        pub command: super::Command,
    }

    /// A program whose arguments are only `T`.
    #[derive(Debug, Parser)]
    struct Only<T: clap::Args> {
        #[command(flatten)]
        args: T,
    }

    pub fn parse<T: clap::Args>(words: &[&str]) -> T {
        Only::try_parse_from(["glac"].iter().chain(words)).unwrap().args
    }

    pub fn property_config() -> proptest::test_runner::Config {
        let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
        proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
    }

    #[test]
    fn no_two_flags_of_a_command_clash() {
        Program::command().debug_assert();
    }
}
