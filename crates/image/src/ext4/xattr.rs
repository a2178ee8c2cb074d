//! Extended attributes, which are kept in the end of the inode if they fit and else in one block.
//!
//! Entries grow from the front and end with four zero bytes; values grow from the back. An entry is
//! a name length, a namespace number, the value's offset, an unused word, the value's size, a hash
//! and the name without its namespace. Entries and values are padded to 4 bytes.

use super::bytes::{put, put16, put32};
use crate::error::{Error, Result};

pub const MAGIC: u32 = 0xea02_0000;

const ACL_ACCESS: u8 = 2;
const ACL_DEFAULT: u8 = 3;
const NAMESPACES: [(&[u8], u8); 5] = [
    (b"user.", 1),
    (b"system.posix_acl_access", ACL_ACCESS),
    (b"system.posix_acl_default", ACL_DEFAULT),
    (b"trusted.", 4),
    (b"security.", 6),
];

pub struct Xattr<'a> {
    namespace: u8,
    name: &'a [u8],
    value: Vec<u8>,
}

/// Sorts as ext4 does, keeps the last value of each name, and leaves out the names that Linux has
/// no place for, such as those from macOS.
pub fn prepare(xattrs: &[(Vec<u8>, Vec<u8>)]) -> Result<Vec<Xattr<'_>>> {
    let mut prepared = Vec::new();
    for (name, value) in xattrs.iter().rev() {
        let known = NAMESPACES
            .iter()
            .find_map(|&(prefix, namespace)| Some((namespace, name.strip_prefix(prefix)?)));
        let Some((namespace, rest)) = known else { continue };
        let is_acl = matches!(namespace, ACL_ACCESS | ACL_DEFAULT);
        let value = if is_acl { compact_acl(value) } else { Some(value.clone()) };
        let well_named = rest.is_empty() == is_acl && name.len() <= 255 && !name.contains(&0);
        let value = value.filter(|_| well_named).ok_or_else(|| {
            Error::invalid("it has a malformed extended attribute; build the image without that")
        })?;
        prepared.push(Xattr { namespace, name: rest, value });
    }
    prepared.sort_by_key(|xattr| (xattr.namespace, xattr.name.len(), xattr.name));
    prepared.dedup_by_key(|xattr| (xattr.namespace, xattr.name));
    Ok(prepared)
}

/// Lays `xattrs` out in `area`, with the entries from `start`. Does nothing if they do not fit.
pub fn place(xattrs: &[Xattr], area: &mut [u8], start: usize) -> bool {
    let padded = |bytes: &[u8]| bytes.len().next_multiple_of(4);
    let needed: usize = xattrs.iter().map(|x| 16 + padded(x.name) + padded(&x.value)).sum();
    if start + needed + 4 > area.len() {
        return false;
    }
    let (mut at, mut value_at) = (start, area.len());
    for Xattr { namespace, name, value } in xattrs {
        value_at -= padded(value);
        put(area, value_at, value);
        let hash = name.iter().fold(0u32, |hash, &byte| hash.rotate_left(5) ^ u32::from(byte));
        let hash = (area[value_at..][..padded(value)].as_chunks().0.iter())
            .fold(hash, |hash, word| hash.rotate_left(16) ^ u32::from_le_bytes(*word));
        put(area, at, &[name.len() as u8, *namespace]);
        put16(area, at + 2, if value.is_empty() { 0 } else { value_at as u16 });
        put32(area, at + 8, value.len() as u32);
        put32(area, at + 12, hash);
        put(area, at + 16, name);
        at += 16 + padded(name);
    }
    true
}

/// System calls pass an ACL as version 2, with a tag, permissions and an id in each entry. ext4
/// stores version 1, in which only entries for a named user or group have the id.
fn compact_acl(acl: &[u8]) -> Option<Vec<u8>> {
    let (entries, []) = acl.strip_prefix(&2u32.to_le_bytes())?.as_chunks::<8>() else {
        return None;
    };
    let mut compact = 1u32.to_le_bytes().to_vec();
    for entry in entries {
        compact.extend_from_slice(match u16::from_le_bytes([entry[0], entry[1]]) {
            0x02 | 0x08 => entry,
            0x01 | 0x04 | 0x10 | 0x20 => &entry[..4],
            _ => return None,
        });
    }
    Some(compact)
}
