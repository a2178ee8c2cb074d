//! The `glac` program: the server, the commands that look after a host, and the client.

mod backup;
mod data_dir;
mod detach;
mod doctor;
mod heap;
mod migrate;
mod serve;
mod settings;
mod setup;
mod shutdown;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use clap::{CommandFactory, Parser, Subcommand};

use crate::settings::{DataOptions, Role, ServeOptions, SetupOptions};

/// Run any OCI image in a microVM of its own.
#[derive(Debug, Parser)]
#[command(name = "glac", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    #[command(flatten)]
    Client(Box<glac_cli::Command>),
    /// Prepare the guest kernel, the platform images and, for KVM, Firecracker (needs root)
    Setup {
        /// The platform images to build [default: glac/base]
        images: Vec<String>,
        #[command(flatten)]
        options: SetupOptions,
    },
    /// Run the whole platform on this machine, or one part of a cluster (needs root)
    Serve(Box<ServeOptions>),
    /// Check this host, and say how to mend what is missing
    Doctor(Box<ServeOptions>),
    /// Look after this machine's installation (needs root)
    #[command(subcommand)]
    Host(HostCommand),
    /// Print the completion script for a shell
    Completions { shell: glac_cli::Shell },
    /// What the server runs as its own child processes.
    #[command(subcommand, hide = true)]
    Internal(Internal),
}

#[derive(Debug, Subcommand)]
enum HostCommand {
    /// Save every sandbox, then end the server and all that belongs to its data folder
    Shutdown(DataOptions),
    /// Copy the whole installation into a file; sandboxes and calls wait meanwhile
    Backup {
        file: PathBuf,
        #[command(flatten)]
        options: DataOptions,
    },
    /// Shut down, and copy the database to PostgreSQL, for this machine to be the first host of a cluster
    Migrate {
        /// An empty database
        #[arg(
            long,
            env = "GLAC_DATABASE_URL",
            value_name = "postgres://…",
            hide_env_values = true
        )]
        database_url: String,
        #[command(flatten)]
        options: DataOptions,
    },
    /// Bring a backup back, into an empty data folder
    Restore {
        file: PathBuf,
        #[command(flatten)]
        options: DataOptions,
    },
}

#[derive(Debug, Subcommand)]
enum Internal {
    DiskServer { dir: PathBuf },
    Warden { dir: PathBuf },
    Unpack,
}

fn main() -> ExitCode {
    // Service managers and Compose set a variable that has no value to nothing.
    for (name, value) in std::env::vars_os() {
        if value.is_empty() && name.as_encoded_bytes().starts_with(b"GLAC_") {
            // SAFETY: there is no other thread yet.
            unsafe { std::env::remove_var(name) };
        }
    }
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return glac_cli::usage_error(&error),
    };
    run(cli.command).unwrap_or_else(|error| glac_cli::failure(&error, 1))
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Client(command) => {
            let data_dir = || DataOptions::from_variables().resolve();
            return Ok(runtime()?.block_on(glac_cli::run(*command, data_dir)));
        }
        Command::Doctor(options) => return Ok(doctor::run(&options.resolve()?)?),
        Command::Internal(Internal::DiskServer { dir }) => {
            heap::limit();
            return Ok(glac_disk::server_main(&dir));
        }
        Command::Internal(Internal::Warden { dir }) => {
            runtime()?.block_on(glac_host::warden::watch(&dir))?
        }
        Command::Internal(Internal::Unpack) => return Ok(glac_image::unpack_main()),
        Command::Completions { shell } => glac_cli::completions(shell, &mut Cli::command())?,
        Command::Setup { images, options } => {
            require_root("setup")?;
            let (cache_dir, vmm) = options.resolve()?;
            setup::run(&cache_dir, &vmm, &images)?;
        }
        Command::Serve(options) => {
            let settings = options.resolve()?;
            if !matches!(settings.role, Role::Control(_)) {
                require_root("serve")?;
            }
            heap::limit();
            serve::run(settings)?;
        }
        Command::Host(HostCommand::Shutdown(options)) => {
            require_root("host shutdown")?;
            runtime()?.block_on(shutdown::run(&options.resolve()?))?;
        }
        Command::Host(HostCommand::Backup { file, options }) => {
            require_root("host backup")?;
            runtime()?.block_on(backup::back_up(&options.resolve()?, &file))?;
        }
        Command::Host(HostCommand::Migrate { database_url, options }) => {
            require_root("host migrate")?;
            runtime()?.block_on(migrate::run(&options.resolve()?, &database_url))?;
        }
        Command::Host(HostCommand::Restore { file, options }) => {
            require_root("host restore")?;
            backup::restore(&options.resolve()?, &file)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

fn require_root(command: &str) -> anyhow::Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "`glac {command}` needs root; run it with sudo");
    Ok(())
}

/// How the server starts a process that outlives it, which must be found again by the program's own path.
fn internal_command(name: &str) -> std::io::Result<glac_disk::Launcher> {
    let args = ["internal", name].map(Into::into).into();
    Ok(glac_disk::Launcher { program: std::env::current_exe()?, args })
}
