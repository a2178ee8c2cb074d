//! Writes an ext4 file system from a [`Tree`], in one pass.
//!
//! `mke2fs -d` searches a folder from its start for each name that it adds, so its time grows with
//! the square of a folder's size, and it leaves large folders without an index. Writing the format
//! directly takes linear time, needs no copy of the image on the host, and is repeatable.
//!
//! [`layout`] says where things go, [`superblock`] describes the whole, and the other modules each
//! encode one structure. All numbers are little-endian unless noted. The reference is the kernel's
//! `Documentation/filesystems/ext4`.

mod bytes;
mod directory;
mod disk;
mod extent;
mod folder;
mod hash;
mod inode;
mod layout;
mod superblock;
mod xattr;

use std::fs::File;
use std::io;

use self::directory::Name;
use self::disk::Disk;
use self::extent::Extent;
pub use self::folder::make_ext4;
use self::inode::Inode;
use self::layout::{BLOCK, FIRST_INODE, Layout, ROOT_INODE};
use crate::error::{Error, Result, quoted};
use crate::tree::{Content, Kind, Node, NodeId, ROOT, Tree};

const MAX_LINKS: u32 = 65_000;
const MAX_FILE_BYTES: u64 = u32::MAX as u64 * BLOCK as u64;
const COPY_BYTES: u64 = 1 << 20;

/// Writes `tree` to the empty file `out`. The file system's UUID is derived from `identity`.
/// `read` fills a buffer from the given position of whatever holds a node's content.
pub fn write(
    mut tree: Tree,
    identity: &[u8],
    out: &File,
    mut read: impl FnMut(NodeId, &mut [u8], u64) -> io::Result<()>,
) -> Result<()> {
    if tree.child(ROOT, b"lost+found").is_none() {
        tree.add(ROOT, b"lost+found", Node::directory(ROOT, 0o700, tree[ROOT].attributes.mtime));
    }
    let numbering = Numbering::new(&tree);
    let mut disk = Disk::new(out, Layout::new(numbering.last)?, identity)?;
    let journal = superblock::write_reserved_inodes(&mut disk)?;
    let mut buffer = Vec::new();
    for &(id, name) in &numbering.order {
        let copy = |disk: &mut Disk, content: &Content| {
            copy_content(disk, content, &mut buffer, |buffer, at| read(id, buffer, at))
        };
        write_node(&mut disk, &tree, &numbering, id, copy)
            .map_err(|error| error.context(format!("cannot write {}", quoted(name))))?;
    }
    superblock::finish(disk, &journal)
}

/// The inode number and link count of each node that has a name.
struct Numbering<'a> {
    /// In the order of their numbers, each with one of its names.
    order: Vec<(NodeId, &'a [u8])>,
    numbers: Vec<u32>,
    links: Vec<u32>,
    last: u32,
}

impl<'a> Numbering<'a> {
    /// Siblings get neighbouring numbers and a subtree follows them, so that files which are used
    /// together lie together on the disk.
    fn new(tree: &'a Tree) -> Self {
        let (mut numbers, mut links) = (vec![0; tree.node_count()], vec![0; tree.node_count()]);
        let (mut order, mut last) = (vec![(ROOT, &b"/"[..])], FIRST_INODE - 1);
        (numbers[ROOT], links[ROOT]) = (ROOT_INODE, 1);
        let mut folders = vec![ROOT];
        while let Some(folder) = folders.pop() {
            // Its own `.`, and below, each subfolder's `..`.
            links[folder] += 1;
            for (name, &child) in &tree.directory(folder).children {
                links[child] += 1;
                if numbers[child] == 0 {
                    last += 1;
                    numbers[child] = last;
                    order.push((child, name));
                }
                if tree[child].kind.is_directory() {
                    links[folder] += 1;
                    folders.push(child);
                }
            }
        }
        Self { order, numbers, links, last }
    }
}

fn write_node(
    disk: &mut Disk,
    tree: &Tree,
    numbering: &Numbering,
    id: NodeId,
    copy: impl FnOnce(&mut Disk, &Content) -> Result<Vec<Extent>>,
) -> Result<()> {
    let Node { attributes, kind } = &tree[id];
    let links = match numbering.links[id] {
        links @ ..=MAX_LINKS => links as u16,
        // For a folder, 1 stands for "too many to count".
        _ if kind.is_directory() => 1,
        _ => return Err(Error::invalid("it has over 65,000 hard links; make some of them copies")),
    };
    let (mode_bits, _) = inode::file_type(kind);
    let mut inode = Inode::new(disk, numbering.numbers[id], mode_bits, attributes, links);
    match kind {
        Kind::File(content) => {
            let extents = copy(disk, content)?;
            inode.set_extents(disk, &extents, content.size)?;
        }
        Kind::Directory(folder) => {
            let name = |bytes, id: NodeId| Name {
                bytes,
                inode: numbering.numbers[id],
                file_type: inode::file_type(&tree[id].kind).1,
            };
            let dots = [name(b".", id), name(b"..", folder.parent)];
            let names = folder.children.iter().map(|(bytes, &id)| name(bytes, id)).collect();
            let blocks = directory::encode(dots, names, disk.hash_seed, inode.seed);
            inode.set_directory(disk, &blocks)?;
        }
        Kind::Symlink(target) => inode.set_symlink(disk, target)?,
        Kind::Device(device) => inode.set_device(*device)?,
    }
    inode.set_xattrs(disk, &attributes.xattrs)?;
    inode.write(disk)
}

/// Copies a file's blocks to the disk, except those that hold only zeros.
fn copy_content(
    disk: &mut Disk,
    content: &Content,
    buffer: &mut Vec<u8>,
    mut read: impl FnMut(&mut [u8], u64) -> io::Result<()>,
) -> Result<Vec<Extent>> {
    if content.size > MAX_FILE_BYTES {
        return Err(Error::invalid("it is larger than ext4's limit of 16 TiB; leave it out"));
    }
    let block_bytes = BLOCK as u64;
    let (mut extents, mut pieces, mut end) = (Vec::new(), &content.pieces[..], 0);
    // Each round covers whole blocks, and takes in every piece that reaches into them.
    while let Some(first) = pieces.first() {
        let start = end.max(first.offset / block_bytes * block_bytes);
        end = (first.offset + first.length).next_multiple_of(block_bytes).min(start + COPY_BYTES);
        buffer.clear();
        (start..end).step_by(BLOCK).for_each(|_| buffer.extend_from_slice(&[0; BLOCK]));
        while let Some(piece) = pieces.first().filter(|piece| piece.offset < end) {
            let (from, to) = (piece.offset.max(start), (piece.offset + piece.length).min(end));
            let part = &mut buffer[(from - start) as usize..(to - start) as usize];
            read(part, piece.source + (from - piece.offset))?;
            if to < piece.offset + piece.length {
                break;
            }
            pieces = &pieces[1..];
        }
        for (logical, block) in (start / block_bytes..).zip(buffer.as_chunks().0) {
            if *block != [0; BLOCK] {
                extent::extend(&mut extents, logical as u32, disk.append(block)?);
            }
        }
    }
    Ok(extents)
}
