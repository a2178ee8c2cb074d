//! Running `nft`, and the other tools that change a machine's rules.

use std::process::Stdio;

use anyhow::{Context, ensure};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::namespace::Namespace;

/// An ordinary user's lacks the folders that they are in.
const PATH: &str = "/usr/local/sbin:/usr/sbin:/sbin:/usr/local/bin:/usr/bin:/bin";

const MISSING: &str = "is it installed? Run `apt-get install nftables`";

/// Says which version is installed.
pub fn check_nft() -> anyhow::Result<String> {
    let output = command("nft", &["--version"]).into_std().output();
    let output = output.with_context(|| format!("cannot run nft; {MISSING}"))?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// Carries out all of a script or none of it, in a namespace or else on the machine itself.
pub async fn run(namespace: Option<&Namespace>, script: &str) -> anyhow::Result<()> {
    let mut nft = command("nft", &["--file", "-"]);
    let mut spawn = || nft.stdin(Stdio::piped()).spawn();
    let child = match namespace {
        Some(namespace) => namespace.enter(spawn),
        None => spawn(),
    };
    let mut child = child.with_context(|| format!("cannot run nft; {MISSING}"))?;
    let mut input = child.stdin.take().expect("it was asked for");
    let write = async move { input.write_all(script.as_bytes()).await };
    let (written, output) = tokio::join!(write, child.wait_with_output());
    succeeded("nft", output?)?;
    Ok(written?)
}

/// Runs a program on the machine itself, and gives what it prints.
pub async fn ask(program: &str, arguments: &[&str]) -> anyhow::Result<Vec<u8>> {
    let output = command(program, arguments).output().await;
    succeeded(program, output.with_context(|| format!("cannot run {program}"))?)
}

fn command(program: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env_clear().env("PATH", PATH);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn succeeded(program: &str, output: std::process::Output) -> anyhow::Result<Vec<u8>> {
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed: {:.2000}", complaint.trim());
    Ok(output.stdout)
}
