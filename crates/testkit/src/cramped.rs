//! A host whose disk is small enough to fill.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::process::Command;

use crate::{Server, output_of};

/// A [stocked](Server::stocked) server whose data folder is a small file system of its own.
pub fn unstarted() -> Server {
    let server = Server::unstarted("data");
    let mut mount = Command::new("mount");
    output_of(mount.args(["-t", "tmpfs", "-o", "size=512m", "tmpfs"]).arg(&server.data_dir));
    server.stocked()
}

/// Takes every byte that is free.
pub fn fill(server: &Server) {
    let mut options = File::options();
    let mut file = options.create(true).append(true).open(server.data_dir.join("ballast")).unwrap();
    let block = vec![0; 1 << 20];
    let error = std::iter::repeat_with(|| file.write_all(&block)).find_map(Result::err).unwrap();
    assert_eq!(error.kind(), ErrorKind::StorageFull);
}

pub fn free(server: &Server, bytes: u64) {
    let file = File::options().write(true).open(server.data_dir.join("ballast")).unwrap();
    file.set_len(file.metadata().unwrap().len().saturating_sub(bytes)).unwrap();
}

pub fn free_bytes(server: &Server) -> u64 {
    let space = rustix::fs::statvfs(&server.data_dir).unwrap();
    space.f_bavail * space.f_frsize
}

pub fn make_room(server: &Server) {
    free(server, u64::MAX);
}
