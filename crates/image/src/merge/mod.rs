//! Applies a layer to the tree of the layers below it.
//!
//! - `.wh.NAME` hides NAME and `.wh..wh..opq` hides all in its folder. They are known by name
//!   alone, and hide only what lower layers made, so they are applied before the other entries.
//! - A folder over a folder takes the new attributes and keeps the children. In any other pair the
//!   new entry replaces the old, which leaves the old one's other hard links alone.
//! - Symlinks among an entry's parents are followed as they would be in the guest.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::io::{self, Read, Write};

use crate::archive::{Entry, EntryKind};
use crate::error::{Error, Result, quoted};
use crate::image::Layer;
use crate::layer::{self, check_name};
use crate::limits::Budget;
use crate::tree::{Kind, Node, NodeId, ROOT, Time, Tree};

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";
/// Each link that a lookup follows costs its length, and at least the share that allows Linux's 40.
const LINK_ALLOWANCE: usize = 8000;
const MIN_LINK_COST: usize = LINK_ALLOWANCE / 40;

/// Builds the tree of these stored layers, with the content of its files one after another in `spool`.
pub fn layers(
    layers: impl IntoIterator<Item = (Layer, impl Read)>,
    mut spool: impl Write,
) -> Result<Tree> {
    let (mut tree, mut budget, mut spooled) = (Tree::new(), Budget::default(), 0);
    for (layer, stored) in layers {
        let mut entries = Vec::new();
        layer::read(&layer, stored, &mut budget, |mut entry, bytes| {
            if let EntryKind::File(content) = &mut entry.kind {
                content.pieces.iter_mut().for_each(|piece| piece.source += spooled);
                spooled += io::copy(bytes, &mut spool)?;
            }
            entries.push(entry);
            Ok(())
        })?;
        apply(&mut tree, entries, &mut budget)
            .map_err(|error| error.context(format!("layer {}", layer.digest)))?;
    }
    spool.flush()?;
    Ok(tree)
}

/// `entries` have clean paths. Parents that no entry names are charged to `budget`.
fn apply(tree: &mut Tree, entries: Vec<Entry>, budget: &mut Budget) -> Result<()> {
    let (mut markers, entries): (Vec<_>, Vec<_>) = entries
        .into_iter()
        .partition(|entry| names(&entry.path).any(|name| name.starts_with(WHITEOUT)));
    if !markers.is_empty() {
        // Outer ones first, so that none acts through a symlink that another hides.
        markers.sort_by_cached_key(|marker| names(&marker.path).count());
        let replaced: HashSet<_> = entries.iter().map(|entry| &entry.path[..]).collect();
        for marker in &markers {
            hide(tree, &marker.path, &replaced);
        }
    }
    for mut entry in entries {
        let path = std::mem::take(&mut entry.path);
        add(tree, &path, entry, budget)
            .map_err(|error| Error::invalid(format!("cannot unpack {}: {error}", quoted(&path))))?;
    }
    Ok(())
}

fn hide(tree: &mut Tree, marker: &[u8], replaced: &HashSet<&[u8]>) -> Option<()> {
    let (parents, name) = split(marker);
    let mut walk = Walk::new(tree, None);
    let (mut folder, mut walked) = (ROOT, 0);
    for parent in names(parents) {
        walked += parent.len() + 1;
        // Under a link that this layer replaces, the marker is not about the link's target.
        let child = walk.tree.child(folder, parent)?;
        if !walk.tree[child].kind.is_directory() && replaced.contains(&parents[..walked - 1]) {
            return None;
        }
        folder = walk.enter(folder, parent, false).ok()?;
    }
    let children = &mut tree.directory_mut(folder).children;
    if name == OPAQUE {
        children.clear();
    } else {
        children.remove(name.strip_prefix(WHITEOUT)?);
    }
    Some(())
}

