//! The input is layers, which are merged and written as a root disk.
//!
//! Most changes to a tar archive only damage it. So an input is tried both as an archive, whose
//! checksums are mended first, and as a listing: a line for each entry, of its type, path, target
//! and content, and an empty line between layers. PAX records have `|` between them.
//!
//! With `GLAC_FUZZ_FSCK` set, `e2fsck` must find each disk sound, which is too slow for the search.

use std::io::{self, Read};
use std::process::Command;

use tempfile::NamedTempFile;

use crate::archive::decompress;
use crate::digest::Hashing;
use crate::error::{ErrorKind, Result};
use crate::image::Layer;
use crate::{ext4, merge};

const BLOCK: usize = 512;

/// The limit itself would take minutes to reach.
const MOST_UNPACKED: u64 = 4 << 20;

const LISTINGS: [&str; 9] = [
    "5 a\n0 a/b  text\n1 c a/b",
    "2 l a/../a\n0 l/x  1\n3 null",
    "0 a/b  1\n2 l /a\n\n0 l/.wh.b\n0 a/.wh..wh..opq",
    "L   a/b\nK   t\n2",
    "x   path=lost+found/a|uid=70000|mtime=-1.5|size=1\n0   1",
    "x   SCHILY.xattr.user.a=1|SCHILY.xattr.security.b=2|SCHILY.xattr.trusted.c=\n0 x",
    "x   SCHILY.xattr.system.posix_acl_access=\x02\0\0\0\x01\0\x06\0\0\0\0\0\n0 x",
    "x   GNU.sparse.size=9999|GNU.sparse.map=10,2,9000,1\n0 s  abc",
    "x   GNU.sparse.size=17592186040000|GNU.sparse.offset=17592186030000|GNU.sparse.numbytes=1\n0 s  a",
];

pub fn run(bytes: &[u8]) {
    for layers in [vec![bytes.to_vec()], from_listing(bytes)] {
        match unpack(layers) {
            Ok(disk) if std::env::var_os("GLAC_FUZZ_FSCK").is_some() => check(&disk),
            Ok(_) => {}
            Err(error) => assert_eq!(error.kind(), ErrorKind::Invalid, "not the host's: {error}"),
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let map = format!("{:\0<512}abc", "2\n10\n2\n9000\n1\n");
    let inline_map = [
        entry(b"x   GNU.sparse.major=1|GNU.sparse.realsize=9999"),
        entry(format!("0 s  {map}").as_bytes()),
    ];
    let archives = LISTINGS.iter().flat_map(|listing| from_listing(listing.as_bytes()));
    archives.chain([inline_map.concat()]).chain(LISTINGS.map(Vec::from)).collect()
}

fn from_listing(listing: &[u8]) -> Vec<Vec<u8>> {
    let lines = Vec::from_iter(listing.split(|&byte| byte == b'\n'));
    let layer = |lines: &[&[u8]]| lines.iter().flat_map(|line| entry(line)).collect();
    lines.split(|line| line.is_empty()).map(layer).collect()
}

fn entry(line: &[u8]) -> Vec<u8> {
    let mut fields = line.splitn(4, |&byte| byte == b' ');
    let [kind, path, target, content] = [(); 4].map(|()| fields.next().unwrap_or_default());
    let record = |pair: &[u8]| [format!("{:05} ", pair.len() + 7).as_bytes(), pair, b"\n"].concat();
    let content = match kind {
        b"x" => content.split(|&byte| byte == b'|').flat_map(record).collect(),
        _ => content.to_vec(),
    };
    let (mut bytes, size) = (vec![0; BLOCK], format!("{:o}", content.len()));
    let fields = [(0, path), (100, b"0000755"), (124, size.as_bytes()), (156, kind), (157, target)];
    for (at, field) in fields.into_iter().chain([(257, &b"ustar"[..])]) {
        bytes[at..at + 100].iter_mut().zip(field).for_each(|(byte, value)| *byte = *value);
    }
    bytes.extend(content);
    bytes.resize(bytes.len().next_multiple_of(BLOCK), 0);
    bytes
}

fn mend_checksums(archive: &mut [u8]) {
    let blocks = archive.as_chunks_mut::<BLOCK>().0.iter_mut();
    for header in blocks.filter(|block| block[257..262] == *b"ustar") {
        header[148..156].fill(b' ');
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
}

fn unpack(archives: Vec<Vec<u8>>) -> Result<NamedTempFile> {
    let mut layers = Vec::new();
    for mut stored in archives {
        mend_checksums(&mut stored);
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
    seeds().iter().for_each(|seed| run(seed));
    LISTINGS.iter().for_each(|listing| check(&unpack(from_listing(listing.as_bytes())).unwrap()));
}
