//! A user with a folder of their own, who types lines into bash.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::Once;
use std::thread::{self, JoinHandle};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};
use tempfile::{NamedTempFile, TempDir};

use crate::{Sandbox, Server, TestImage, Value, eventually, json};

/// In their shell, `$small` is the flags for a busybox of the smallest size.
#[derive(Debug)]
pub struct User<'a> {
    pub server: &'a Server,
    pub home: TempDir,
    sandbox: Option<Sandbox<'a>>,
}

impl User<'static> {
    #[allow(clippy::new_without_default, reason = "it starts a server")]
    pub fn new() -> Self {
        static IMPORTED: Once = Once::new();
        IMPORTED.call_once(|| drop(TestImage::busybox().import(Server::shared(), "busybox")));
        Self::of(Server::shared())
    }
}

impl<'a> User<'a> {
    pub fn of(server: &'a Server) -> Self {
        Self { server, home: tempfile::tempdir().unwrap(), sandbox: None }
    }

    /// Makes a sandbox, whose id is then `$box`.
    pub fn with_box(self) -> Self {
        self.with(json!({"image": "busybox", "limits": {"memory_bytes": 128 << 20}}))
    }

    /// The same, of these fields.
    pub fn with(self, fields: Value) -> Self {
        Self { sandbox: Some(self.server.sandbox(fields)), ..self }
    }

    pub fn sandbox(&self) -> &Sandbox<'a> {
        self.sandbox.as_ref().unwrap()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.home.path().join(name), content).unwrap();
    }

    /// Runs a script, which must succeed, and gives its output without the last newline.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        self.run(script).expect(0).stdout.trim_end().into()
    }

    #[track_caller]
    pub fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.ok(script)).unwrap()
    }

    /// Checks that it exits with `code`, prints no result, and says `reason`.
    #[track_caller]
    pub fn fails(&self, script: &str, code: i32, reason: &str) {
        let ended = self.run(script).expect(code);
        assert!(ended.stdout.is_empty() && ended.stderr.contains(reason), "{ended:#?}");
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> Ended {
        self.start(script).end()
    }

    /// Its input is `/dev/null`, and it has no terminal.
    pub fn start(&self, script: &str) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let mut shell = self.shell(&[], script);
        shell.stdin(Stdio::null()).stdout(stdout.reopen().unwrap());
        let child = shell.stderr(stderr.reopen().unwrap()).spawn().unwrap();
        Running { script: script.into(), child, stdout, stderr, terminal: None }
    }

    /// On a terminal of 132 by 43, all of whose screen counts as standard output.
    pub fn start_on_terminal(&self, script: &str) -> Running {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = File::from(pty::openpt(flags).unwrap());
        pty::unlockpt(&master).unwrap();
        resize(&master, 132, 43);
        let side = || pty::ioctl_tiocgptpeer(&master, flags).unwrap();
        let mut shell = self.shell(&["--ctty"], script);
        let child = shell.stdin(side()).stdout(side()).stderr(side()).spawn().unwrap();

        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let (mut from, mut to) = (master.try_clone().unwrap(), stdout.reopen().unwrap());
        // A terminal that no process has open ends in an error.
        let screen = thread::spawn(move || drop(std::io::copy(&mut from, &mut to)));
        Running { script: script.into(), child, stdout, stderr, terminal: Some((master, screen)) }
    }

    fn shell(&self, setsid: &[&str], script: &str) -> Command {
        let glac = self.server.glac(&[]);
        let path = format!("{}:{}", self.server.root.display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("setsid");
        // The tests themselves may have been started by `nohup`.
        shell.args(setsid).args([
            "env",
            "--default-signal",
            "bash",
            "-eo",
            "pipefail",
            "-c",
            script,
        ]);
        shell.env_clear().envs(glac.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.current_dir(&self.home).env("HOME", self.home.path()).env("PATH", path);
        shell.env("TERM", "xterm").env("small", "--image busybox --memory 128M");
        shell.envs(self.sandbox.iter().map(|sandbox| ("box", &sandbox.id)));
        shell
    }
}

/// Dropping it ends what is left of the script.
#[derive(Debug)]
pub struct Running {
    script: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    terminal: Option<(File, JoinHandle<()>)>,
}

impl Running {
    /// Waits until it has printed `text`.
    #[track_caller]
    pub fn shows(&mut self, text: &str) {
        eventually(&format!("it showed {text:?}"), || {
            let ended = self.has_ended();
            let shown = read(&self.stdout).contains(text);
            assert!(shown || !ended, "it ended without showing {text:?}");
            shown
        });
    }

    pub fn types(&self, keys: &str) {
        (&self.terminal.as_ref().unwrap().0).write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self, cols: u16, rows: u16) {
        resize(&self.terminal.as_ref().unwrap().0, cols, rows);
    }

    /// It reaches `glac` if the script has begun that with `exec`.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn end(mut self) -> Ended {
        eventually("it ended", || self.has_ended());
        let status = self.child.wait().unwrap();
        Ended {
            code: status.code().or(status.signal().map(|signal| -signal)).unwrap(),
            stdout: read(&self.stdout),
            stderr: read(&self.stderr),
            script: self.script.clone(),
        }
    }

    fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
            && self.terminal.as_ref().is_none_or(|(_, screen)| screen.is_finished())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("$ {}\n{}\n{}", self.script, read(&self.stdout), read(&self.stderr));
        }
        // Once it has been waited for, its id may be another's.
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

#[derive(Debug)]
pub struct Ended {
    /// Negative for a signal that it did not catch.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    script: String,
}

impl Ended {
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, code, "$ {}\n{}\n{}", self.script, self.stdout, self.stderr);
        self
    }
}

/// An image that is quick to import.
pub fn tiny_image() -> TestImage {
    TestImage::empty().layer(|root| fs::write(root.join("file"), "x").unwrap())
}

/// The first id in `text` that starts with `prefix`.
#[track_caller]
pub fn id_in<'a>(text: &'a str, prefix: &str) -> &'a str {
    let start = text.find(prefix).unwrap_or_else(|| panic!("no {prefix} in {text:?}"));
    &text[start..][..prefix.len() + 20]
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

fn resize(terminal: &File, cols: u16, rows: u16) {
    tcsetwinsize(terminal, Winsize { ws_col: cols, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 })
        .unwrap();
}
