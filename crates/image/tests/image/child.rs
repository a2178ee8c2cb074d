//! The life of the unpacker's process. A FIFO in place of a cached layer holds it mid-read.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use glac_image::{ErrorKind, Image, Launcher};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::images::{Tar, TestImage};
use crate::support::{Host, assert_fails, launcher, quiet, sh, until};

async fn imported(host: &Host) -> Image {
    let image = TestImage::new(&[Tar::new().file("a", "a").done()]);
    host.import(&image.oci_archive().done()).await.unwrap()
}

/// An image whose layer never ends while the file is open.
async fn stalling(host: &Host) -> (Image, File) {
    let image = imported(host).await;
    let layer = format!("cache/v1/layers/{}", &image.layers[0].digest[7..]);
    sh(&host.dir, &format!("rm {layer}; mkfifo {layer}"));
    (image, File::options().read(true).write(true).open(host.path(&layer)).unwrap())
}

/// A launcher that runs `script` in the host's folder, with the unpacker's command in `"$@"`.
fn wrapped(host: &Host, script: &str) -> Launcher {
    let script = format!("cd {}; {script}", host.dir.path().display());
    let Launcher { program, args } = launcher();
    let shell = ["-c".into(), script.into(), "sh".into(), program.into()];
    Launcher { program: "/bin/sh".into(), args: shell.into_iter().chain(args).collect() }
}

async fn build(host: &Host, image: &Image, launcher: Launcher) -> Result<(), glac_image::Error> {
    let (out, scratch) = (host.path("root.ext4"), host.path("scratch"));
    host.blobs.build_root_disk(image, &out, &scratch, &launcher, quiet()).await
}

fn status(pid: &str) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default()
}

/// The id of the process that wrote the file `pid`, once it has given up its rights.
async fn confined(host: &Host) -> String {
    let pid = || std::fs::read_to_string(host.path("pid")).unwrap_or_default().trim().to_owned();
    until("the child is confined", || status(&pid()).contains("Uid:\t65534\t65534\t65534")).await;
    pid()
}

const NOTE_PID: &str = r#"echo $$ > pid; exec "$@""#;

#[tokio::test]
async fn the_child_has_no_rights_and_ends_with_its_future() {
    let host = Host::new();
    let (image, _layer) = stalling(&host).await;
    fn sendable<T: Send>(future: T) -> T {
        future
    }
    let pid = tokio::select! {
        ended = sendable(build(&host, &image, wrapped(&host, NOTE_PID))) => panic!("{ended:?}"),
        pid = async {
            let pid = confined(&host).await;
            assert!(status(&pid).contains("CapPrm:\t0000000000000000"));
            assert_eq!(Path::new(&format!("/proc/{pid}/root")).read_dir().unwrap().count(), 0);
            pid
        } => pid,
    };
    assert_eq!(host.count("scratch"), 0);
    until("the child is reaped", || status(&pid).is_empty()).await;
    assert!(!host.path("root.ext4").exists());
}

#[tokio::test]
async fn the_child_exits_when_its_parents_end_of_the_pipe_closes() {
    let host = Host::new();
    let (image, _layer) = stalling(&host).await;
    // Takes down a real job, and keeps its files by waiting.
    let recorder = wrapped(&host, "head -n 1 > job.new; mv job.new job; read -r _");
    let orphan = async {
        until("the job is written", || host.path("job").exists()).await;
        let Launcher { program, args } = wrapped(&host, NOTE_PID);
        let mut child = Command::new(program).args(args).stdin(Stdio::piped()).spawn().unwrap();
        let mut input = child.stdin.take().unwrap();
        input.write_all(&std::fs::read(host.path("job")).unwrap()).unwrap();
        confined(&host).await;
        drop(input);
        until("the child exits", || child.try_wait().unwrap().is_some()).await;
        child.wait().unwrap()
    };
    tokio::select! {
        ended = build(&host, &image, recorder) => panic!("{ended:?}"),
        status = orphan => assert_eq!(status.code(), Some(1)),
    }
}

#[tokio::test]
async fn a_killed_child_or_a_missing_layer_is_the_hosts_fault() {
    let host = Host::new();
    let (image, _layer) = stalling(&host).await;
    let kill = async {
        let pid = Pid::from_raw(confined(&host).await.parse().unwrap()).unwrap();
        kill_process(pid, Signal::KILL).unwrap();
    };
    let (built, ()) = tokio::join!(build(&host, &image, wrapped(&host, NOTE_PID)), kill);
    assert_fails(built, ErrorKind::Host, "SIGKILL");

    host.blobs.retain(&[].into()).unwrap();
    assert_fails(host.build(&image).await, ErrorKind::Host, "pull or import the image again");
}

#[tokio::test]
async fn a_full_disk_is_reported_as_one() {
    let host = Host::new();
    let image = imported(&host).await;
    // The tiny file system is in the child's own mount namespace, and goes with it.
    let cramped = r#"exec unshare --mount sh -c '
        cd scratch; for jail in .tmp*/; do mount -t tmpfs -o size=4k full "$jail"; done
        head -c 4096 /dev/zero > "$jail/filler"; exec "$@"' sh "$@""#;
    let built = build(&host, &image, wrapped(&host, cramped)).await;
    assert_fails(built, ErrorKind::DiskFull, "free some space");
    assert_eq!(host.count("scratch"), 0);
}
