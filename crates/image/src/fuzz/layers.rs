//! The input is layers, with [`BETWEEN`] between them. They are merged and written as a root disk.
//!
//! Their headers' checksums are mended first, or hardly any change would be read. With
//! `GLAC_FUZZ_FSCK` set, `e2fsck` must find each disk sound, which is too slow for the search itself.

use std::io::{self, Read};
use std::process::Command;

use tempfile::NamedTempFile;

use crate::archive::decompress;
use crate::digest::Hashing;
use crate::error::{ErrorKind, Result};
use crate::image::Layer;
use crate::{ext4, merge};

const BLOCK: usize = 512;
const BETWEEN: [u8; BLOCK] = [b'='; BLOCK];

/// The limit itself would take minutes to reach.
const MOST_UNPACKED: u64 = 4 << 20;

pub fn run(bytes: &[u8]) {
    match unpack(bytes) {
        Ok(disk) if std::env::var_os("GLAC_FUZZ_FSCK").is_some() => check(&disk),
        Ok(_) => {}
        Err(error) => assert_eq!(error.kind(), ErrorKind::Invalid, "the host is blamed: {error}"),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let file = |path, content| entry(b'0', path, "", content);
    let records = |pairs: &[&str]| {
        let text: String = pairs.iter().map(|it| format!("{:03} {it}\n", it.len() + 5)).collect();
        entry(b'x', "pax", "", &text)
    };
    let acl = "\x02\0\0\0\x01\0\x06\0\0\0\0\0\x04\0\x04\0\0\0\0\0\x20\0\x04\0\0\0\0\0";
    let map = format!("{:\0<512}abc", "2\n10\n2\n9000\n1\n");
    let seeds = [
        vec![entry(b'5', "a", "", ""), file("a/b", "text"), entry(b'1', "c", "a/b", "")],
        vec![entry(b'2', "l", "a/../a", ""), file("l/x", "1"), entry(b'3', "null", "", "")],
        vec![file("a/b", "1"), BETWEEN.into(), file("a/.wh.b", ""), file("a/.wh..wh..opq", "")],
        vec![
            entry(b'L', "", "", &"a/".repeat(99)),
            entry(b'K', "", "", "t"),
            entry(b'2', "", "", ""),
        ],
        vec![records(&["path=lost+found", "uid=70000", "mtime=-1.5", "size=1"]), file("", "1")],
        vec![records(&["SCHILY.xattr.user.a=1", "SCHILY.xattr.security.b=2"]), file("x", "")],
        vec![records(&[&format!("SCHILY.xattr.system.posix_acl_access={acl}")]), file("x", "")],
        vec![records(&["GNU.sparse.size=9999", "GNU.sparse.map=10,2,9000,1"]), file("s", "abc")],
        vec![records(&["GNU.sparse.major=1", "GNU.sparse.realsize=9999"]), file("s", &map)],
    ];
    seeds.iter().map(|entries| entries.concat()).collect()
}

fn entry(kind: u8, path: &str, target: &str, content: &str) -> Vec<u8> {
    let (mut bytes, size) = (vec![0; BLOCK], format!("{:o}", content.len()));
    for (at, text) in [(0, path), (100, "755"), (124, &size), (157, target), (257, "ustar")] {
        bytes[at..at + text.len()].copy_from_slice(text.as_bytes());
    }
    bytes[156] = kind;
    bytes.extend(content.bytes());
    bytes.resize(bytes.len().next_multiple_of(BLOCK), 0);
    bytes
}

fn unpack(bytes: &[u8]) -> Result<NamedTempFile> {
    let mut bytes = bytes.to_vec();
    for header in bytes.as_chunks_mut::<BLOCK>().0.iter_mut().filter(|it| it[257..262] == *b"ustar")
    {
        header[148..156].fill(b' ');
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    let blocks = Vec::from_iter(bytes.chunks(BLOCK));
    let mut layers = Vec::new();
    for stored in blocks.split(|block| **block == BETWEEN).map(<[_]>::concat) {
        let mut unpacked = Hashing::new(decompress(&stored[..])?.take(MOST_UNPACKED));
        let size_bytes = io::copy(&mut unpacked, &mut io::sink())?;
        let layer = Layer { digest: String::new(), diff_id: unpacked.finish(), size_bytes };
        layers.extend((size_bytes < MOST_UNPACKED).then(|| (layer, io::Cursor::new(stored))));
    }

    let (mut spool, disk) = (Vec::new(), NamedTempFile::new()?);
    let tree = merge::layers(layers, &mut spool)?;
    let read = |_, buffer: &mut [u8], at| (&spool[at as usize..]).read_exact(buffer);
    ext4::write(tree, b"", disk.as_file(), read).map(|()| disk)
}

fn check(disk: &NamedTempFile) {
    let output = Command::new("e2fsck").arg("-fn").arg(disk.path()).output().expect("e2fsck runs");
    let said = String::from_utf8_lossy(&output.stdout);
    // Some faults are reported without changing the exit code.
    let is_quiet = said.lines().filter(|line| !line.starts_with("Pass ")).count() == 1;
    assert!(output.status.success() && is_quiet, "{said}");
}

#[test]
fn each_seed_makes_a_sound_disk() {
    seeds().iter().for_each(|seed| check(&unpack(seed).unwrap()));
}
