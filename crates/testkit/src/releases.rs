//! A mirror of Firecracker's releases, on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use crate::output_of;

const NAME: &str = "firecracker-v1.17.0-x86_64";

/// It serves until the test program ends.
#[derive(Debug)]
pub struct Releases {
    pub url: String,
    /// The files that it serves, for a test to damage.
    pub archive: PathBuf,
    pub checksum: PathBuf,
    requests: Arc<Mutex<Vec<String>>>,
    _root: TempDir,
}

impl Releases {
    /// Its Firecracker is a file of this content.
    pub fn of(program: &str) -> Self {
        Self::made_by(|path| fs::write(path, program).unwrap())
    }

    /// `make` is given the place of the program in what will be packed.
    pub fn made_by(make: impl FnOnce(&Path)) -> Self {
        let root = tempfile::tempdir().unwrap();
        let (served, packed) = (root.path().join("v1.17.0"), "release-v1.17.0-x86_64");
        let content = served.join(packed);
        fs::create_dir_all(&content).unwrap();
        for other in ["LICENSE", &format!("{NAME}.debug"), "jailer-v1.17.0-x86_64"] {
            fs::write(content.join(other), other).unwrap();
        }
        make(&content.join(NAME));
        let pack = format!("tar czf {NAME}.tgz {packed}; sha256sum {NAME}.tgz");
        let sum = output_of(Command::new("sh").args(["-ec", &pack]).current_dir(&served));
        let [archive, checksum] =
            ["tgz", "tgz.sha256.txt"].map(|ending| served.join(format!("{NAME}.{ending}")));
        fs::write(&checksum, sum).unwrap();

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (dir, noted) = (root.path().to_owned(), requests.clone());
        std::thread::spawn(move || serve(&listener, &dir, &noted));
        Self { url, archive, checksum, requests, _root: root }
    }

    /// The paths that have been asked for since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn serve(listener: &TcpListener, dir: &Path, requests: &Mutex<Vec<String>>) {
    for mut stream in listener.incoming().flatten() {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { continue };
        requests.lock().unwrap().push(path.into());
        let (status, body) = match fs::read(dir.join(&path[1..])) {
            Ok(body) => ("200 OK", body),
            Err(_) => ("404 Not Found", Vec::new()),
        };
        let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len());
        let _ = stream.write_all(&[head.as_bytes(), &body].concat());
    }
}
