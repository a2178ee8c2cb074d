//! A real S3 server, SeaweedFS, on loopback in a network namespace of its own.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use crate::{Namespace, eventually, json};

pub const ADDRESS: &str = "127.0.0.1:8333";
pub const BUCKET: &str = "glac";
pub const KEY: (&str, &str) = ("test-key", "test-secret");

const FILER: &str = "127.0.0.1:8888";

/// It runs until its input closes, which even a killed test does. It has a `/tmp` of its own, since
/// it puts sockets there that are named only by their ports. That may hide the program, which is `$0`.
const SERVE: &str = r#"
unshare --mount sh -c 'mount --bind . /tmp && cd /tmp && exec /proc/self/fd/3 "$@"' sh "$@" \
    3<"$0" >log 2>&1 &
read -r _; kill -9 $!; wait; rm -rf "$PWD""#;

#[derive(Debug)]
pub struct S3 {
    pub namespace: Namespace,
    _keeper: Child,
}

impl S3 {
    /// The one for all the tests of this program. `scripts/test` installs it.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<S3> = OnceLock::new();
        SHARED.get_or_init(|| {
            let namespace = Namespace::empty();
            Self { _keeper: namespace.run(start), namespace }
        })
    }
}

fn start() -> Child {
    let program = crate::installed("seaweedfs/bin/weed");
    File::open(&program).expect("scripts/test installs SeaweedFS");
    let dir = tempfile::Builder::new().prefix("glac-s3-").tempdir().unwrap().keep();
    let credentials = [json!({"accessKey": KEY.0, "secretKey": KEY.1})];
    let identity = json!({"name": "test", "credentials": credentials, "actions": ["Admin"]});
    fs::write(dir.join("s3.json"), json!({"identities": [identity]}).to_string()).unwrap();

    let options = "server -dir=. -ip=127.0.0.1 -master.peers=none -master.telemetry=false \
        -master.volumeSizeLimitMB=4096 -volume.max=64 -volume.minFreeSpace=64MiB \
        -filer -filer.localSocket=filer.sock -s3 -s3.config=s3.json -s3.localSocket=s3.sock \
        -s3.port.iceberg=0";
    let mut command = Command::new("sh");
    command.args(["-c", SERVE]).arg(program).args(options.split_whitespace());
    command.current_dir(&dir).env("HOME", &dir).stdin(Stdio::piped()).process_group(0);
    let keeper = command.spawn().unwrap();
    // To its file server a bucket is a folder, and a file in that shows that it can store data.
    eventually("SeaweedFS takes a file", || put_first_file().is_ok_and(|it| it.contains(" 201 ")));
    eventually("SeaweedFS speaks S3", || TcpStream::connect(ADDRESS).is_ok());
    keeper
}

fn put_first_file() -> io::Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect(FILER)?, String::new());
    write!(stream, "PUT /buckets/{BUCKET}/first HTTP/1.0\r\nContent-Length: 1\r\n\r\n1")?;
    stream.read_to_string(&mut answer).map(|_| answer)
}
