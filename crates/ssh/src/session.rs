//! A channel that runs a shell, a command or SFTP.

use std::pin::pin;
use std::sync::Arc;

use futures_util::TryStreamExt;
use glac_control::{Login, LoginProgram, LoginSpec};
use glac_types::{Error, MAX_ENV_BYTES, OutputLine, Stream, TtySize};
use russh::server::Msg;
use russh::{Channel, ChannelMsg, ChannelReadHalf, ChannelWriteHalf, Sig};

use crate::connection::Client;

pub const SFTP: &str = "sftp";

const STDERR: u32 = 1;

/// What `ssh` itself exits with when the failure is not the command's.
const OWN_FAILURE: u32 = 255;

pub async fn serve(client: Arc<Client>, channel: Channel<Msg>) {
    let (mut reader, writer) = channel.split();
    let Some(spec) = read_request(&mut reader, client.user.clone()).await else { return };
    let run = async {
        let login = client.control.log_in(&client.key, &client.sandbox, spec?).await?;
        tokio::select! {
            code = send_output(&login, &writer) => code,
            never = take_input(&login, &mut reader) => never,
        }
    };
    let code = match run.await {
        Ok(code) => code,
        Err(error) => {
            let _ = writer.extended_data_bytes(STDERR, format!("glac: {error}\r\n")).await;
            OWN_FAILURE
        }
    };
    // If these fail the client has gone.
    let _ = (writer.eof().await, writer.exit_status(code).await, writer.close().await);
}

/// Gathers the settings that come before the request to run something. `None` if none does.
async fn read_request(
    reader: &mut ChannelReadHalf,
    user: Option<String>,
) -> Option<Result<LoginSpec, Error>> {
    let mut spec = LoginSpec { program: LoginProgram::Shell, user, env: [].into(), tty: None };
    let mut env_bytes = 0;
    let program = loop {
        match reader.wait().await? {
            ChannelMsg::RequestPty { term, col_width, row_height, .. } => {
                spec.env.extend((!term.is_empty()).then(|| ("TERM".into(), term)));
                spec.tty = Some(size(col_width, row_height));
            }
            ChannelMsg::SetEnv { variable_name, variable_value, .. } => {
                env_bytes += 1 + variable_name.len() + variable_value.len();
                if env_bytes > MAX_ENV_BYTES {
                    break Err(Error::invalid_field(
                        "SendEnv",
                        "the variables come to over 256 KiB",
                    ));
                }
                spec.env.insert(variable_name, variable_value);
            }
            ChannelMsg::RequestShell { .. } => break Ok(LoginProgram::Shell),
            ChannelMsg::RequestSubsystem { name, .. } if name == SFTP => {
                break Ok(LoginProgram::Sftp);
            }
            ChannelMsg::Exec { command, .. } => {
                let line = String::from_utf8(command).map(LoginProgram::Line);
                break line.map_err(|_| Error::invalid_field("command", "is not UTF-8"));
            }
            _ => {}
        }
    };
    Some(program.map(|program| LoginSpec { program, ..spec }))
}

/// Gives the exit code.
async fn send_output(login: &Login, writer: &ChannelWriteHalf<Msg>) -> Result<u32, Error> {
    let mut output = pin!(login.output().await?);
    while let Some(output) = output.try_next().await? {
        let sent = match output {
            OutputLine::Data { stream: Stream::Stdout, data, .. } => writer.data_bytes(data).await,
            OutputLine::Data { data, .. } => writer.extended_data_bytes(STDERR, data).await,
            OutputLine::Exit { exit } => return Ok(exit.exit_code as u32),
            OutputLine::Dropped { .. } | OutputLine::Error { .. } => break,
        };
        if sent.is_err() {
            break;
        }
    }
    Ok(OWN_FAILURE)
}

/// A call that fails has found the command ended or lost, which its output will tell.
async fn take_input<T>(login: &Login, reader: &mut ChannelReadHalf) -> T {
    while let Some(message) = reader.wait().await {
        let _ = match message {
            ChannelMsg::Data { data } => login.feed(data).await,
            ChannelMsg::Eof => login.end_input().await,
            ChannelMsg::WindowChange { col_width, row_height, .. } => {
                login.resize(size(col_width, row_height)).await
            }
            ChannelMsg::Signal { signal } if let Ok(signal) = name(&signal).parse() => {
                login.signal(signal).await
            }
            _ => Ok(()),
        };
    }
    std::future::pending().await
}

/// A client that has no terminal of its own asks for zeros.
fn size(cols: u32, rows: u32) -> TtySize {
    let or = |asked: u32, usual| asked.try_into().ok().filter(|asked| *asked > 0).unwrap_or(usual);
    TtySize { cols: or(cols, 80), rows: or(rows, 24) }
}

fn name(signal: &Sig) -> String {
    match signal {
        Sig::Custom(name) => name.clone(),
        known => format!("{known:?}"),
    }
}
