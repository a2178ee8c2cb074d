//! Work done once in a template, so that none of its copies has to.

use std::path::Path;
use std::sync::Arc;

use glac_protocol::message::Fault;

use super::etc;
use crate::commands::{Commands, DEFAULT_PATH};

/// What starting a shell reads, where the common distributions keep it.
const COMMON_FILES: [&str; 9] = [
    "/bin/sh",
    "/etc/ld.so.cache",
    "/etc/ld.so.preload",
    "/lib/ld-musl-x86_64.so.1",
    "/lib/x86_64-linux-gnu/libc.so.6",
    "/lib64/ld-linux-x86-64.so.2",
    "/lib64/libc.so.6",
    "/root",
    "/usr/lib/libc.so.6",
];

/// Brings them into the page cache. That a file is missing is worth caching too.
pub fn read_common_files() {
    let programs =
        DEFAULT_PATH.split(':').flat_map(|dir| ["sh", "true"].map(|p| Path::new(dir).join(p)));
    for path in COMMON_FILES.into_iter().map(Into::into).chain(programs) {
        etc::read(path);
    }
}

/// Runs a command, which leaves a cgroup, heap and kernel caches ready for the next. The program is
/// the agent's own, which only says that it has no job: the image's might do anything.
pub async fn rehearse(commands: &Arc<Commands>) -> Result<(), Fault> {
    commands.run_own(&[glac_protocol::AGENT_PROGRAM]).await.map(drop)
}
