//! A stand-in for Firecracker, written from its API definition. It needs no KVM.
//!
//! It gets no environment and no files of its own, so each copy of the program has its [`Build`]
//! appended. Tests learn what it saw by asking its [`guest`].

pub mod guest;
mod machine;
mod memory;
mod requests;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{ExitCode, exit};

use serde::{Deserialize, Serialize};
use serde_json::json;

use self::machine::Machine;

const TRAILER: usize = 512;

/// How one copy behaves.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Build {
    /// 1.17.0 has `discard` and `sync_snapshot_files`, and 1.17.0-dev has not.
    pub is_dev: bool,
    /// As on a host whose clock is not the TSC.
    pub lacks_clock_stamp: bool,
    /// A route that it refuses.
    pub refuses: Option<String>,
    /// A route at which it crashes, or `start`.
    pub crashes_at: Option<String>,
}

impl Build {
    pub fn install(&self, program: &Path) {
        fs::copy(std::env::current_exe().unwrap(), program).unwrap();
        let mut file = File::options().append(true).open(program).unwrap();
        write!(file, "{:TRAILER$}", serde_json::to_string(self).unwrap()).unwrap();
        file.set_permissions(PermissionsExt::from_mode(0o755)).unwrap();
    }

    fn own() -> Self {
        // The jail has no /proc.
        let file = File::open(std::env::current_exe().unwrap_or("/firecracker".into())).unwrap();
        let (mut text, len) = ([0; TRAILER], file.metadata().unwrap().len());
        file.read_exact_at(&mut text, len - TRAILER as u64).unwrap();
        serde_json::from_slice(&text).unwrap()
    }

    fn version(&self) -> &str {
        if self.is_dev { "1.17.0-dev" } else { "1.17.0" }
    }

    fn pass(&self, point: &str) {
        if self.crashes_at.as_deref() == Some(point) {
            eprintln!("a gasket blew at {point}");
            exit(150);
        }
    }
}

/// `None` if these are not Firecracker's arguments.
pub fn main(args: &[&str]) -> Option<ExitCode> {
    match args {
        ["--version"] => println!("Firecracker v{}\n", Build::own().version()),
        ["--snapshot-version"] => println!("v11.0.0"),
        ["--api-sock", socket, "--log-path", log, "--level", "Error"] => serve(socket, log),
        ["--api-sock", ..] => panic!("unknown arguments: {args:?}"),
        _ => return None,
    }
    Some(ExitCode::SUCCESS)
}

fn serve(socket: &str, log: &str) {
    let build = Build::own();
    let mut log = File::options().read(true).write(true).open(log).unwrap();
    build.pass("start");
    let (listener, machine) = (UnixListener::bind(socket).unwrap(), Machine::new(build));
    for stream in listener.incoming() {
        let mut stream = stream.unwrap();
        let Some((method, path, body)) = read_request(&stream) else { continue };
        let mut machine = machine.lock();
        let (status, body) = match machine.handle(&method, &path, &body) {
            Ok(None) => ("204 No Content", String::new()),
            Ok(Some(answer)) => ("200 OK", answer.to_string()),
            Err(fault) => {
                writeln!(log, "{path} was turned down").unwrap();
                ("400 Bad Request", json!({"fault_message": format!("{fault:#}")}).to_string())
            }
        };
        let _ = write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        if machine.is_spoilt {
            exit(1);
        }
    }
}

fn read_request(stream: &UnixStream) -> Option<(String, String, Vec<u8>)> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let (method, path) = head.first()?.strip_suffix(" HTTP/1.1")?.split_once(' ')?;
    let length = |line: &String| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok();
    let mut body = vec![0; head.iter().find_map(length).unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    Some((method.into(), path.into(), body))
}
