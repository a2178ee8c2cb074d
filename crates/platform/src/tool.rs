//! Runs the host programs that preparing needs, so that none of them outlives this process.
//!
//! Each runs in mount and PID namespaces of its own, under an `unshare` that the kernel kills when
//! the calling thread ends. That takes the namespace's first process with it, and so every other
//! process and every mount. Nothing has to be cleaned up by code that SIGKILL would skip.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, PipeReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;
use rustix::process::{Signal, geteuid, getpid, getppid, set_parent_process_death_signal};

use crate::archive::DEBIAN;

/// Fixed, because it is also searched inside an image while that is built.
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// All that a tool sees of this process's environment.
const INHERITED: &[&str] = &["http_proxy", "https_proxy", "no_proxy"];
/// How much of a failed tool's output its error shows.
const LAST_LINES: usize = 25;

/// Programs and files, with the packages that hold them on Debian and Ubuntu.
const NEEDED: &[(&str, &str)] = &[
    ("apt-get", "apt"),
    ("depmod", "kmod"),
    ("dpkg-deb", "dpkg"),
    ("mke2fs", "e2fsprogs"),
    ("mmdebstrap", "mmdebstrap"),
    ("mount", "mount"),
    ("unshare", "util-linux"),
    ("xz", "xz-utils"),
    (DEBIAN.keyring, DEBIAN.keyring_package),
];

/// Something that preparing needs and this host lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MissingTool {
    /// A program's name, or the path of a file.
    pub program: &'static str,
    /// The Debian or Ubuntu package that holds it.
    pub package: &'static str,
}

/// What must be installed before the kernel and the images can be prepared.
pub fn missing_tools() -> Vec<MissingTool> {
    // Joining an absolute path gives that path, so files are found the same way as programs.
    let present = |program| PATH.split(':').any(|dir| Path::new(dir).join(program).is_file());
    NEEDED
        .iter()
        .filter(|(program, _)| !present(program))
        .map(|&(program, package)| MissingTool { program, package })
        .collect()
}

/// Refuses at the start what would otherwise fail halfway.
pub(crate) fn check_host() -> Result<()> {
    ensure!(geteuid().is_root(), "this needs root; run `sudo glac setup`");
    let packages: Vec<_> = missing_tools().iter().map(|tool| tool.package).collect();
    ensure!(
        packages.is_empty(),
        "the host lacks some tools; run `sudo apt-get install {}`",
        packages.join(" ")
    );
    Ok(())
}

/// One run of a host program.
#[derive(Debug)]
pub(crate) struct Tool {
    program: &'static str,
    command: Command,
}

impl Tool {
    pub(crate) fn new(program: &'static str) -> Self {
        let mut command = Command::new("unshare");
        command
            .args(["--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "--", program])
            .env_clear()
            .envs([("PATH", PATH), ("LC_ALL", "C.UTF-8")])
            .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .stdin(Stdio::null());

        let parent = getpid();
        let die_with_parent = move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            // No signal comes from a parent that died before the line above.
            if getppid() == Some(parent) { Ok(()) } else { Err(Errno::SRCH.into()) }
        };
        // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(die_with_parent) };
        Self { program, command }
    }

    pub(crate) fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub(crate) fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(crate) fn current_dir(mut self, dir: &Path) -> Self {
        self.command.current_dir(dir);
        self
    }

    pub(crate) fn run(self) -> Result<()> {
        self.follow(|_| {})
    }

    /// Runs the tool and returns its standard output.
    pub(crate) fn output(mut self) -> Result<String> {
        let program = self.program;
        let output = self.command.output().with_context(|| format!("cannot run {program}"))?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{program} failed ({}):\n{errors}", output.status);
        String::from_utf8(output.stdout).with_context(|| format!("{program} did not print UTF-8"))
    }

    /// Runs the tool and passes on each line that it prints, on either stream, as it comes.
    pub(crate) fn follow(self, mut on_line: impl FnMut(&str)) -> Result<()> {
        let program = self.program;
        let (mut child, output) = self.spawn().with_context(|| format!("cannot run {program}"))?;
        let mut last = VecDeque::new();
        let read: io::Result<()> = BufReader::new(output).split(b'\n').try_for_each(|line| {
            let line = String::from_utf8_lossy(&line?).into_owned();
            on_line(&line);
            if last.len() == LAST_LINES {
                last.pop_front();
            }
            last.push_back(line);
            Ok(())
        });
        let status = child.wait()?;
        ensure!(status.success(), "{program} failed ({status}):\n{}", Vec::from(last).join("\n"));
        read.with_context(|| format!("cannot read the output of {program}"))
    }

    /// Takes `self` so that the command's copies of the pipe close, or reading would never end.
    fn spawn(mut self) -> io::Result<(Child, PipeReader)> {
        let (reader, writer) = io::pipe()?;
        Ok((self.command.stdout(writer.try_clone()?).stderr(writer).spawn()?, reader))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    fn shell(script: &str) -> Tool {
        Tool::new("sh").args(["-ec", script, "sh"])
    }

    #[test]
    fn a_failure_shows_the_status_and_only_the_last_output() {
        let error = shell("seq 1000; echo broken >&2; exit 3").run().unwrap_err().to_string();
        assert!(error.starts_with("sh failed (exit status: 3):\n977\n"), "{error}");
        assert!(error.ends_with("\n1000\nbroken"), "{error}");
    }

    #[test]
    fn a_tool_does_not_inherit_the_environment() {
        let environment = Tool::new("env").output().unwrap();
        for (name, _) in environment.lines().filter_map(|line| line.split_once('=')) {
            assert!(["PATH", "LC_ALL"].contains(&name) || INHERITED.contains(&name), "{name}");
        }
        assert!(environment.contains(PATH));
    }

    #[test]
    fn a_tool_and_its_children_and_mounts_end_with_the_caller() {
        let dir = tempfile::tempdir().unwrap();
        let script = r#"mount -t tmpfs none "$1"; touch "$1/x"; setsid sleep 600 & echo up; wait"#;
        let tool = shell(script).arg(dir.path());
        let caller = std::thread::spawn(move || {
            let (child, mut output) = tool.spawn().unwrap();
            let mut greeting = [0; 3];
            output.read_exact(&mut greeting).unwrap();
            assert_eq!(&greeting, b"up\n");
            (child, output)
        });
        let (mut child, mut output) = caller.join().unwrap();

        assert_eq!(child.wait().unwrap().signal(), Some(Signal::KILL.as_raw()));
        // The pipe ends only when `sleep`, which also holds it, has gone.
        assert_eq!(output.read_to_end(&mut Vec::new()).unwrap(), 0);
        assert!(!dir.path().join("x").exists());
    }
}
