//! The bytes on `/dev/fuse`, as `<linux/fuse.h>` gives them for protocol 7.31.
//!
//! One `read` yields one request, and one `write` is one reply. Integers are in the host's order.
//!
//! ```text
//! request  length:u32 opcode:u32 unique:u64 node:u64 uid:u32 gid:u32 thread:u32 (4 bytes) body
//! reply    length:u32 -errno:i32 unique:u64 body
//! ```
//!
//! A reply whose `unique` is 0 is a notification, with its code in place of the error.

use rustix::io::Errno;

pub const ROOT: u64 = 1;
/// The most data in one read or write.
pub const MAX_IO: usize = 512 << 10;
/// Room for any request, or the body of any reply.
pub const BUFFER: usize = MAX_IO + 4096;
pub const NOTIFY_RESEND: i32 = 7;

const REQUEST_HEADER: usize = 40;
const REPLY_HEADER: usize = 16;
const ATTRIBUTES_VALID_SECONDS: u64 = 3600;

#[derive(Debug)]
pub struct Request<'a> {
    pub unique: u64,
    pub node: u64,
    /// That makes it, as `/proc` knows it.
    pub thread: u32,
    /// Of the open file that a write, an allocation or a sync is for.
    pub handle: u64,
    pub operation: Operation<'a>,
}

#[derive(Debug)]
pub enum Operation<'a> {
    Init,
    Lookup {
        name: &'a [u8],
    },
    GetAttributes,
    /// Holds the new size, if that is all that is to be set.
    SetAttributes(Option<u64>),
    Open {
        user: u32,
    },
    Read {
        offset: u64,
        length: usize,
    },
    Write {
        offset: u64,
        data: &'a [u8],
    },
    Allocate {
        offset: u64,
        length: u64,
        mode: u32,
    },
    Sync,
    Release,
    OpenDirectory,
    ReadDirectory {
        offset: u64,
        length: usize,
    },
    ReleaseDirectory,
    StatFileSystem,
    /// `FORGET`, `INTERRUPT` and `BATCH_FORGET`, which take no reply.
    Advice,
    Unsupported,
}

impl<'a> Request<'a> {
    /// `None` if the request is cut short.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let body = bytes.get(REQUEST_HEADER..)?;
        // Reads, writes and allocations all begin `handle:u64 offset:u64`, then a length.
        let (offset, length) = (u64_at(body, 8), u32_at(body, 16).map(|n| n as usize));
        let operation = match u32_at(bytes, 4)? {
            1 => Operation::Lookup { name: body.strip_suffix(b"\0")? },
            2 | 36 | 42 => Operation::Advice,
            3 => Operation::GetAttributes,
            4 => Operation::SetAttributes(u64_at(body, 16).filter(|_| sets_size(body))),
            14 => Operation::Open { user: u32_at(bytes, 24)? },
            15 => Operation::Read { offset: offset?, length: length? },
            16 => Operation::Write { offset: offset?, data: body.get(40..)?.get(..length?)? },
            17 => Operation::StatFileSystem,
            18 => Operation::Release,
            20 => Operation::Sync,
            26 => Operation::Init,
            27 => Operation::OpenDirectory,
            28 => Operation::ReadDirectory { offset: offset?, length: length? },
            29 => Operation::ReleaseDirectory,
            43 => Operation::Allocate {
                offset: offset?,
                length: u64_at(body, 16)?,
                mode: u32_at(body, 24)?,
            },
            _ => Operation::Unsupported,
        };
        let handle = u64_at(body, 0).unwrap_or_default();
        let (unique, node) = (u64_at(bytes, 8)?, u64_at(bytes, 16)?);
        Some(Self { unique, node, thread: u32_at(bytes, 32)?, handle, operation })
    }
}

/// Whether a `fuse_setattr_in` has a size, and no mode, user or group.
fn sets_size(body: &[u8]) -> bool {
    u32_at(body, 0).is_some_and(|valid| valid & 0b1111 == 0b1000)
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    bytes.get(at..)?.first_chunk().copied().map(u32::from_ne_bytes)
}

fn u64_at(bytes: &[u8], at: usize) -> Option<u64> {
    bytes.get(at..)?.first_chunk().copied().map(u64::from_ne_bytes)
}

/// What `stat` shows of a file or of the root.
pub struct Attributes {
    pub node: u64,
    pub size: u64,
    pub mode: u32,
}

/// A structure for the kernel, built field by field.
#[derive(Default)]
pub struct Body(pub Vec<u8>);

