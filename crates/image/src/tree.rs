//! A file system in memory, without the content of its files.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

/// A node's place in its [`Tree`]. Hard links are names that share one.
pub type NodeId = usize;

pub const ROOT: NodeId = 0;

/// Nodes are never removed. One that no name leads to is simply not written.
#[derive(Debug)]
pub struct Tree(Vec<Node>);

#[derive(Debug)]
pub struct Node {
    pub attributes: Attributes,
    pub kind: Kind,
}

#[derive(Debug)]
pub enum Kind {
    Directory(Directory),
    File(Content),
    Symlink(Vec<u8>),
    Device(Device),
}

#[derive(Debug)]
pub struct Directory {
    /// The root is its own parent, so `..` never leaves it.
    pub parent: NodeId,
    pub children: BTreeMap<Box<[u8]>, NodeId>,
}

/// A file reads as zeros wherever it has no piece.
#[derive(Debug, PartialEq, Eq)]
pub struct Content {
    pub size: u64,
    /// In order, not empty and not overlapping.
    pub pieces: Vec<Piece>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Piece {
    pub offset: u64,
    pub length: u64,
    /// Where the bytes are in whatever holds them.
    pub source: u64,
}

/// A special file, with its major and minor numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Char((u32, u32)),
    Block((u32, u32)),
    Fifo,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    /// Permissions, with the setuid, setgid and sticky bits.
    pub mode: u16,
    pub uid: u32,
    pub gid: u32,
    pub mtime: Time,
    pub xattrs: Vec<(Vec<u8>, Vec<u8>)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Time {
    pub seconds: i64,
    pub nanos: u32,
}

impl Node {
    /// An empty directory that belongs to root.
    pub fn directory(parent: NodeId, mode: u16, mtime: Time) -> Self {
        let attributes = Attributes { mode, mtime, ..Attributes::default() };
        Self { attributes, kind: Kind::directory(parent) }
    }
}

impl Kind {
    pub fn directory(parent: NodeId) -> Self {
        Self::Directory(Directory { parent, children: BTreeMap::new() })
    }

    pub fn is_directory(&self) -> bool {
        matches!(self, Self::Directory(_))
    }
}

impl Tree {
    pub fn new() -> Self {
        Self(vec![Node::directory(ROOT, 0o755, Time::default())])
    }

    pub fn node_count(&self) -> usize {
        self.0.len()
    }

    /// Puts a new node in `parent`, in place of whatever had that name.
    pub fn add(&mut self, parent: NodeId, name: &[u8], node: Node) -> NodeId {
        let id = self.0.len();
        self.0.push(node);
        self.link(parent, name, id);
        id
    }

    pub fn link(&mut self, parent: NodeId, name: &[u8], id: NodeId) {
        self.directory_mut(parent).children.insert(name.into(), id);
    }

    pub fn child(&self, parent: NodeId, name: &[u8]) -> Option<NodeId> {
        self.directory(parent).children.get(name).copied()
    }

    pub fn directory(&self, id: NodeId) -> &Directory {
        match &self[id].kind {
            Kind::Directory(directory) => directory,
            _ => unreachable!("only directories are walked into"),
        }
    }

    pub fn directory_mut(&mut self, id: NodeId) -> &mut Directory {
        match &mut self[id].kind {
            Kind::Directory(directory) => directory,
            _ => unreachable!("only directories are walked into"),
        }
    }
}

impl Index<NodeId> for Tree {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.0[id]
    }
}

impl IndexMut<NodeId> for Tree {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.0[id]
    }
}
