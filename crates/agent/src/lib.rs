//! The first process of every Glac guest.
//!
//! It boots the image ([`machine`]), then answers the host's requests for commands ([`commands`]),
//! for files ([`files`]) and for what its programs are doing ([`idleness`]). It is a static binary
//! that needs nothing from the image, and while idle it sets no timer.
//!
//! One thread runs everything except the calls that may wait for a disk, which have a [`pool`]. The
//! kernel never picks PID 1 when memory runs out, so the agent needs no OOM score and its children
//! inherit none; what it must do is keep its own memory bounded.
//!
//! A guest that asks for systemd gets that as PID 1, and the agent as a unit ([`machine::systemd`]).
//!
//! Run as any other process, it is one of the programs that an image cannot be counted on to have:
//! an [`sftp`] server, a watcher of folders ([`files::watch`]), a packer and unpacker of tar
//! archives ([`archive`]), or the kernel's loader of [`modules`].

mod accounts;
mod agent;
mod archive;
mod commands;
mod fault;
mod files;
mod idleness;
mod machine;
mod poll;
mod pool;
mod port;
mod probe;
mod reaper;
mod relay;
mod sftp;
mod vsock;

use std::convert::Infallible;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use glac_protocol::Server;
use glac_protocol::message::Fault;
use tokio::sync::watch;

use crate::agent::Agent;
use crate::fault::Context;
use crate::machine::systemd::{self, Init, Systemd};
use crate::machine::{boot, modules, power};
use crate::port::Port;
use crate::reaper::{Reaper, Signals};

/// The crate is declared as a library, so that `cargo install` finds one program in the repository.
/// `glac-platform` compiles it as a program.
pub fn main() -> ExitCode {
    if rustix::process::getpid().is_init() {
        let Err(fault) = boot::boot().and_then(|()| run(systemd::start_if_wanted()));
        log(&fault);
        power::end_vm();
    }
    let args = Vec::from_iter(std::env::args().skip(1));
    let outcome = match Vec::from_iter(args.iter().map(String::as_str))[..] {
        ["sftp"] => sftp::serve(),
        ["watch", depth, path] => {
            files::watch::run(path.as_ref(), depth == "deep", io::stdout().lock())
        }
        ["pack", ref paths @ ..] => archive::pack(paths, io::stdout().lock()),
        ["unpack", to, owner, mode] => archive::unpack(io::stdin().lock(), to, owner, mode),
        ["unit"] => {
            let Err(fault) = run(Init::Systemd(Systemd::default()));
            Err(io::Error::other(fault))
        }
        // This is how the kernel calls its module helper.
        ["-q", "--", name] => return ExitCode::from(u8::from(!modules::probe(name))),
        _ => Err(io::Error::other("this program runs only as the first process of a Glac guest")),
    };
    outcome.inspect_err(|error| log(error)).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(init: Init) -> Result<Infallible, Fault> {
    boot::settle_in().context("cannot set the agent's own limits")?;
    // Before any thread starts, so that each inherits the mask.
    let signals = Signals::take_over().context("cannot take over signals")?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.context("cannot start the event loop")?.block_on(serve(init, signals))
}

async fn serve(init: Init, signals: Signals) -> Result<Infallible, Fault> {
    let connected = watch::Sender::new(false);
    let reaper = Arc::new(Reaper::default());
    let agent = Arc::new(Agent::new(init, reaper.clone(), connected.subscribe())?);

    let stopper = agent.clone();
    tokio::spawn(async move {
        let stop = move || drop(tokio::spawn(stopper.clone().power_off()));
        let Err(error) = reaper.run(signals, stop).await;
        log(&format_args!("cannot read signals: {error}"));
        power::end_vm();
    });

    let server = Server::new(agent);
    if vsock::is_present() {
        return vsock::serve(&server, connected)
            .await
            .context("cannot listen for the host on vsock");
    }
    let port = Port::open(connected)?;
    loop {
        server.serve(&port, &port).await.context("the port to the host failed")?;
    }
}

/// Writes a line to the console. Unlike `eprintln!` it survives a console that has been hung up.
fn log(message: &dyn std::fmt::Display) {
    let _ = io::stderr().write_all(format!("glac-agent: {message}\n").as_bytes());
}