impl Body {
    pub fn header(unique: u64, status: i32, body_length: usize) -> Self {
        Self::default().u32((REPLY_HEADER + body_length) as u32).u32(status as u32).u64(unique)
    }

    /// `fuse_init_out`
    pub fn init() -> Self {
        const BIG_WRITES: u32 = 1 << 5;
        const PARALLEL_DIROPS: u32 = 1 << 18;
        const MAX_PAGES: u32 = 1 << 22;
        // Twice what `MAX_IO` fills, so that a caller's unaligned buffers do not split requests.
        let max_pages = (2 * MAX_IO / 4096) as u16;
        let version = Self::default().u32(7).u32(31);
        let features = version.u32(0).u32(BIG_WRITES | PARALLEL_DIROPS | MAX_PAGES);
        features.zeros(4).u32(MAX_IO as u32).u32(1).bytes(&max_pages.to_ne_bytes()).zeros(34)
    }

    /// `fuse_entry_out`. The name is never cached, because a disk can be replaced under it.
    pub fn entry(file: &Attributes) -> Self {
        Self::default().u64(file.node).zeros(16).u64(ATTRIBUTES_VALID_SECONDS).zeros(8).stat(file)
    }

    /// `fuse_attr_out`
    pub fn attributes(file: &Attributes) -> Self {
        Self::default().u64(ATTRIBUTES_VALID_SECONDS).zeros(8).stat(file)
    }

    /// `fuse_open_out`. Direct I/O keeps a second copy of the data out of the page cache.
    pub fn opened(handle: u64, direct_io: bool) -> Self {
        Self::default().u64(handle).u32(direct_io.into()).zeros(4)
    }

    /// `fuse_write_out`
    pub fn written(length: usize) -> Self {
        Self::default().u32(length as u32).zeros(4)
    }

    /// `fuse_statfs_out`, of a file system that has no space of its own.
    pub fn file_system() -> Self {
        Self::default().zeros(40).u32(4096).u32(255).u32(4096).zeros(28)
    }

    /// `fuse_dirent`, for a regular file. A listing resumes from `next`.
    pub fn directory_entry(node: u64, next: u64, name: &str) -> Self {
        let fixed = Self::default().u64(node).u64(next).u32(name.len() as u32);
        let padding = name.len().next_multiple_of(8) - name.len();
        fixed.u32(libc::DT_REG.into()).bytes(name.as_bytes()).zeros(padding)
    }

    /// `fuse_attr`. It shows one block: `du` would count a disk twice if it showed all, and `tar`
    /// takes a file with none for a single hole.
    fn stat(self, file: &Attributes) -> Self {
        let (uid, gid) = (rustix::process::geteuid(), rustix::process::getegid());
        let sizes = self.u64(file.node).u64(file.size).u64(1).zeros(36);
        sizes.u32(file.mode).u32(1).u32(uid.as_raw()).u32(gid.as_raw()).u32(0).u32(4096).u32(0)
    }

    fn u32(self, value: u32) -> Self {
        self.bytes(&value.to_ne_bytes())
    }

    fn u64(self, value: u64) -> Self {
        self.bytes(&value.to_ne_bytes())
    }

    fn zeros(self, count: usize) -> Self {
        self.bytes(&[0; 64][..count])
    }

    fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }
}

/// The error field of a reply.
pub fn status(errno: Errno) -> i32 {
    -errno.raw_os_error()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_have_the_sizes_of_the_kernels_structures() {
        let file = Attributes { node: 2, size: 0, mode: 0 };
        assert_eq!(Body::header(1, 0, 0).0.len(), REPLY_HEADER);
        assert_eq!(Body::init().0.len(), 64);
        assert_eq!(Body::entry(&file).0.len(), 128);
        assert_eq!(Body::attributes(&file).0.len(), 104);
        assert_eq!(Body::opened(0, true).0.len(), 16);
        assert_eq!(Body::file_system().0.len(), 80);
        assert_eq!(Body::directory_entry(2, 2, "nine-long").0.len(), 40);
    }

    #[test]
    fn a_request_that_is_cut_short_is_refused() {
        let header = Body::default().u32(83).u32(16).u64(5).u64(9).zeros(16);
        let write = header.u64(0).u64(4096).u32(3).zeros(20).bytes(b"abc").0;
        assert!(matches!(
            Request::parse(&write),
            Some(Request {
                unique: 5,
                node: 9,
                thread: 0,
                handle: 0,
                operation: Operation::Write { offset: 4096, data: b"abc" }
            })
        ));
        assert!((0..write.len()).all(|length| Request::parse(&write[..length]).is_none()));
    }
}