fn add(tree: &mut Tree, path: &[u8], entry: Entry, budget: &mut Budget) -> Result<()> {
    let Entry { kind, mut attributes, .. } = entry;
    // These would tell an overlay mount in the guest to hide or redirect files.
    attributes.xattrs.retain(|(name, _)| !name.starts_with(b"trusted.overlay."));
    let (parents, name) = split(path);
    let parent = Walk::new(tree, Some((budget, attributes.mtime))).descend(ROOT, parents, false)?;
    let old = if path.is_empty() { Some(ROOT) } else { tree.child(parent, name) };

    let kind = match (kind, old) {
        (EntryKind::Directory, Some(old)) if tree[old].kind.is_directory() => {
            tree[old].attributes = attributes;
            return Ok(());
        }
        (_, Some(ROOT)) => return Err(broken("the root must be a folder")),
        (EntryKind::HardLink(target), _) => {
            let target = link_target(tree, &target).ok_or_else(|| {
                broken(&format!("it links to {}, which is no file in the image", quoted(&target)))
            })?;
            tree.link(parent, name, target);
            return Ok(());
        }
        (EntryKind::Symlink(target), _) if target.is_empty() => {
            return Err(broken("it is a symlink with no target"));
        }
        (EntryKind::Symlink(target), _) => {
            attributes.mode = 0o777;
            Kind::Symlink(target)
        }
        (EntryKind::Directory, _) => Kind::directory(parent),
        (EntryKind::File(content), _) => Kind::File(content),
        (EntryKind::Device(device), _) => Kind::Device(device),
    };
    tree.add(parent, name, Node { attributes, kind });
    Ok(())
}

fn link_target(tree: &mut Tree, path: &[u8]) -> Option<NodeId> {
    let (parents, name) = split(path);
    let parent = Walk::new(tree, None).descend(ROOT, parents, false).ok()?;
    tree.child(parent, name).filter(|&id| !tree[id].kind.is_directory())
}

/// One lookup of a folder.
struct Walk<'a> {
    tree: &'a mut Tree,
    /// Set if missing folders are to be made, with this time.
    make: Option<(&'a mut Budget, Time)>,
    link_allowance: usize,
}

impl<'a> Walk<'a> {
    fn new(tree: &'a mut Tree, make: Option<(&'a mut Budget, Time)>) -> Self {
        Self { tree, make, link_allowance: LINK_ALLOWANCE }
    }

    fn descend(&mut self, from: NodeId, path: &[u8], in_link: bool) -> Result<NodeId> {
        let from = if path.starts_with(b"/") { ROOT } else { from };
        names(path).try_fold(from, |folder, name| self.enter(folder, name, in_link))
    }

    fn enter(&mut self, folder: NodeId, name: &[u8], in_link: bool) -> Result<NodeId> {
        if name == b".." {
            return Ok(self.tree.directory(folder).parent);
        }
        let child = self.tree.child(folder, name);
        match (child.map(|id| (id, &self.tree[id].kind)), &mut self.make) {
            (Some((id, Kind::Directory(_))), _) => Ok(id),
            (Some((_, Kind::Symlink(target))), _) => {
                self.link_allowance = (self.link_allowance)
                    .checked_sub(target.len().max(MIN_LINK_COST))
                    .ok_or_else(|| broken("its path has too many levels of symlinks"))?;
                self.descend(folder, &target.clone(), true)
            }
            // A file gives way to a folder that an entry implies, but not to one a link implies.
            (old, Some((budget, mtime))) if old.is_none() || !in_link => {
                check_name(name)?;
                budget.spend(0, name.len() as u64)?;
                Ok(self.tree.add(folder, name, Node::directory(folder, 0o755, *mtime)))
            }
            _ => Err(broken(&format!("{} in its path is not a folder", quoted(name)))),
        }
    }
}

fn broken(why: &str) -> Error {
    Error::invalid(format!("{why}; build the image without it"))
}

fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b"."))
}

/// A clean path's parents and last name.
fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match path.iter().rposition(|&byte| byte == b'/') {
        Some(slash) => (&path[..slash], &path[slash + 1..]),
        None => (&[], path),
    }
}
