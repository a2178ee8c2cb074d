//! The reference registry, `docker-registry`, on loopback.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU8, Ordering};

use tempfile::TempDir;

use crate::{TestImage, eventually, output_of};

/// Dropping it ends the registry.
#[derive(Debug)]
pub struct Registry {
    /// `HOST:PORT`.
    pub address: String,
    login: Option<String>,
    process: Child,
    dir: TempDir,
}

impl Registry {
    pub fn open() -> Self {
        Self::start(None, "")
    }

    /// With a `login` of `username:password` it lets in nobody else. `http` is a further key of
    /// its settings' section of that name.
    pub fn start(login: Option<&str>, http: &str) -> Self {
        static COUNT: AtomicU8 = AtomicU8::new(1);
        // An address of its own, so that once it has ended no other registry answers in its place.
        let host = Ipv4Addr::new(127, 2, 0, COUNT.fetch_add(1, Ordering::Relaxed));
        let dir = tempfile::tempdir().unwrap();
        let mut settings = format!(
            "version: 0.1\nstorage: {{filesystem: {{rootdirectory: store}}}}\n\
             http:\n  addr: {host}:0\n  {http}\n"
        );
        if let Some((user, password)) = login.and_then(|login| login.split_once(':')) {
            let mut htpasswd = Command::new("htpasswd");
            output_of(htpasswd.args(["-Bbc", "users", user, password]).current_dir(&dir));
            settings += "auth: {htpasswd: {realm: test, path: users}}\n";
        }
        fs::write(dir.path().join("settings.yml"), settings).unwrap();

        let log_path = dir.path().join("log");
        let log = File::create(&log_path).unwrap();
        let mut command = Command::new("docker-registry");
        command.args(["serve", "settings.yml"]).current_dir(&dir);
        let process = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let mut registry =
            Self { address: String::new(), login: login.map(Into::into), process, dir };
        eventually("the registry listens", || {
            let log = fs::read_to_string(&log_path).unwrap();
            assert!(registry.process.try_wait().unwrap().is_none(), "the registry ended: {log}");
            let said = log.split_once("listening on ").and_then(|(_, s)| s.split_once(['"', ',']));
            said.map(|(address, _)| registry.address = address.into()).is_some()
        });
        registry
    }

    pub fn reference(&self, name: &str) -> String {
        format!("{}/{name}", self.address)
    }

    /// Gives the digest that the image has there.
    pub fn push(&self, image: &TestImage, name: &str) -> String {
        let digest = self.dir.path().join("digest");
        image.copy_to(&[
            "--dest-tls-verify=false",
            &self
                .login
                .as_ref()
                .map_or("--dest-no-creds".into(), |it| format!("--dest-creds={it}")),
            &format!("--digestfile={}", digest.display()),
            &format!("docker://{}", self.reference(name)),
        ]);
        fs::read_to_string(digest).unwrap()
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}
