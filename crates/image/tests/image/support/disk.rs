//! Looks into a disk with e2fsprogs, and never mounts it.

use std::path::PathBuf;
use std::process::Command;

#[derive(Debug)]
pub struct Disk(pub PathBuf);

impl Disk {
    #[track_caller]
    pub fn checked(path: PathBuf) -> Self {
        let output = Command::new("e2fsck").arg("-fn").arg(&path).output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        // Some faults are reported without changing the exit code.
        let clean = said.lines().filter(|line| !line.starts_with("Pass ")).count() == 1;
        assert!(output.status.success() && clean, "{said}{}", output.stderr.escape_ascii());
        Self(path)
    }

    pub fn read(&self, path: &str) -> Vec<u8> {
        self.debugfs(&format!("cat {path}"))
    }

    /// The answer to a `debugfs` request, with each run of white space as one space.
    pub fn ask(&self, request: &str) -> String {
        let answer = self.debugfs(request);
        String::from_utf8_lossy(&answer).split_whitespace().collect::<Vec<_>>().join(" ") + " "
    }

    /// The word after `label` in the answer to `request`.
    #[track_caller]
    pub fn field(&self, request: &str, label: &str) -> String {
        let answer = self.ask(request);
        let (_, rest) = answer.split_once(&format!("{label}: ")).expect(&answer);
        rest.split(' ').next().unwrap().into()
    }

    #[track_caller]
    pub fn assert_says(&self, request: &str, phrases: &[&str]) {
        let answer = self.ask(request);
        for phrase in phrases {
            assert!(answer.contains(phrase), "no {phrase:?} in {answer:?}");
        }
    }

    /// The names in a folder, sorted and joined by spaces.
    pub fn names(&self, path: &str) -> String {
        let listing = self.ask(&format!("ls -p {path}"));
        let mut names: Vec<_> = listing.split(' ').filter_map(|l| l.split('/').nth(5)).collect();
        names.retain(|name| !["", ".", "..", "lost+found"].contains(name));
        names.sort_unstable();
        names.join(" ")
    }

    fn debugfs(&self, request: &str) -> Vec<u8> {
        let mut debugfs = Command::new("debugfs");
        debugfs.env("TZ", "UTC").args(["-R", request]).arg(&self.0).output().unwrap().stdout
    }
}
