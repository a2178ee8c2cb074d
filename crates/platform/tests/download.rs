//! Downloading Firecracker, from a mirror on loopback into a cache of each test's own.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use glac_platform::{Cache, FirecrackerSource};
use glac_testkit::{Releases, output_of};

const ARCHIVE: &str = "/v1.17.0/firecracker-v1.17.0-x86_64.tgz";

fn download(cache: &Path, releases: &Releases, pinned: Option<&str>) -> anyhow::Result<PathBuf> {
    let (url, sha256) = (format!("{}/", releases.url), pinned.map(Into::into));
    Cache::new(cache).prepare_firecracker(&FirecrackerSource { url, sha256 }, &|_| {})
}

#[track_caller]
fn assert_fails_and_keeps_nothing(releases: &Releases, pinned: Option<&str>, words: &str) {
    let cache = tempfile::tempdir().unwrap();
    let error = format!("{:#}", download(cache.path(), releases, pinned).unwrap_err());
    assert!(error.contains(words) && error.contains(&releases.url), "{error}");
    assert_eq!(Cache::new(cache.path()).firecracker().unwrap(), None);
    let find = ["-type", "f", "-not", "-name", "lock"];
    assert_eq!(output_of(Command::new("find").arg(cache.path()).args(find)), "");
}

#[test]
fn the_program_is_downloaded_once_and_anyone_can_run_it() {
    let (cache, releases) = (tempfile::tempdir().unwrap(), Releases::of("program"));
    let program = download(cache.path(), &releases, None).unwrap();
    assert_eq!(fs::read(&program).unwrap(), b"program");
    assert_eq!(fs::metadata(&program).unwrap().mode() & 0o7777, 0o555);
    assert_eq!(releases.take_requests(), [ARCHIVE, &format!("{ARCHIVE}.sha256.txt")]);

    assert_eq!(download(cache.path(), &releases, None).unwrap(), program);
    assert_eq!(Cache::new(cache.path()).firecracker().unwrap(), Some(program));
    assert!(releases.take_requests().is_empty());
}

#[test]
fn an_archive_must_match_the_checksum_beside_it() {
    let releases = Releases::of("program");
    fs::copy(&Releases::of("another").archive, &releases.archive).unwrap();
    assert_fails_and_keeps_nothing(&releases, None, "has the checksum");
    fs::write(&releases.checksum, "").unwrap();
    assert_fails_and_keeps_nothing(&releases, None, "should have one listed");
}

#[test]
fn a_pinned_checksum_replaces_the_published_one() {
    let (cache, releases) = (tempfile::tempdir().unwrap(), Releases::of("program"));
    let wrong = "0".repeat(64);
    assert_fails_and_keeps_nothing(&releases, Some(&wrong), &format!("should have {wrong}"));
    let right = fs::read_to_string(&releases.checksum).unwrap()[..64].to_uppercase();
    download(cache.path(), &releases, Some(&right)).unwrap();
    assert_eq!(releases.take_requests(), [ARCHIVE; 2]);
}

#[test]
fn a_file_that_the_mirror_lacks_is_named() {
    let releases = Releases::of("program");
    fs::remove_file(&releases.checksum).unwrap();
    let missing = format!("(404 Not Found) for url ({}{ARCHIVE}", releases.url);
    assert_fails_and_keeps_nothing(&releases, None, &format!("{missing}.sha256.txt)"));
    fs::remove_file(&releases.archive).unwrap();
    assert_fails_and_keeps_nothing(&releases, None, &format!("{missing})"));
}

#[test]
fn an_archive_without_the_program_is_refused() {
    let linked = Releases::made_by(|program| symlink("LICENSE", program).unwrap());
    for releases in [Releases::made_by(|_| {}), linked] {
        assert_fails_and_keeps_nothing(&releases, None, "holds no release-v1.17.0-x86_64/");
    }
}
