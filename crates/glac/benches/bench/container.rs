//! `true` in a container of its own, under runc or gVisor.

use std::fs;
use std::process::{Command, Stdio};

use glac_testkit::{Value, json, output_of};
use tempfile::TempDir;

pub struct Container {
    /// The runtime's program, and its own options.
    runtime: &'static [&'static str],
    bundle: TempDir,
}

impl Container {
    /// runc, and then gVisor if the machine has it.
    pub fn installed() -> Vec<Self> {
        let has_gvisor = Command::new("runsc").arg("--version").output().is_ok();
        let gvisor = has_gvisor.then(|| Self::new(&["runsc", "--network=none"]));
        [Self::new(&["runc"])].into_iter().chain(gvisor).collect()
    }

    fn new(runtime: &'static [&'static str]) -> Self {
        let bundle = tempfile::tempdir().unwrap();
        fs::create_dir_all(bundle.path().join("rootfs/bin")).unwrap();
        fs::copy("/bin/busybox", bundle.path().join("rootfs/bin/true")).unwrap();
        output_of(Command::new("runc").arg("spec").current_dir(&bundle));
        let path = bundle.path().join("config.json");
        let mut config: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        config["process"]["terminal"] = json!(false);
        config["process"]["args"] = json!(["true"]);
        fs::write(path, config.to_string()).unwrap();
        Self { runtime, bundle }
    }

    pub fn name(&self) -> String {
        format!("{} run true", self.runtime[0])
    }

    pub fn run_true(&self) {
        let mut run = Command::new(self.runtime[0]);
        run.args(&self.runtime[1..]).arg("--root").arg(self.bundle.path().join("state"));
        run.args(["run", &format!("glac-bench-{}", std::process::id())]).current_dir(&self.bundle);
        assert!(run.stdin(Stdio::null()).status().unwrap().success(), "{run:?}");
    }
}
