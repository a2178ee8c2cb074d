//! The flags for a guest's settings and for how it is stopped, which sandboxes and cubes share.

use std::net::IpAddr;

use glac_types::{Signal, Ulimit};

use super::Draft;
use crate::values::{self, parse_size};

#[derive(Debug, clap::Args)]
pub(super) struct RuntimeFlags {
    /// Limit a resource for each command, such as nofile=4096
    #[arg(long, alias = "ulimits", value_name = "NAME=SOFT[:HARD]", value_parser = values::ulimit)]
    ulimit: Vec<(String, Ulimit)>,
    /// Set a kernel parameter
    #[arg(long, alias = "sysctls", value_name = "NAME=VALUE", value_parser = values::key_value)]
    sysctl: Vec<(String, String)>,
    /// Mount a tmpfs
    #[arg(long, value_name = "PATH[:OPTIONS]")]
    tmpfs: Vec<String>,
    /// Use this name server
    #[arg(long, value_name = "ADDRESS")]
    dns: Vec<IpAddr>,
    /// The size of /dev/shm
    #[arg(long, alias = "shm-size-bytes", value_name = "SIZE", value_parser = parse_size)]
    shm_size: Option<u64>,
}

#[derive(Debug, clap::Args)]
pub(super) struct StopFlags {
    /// What processes are sent before a restart or deletion [default: the image's, else TERM]
    #[arg(long, value_name = "SIGNAL")]
    stop_signal: Option<Signal>,
    /// How long processes have to end before they are killed [default: 10000]
    #[arg(long, alias = "grace-ms", value_name = "MS")]
    stop_grace_ms: Option<u64>,
    /// The same in seconds
    #[arg(long, value_name = "SECONDS", conflicts_with = "stop_grace_ms")]
    stop_timeout: Option<u32>,
}

impl RuntimeFlags {
    pub(super) fn write(self, draft: &mut Draft) {
        let mount = |text: &String| {
            let (path, options) = text.split_once(':').unwrap_or((text, ""));
            (path.to_owned(), options.to_owned())
        };
        draft.extend("runtime.ulimits", self.ulimit);
        draft.extend("runtime.sysctls", self.sysctl);
        draft.extend("runtime.tmpfs", self.tmpfs.iter().map(mount));
        draft.set("runtime.dns", Some(self.dns).filter(|servers| !servers.is_empty()));
        draft.set("runtime.shm_size_bytes", self.shm_size);
    }
}

impl StopFlags {
    pub(super) fn write(self, draft: &mut Draft) {
        let timeout_ms = self.stop_timeout.map(|seconds| u64::from(seconds) * 1000);
        draft.set("stop.signal", self.stop_signal);
        draft.set("stop.grace_ms", self.stop_grace_ms.or(timeout_ms));
    }
}
