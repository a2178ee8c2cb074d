//! An instance on another machine: which host has it, and what that last said of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use glac_host::{Policy, Sponsor, Status};
use glac_types::{Error, SandboxId};
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock, watch};
use tokio::time::timeout;

use crate::node::{Node, PATIENCE};
use crate::wire::Link;

#[derive(Debug)]
pub struct Mirror {
    pub id: SandboxId,
    pub sponsor: Arc<dyn Sponsor>,
    /// Held to launch it, move it or remove it.
    pub turn: tokio::sync::Mutex<()>,
    pub(super) policy: Mutex<Policy>,
    /// `None` once it has been removed.
    pub(super) status: watch::Sender<Option<Status>>,
    post: watch::Sender<Post>,
    /// Shared by the calls that could not be taken up again on another host.
    gate: Arc<RwLock<()>>,
}

#[derive(Debug, Clone)]
struct Post {
    node: Arc<Node>,
    presence: Presence,
}

#[derive(Debug, Clone)]
enum Presence {
    /// Calls wait.
    Coming,
    /// Calls go by this link for as long as it is open.
    Here(Stay),
    /// Calls fail, after a moment.
    Away(Error),
}

/// One stretch of time in which an instance is on one host, and that on one link.
#[derive(Debug, Clone)]
pub(super) struct Stay(Arc<Link>, u64);

pub(super) type Pass = OwnedRwLockReadGuard<()>;

impl Mirror {
    /// Until it has been launched there, it is away.
    pub fn new(id: SandboxId, node: Arc<Node>, sponsor: Arc<dyn Sponsor>, status: Status) -> Self {
        let post = watch::Sender::new(Post { presence: Presence::Away(node.unavailable()), node });
        let (turn, policy, gate) = Default::default();
        Self { id, sponsor, turn, policy, status: watch::Sender::new(Some(status)), post, gate }
    }

    pub fn node(&self) -> Arc<Node> {
        self.post.borrow().node.clone()
    }

    /// It is about to be launched on this host.
    pub fn expect_on(&self, node: Arc<Node>) {
        self.post.send_replace(Post { node, presence: Presence::Coming });
    }

    /// It is about to be launched again, unless it has been.
    pub fn expect(&self) {
        if !self.is_here() && !self.is_removed() {
            self.post.send_modify(|post| post.presence = Presence::Coming);
        }
    }

    /// Waits until calls reach it, for as long as one would.
    pub async fn arrival(&self) -> Result<(), Error> {
        self.reach().await.map(drop)
    }

    /// It has been launched by this link.
    pub fn settle(&self, link: Arc<Link>) {
        static STAYS: AtomicU64 = AtomicU64::new(0);
        let number = STAYS.fetch_add(1, Ordering::Relaxed);
        self.post.send_modify(|post| post.presence = Presence::Here(Stay(link, number)));
    }

    pub fn set_away(&self, why: Error) {
        self.post.send_modify(|post| post.presence = Presence::Away(why));
    }

    pub fn set_status(&self, status: Status) {
        self.status.send_modify(|now| now.iter_mut().for_each(|now| now.clone_from(&status)));
    }

    pub fn set_policy(&self, policy: Policy) {
        *self.policy.lock() = policy;
    }

    pub fn set_removed(&self) {
        self.status.send_replace(None);
        self.set_away(Error::not_found("the sandbox has been deleted"));
    }

    pub fn is_removed(&self) -> bool {
        self.status.borrow().is_none()
    }

    /// Whether calls reach it now.
    pub fn is_here(&self) -> bool {
        matches!(&self.post.borrow().presence, Presence::Here(stay) if !stay.0.is_closed())
    }

    /// Keeps new calls waiting while this is held. It waits this long for those under way.
    pub async fn close_gate(&self, patience: Duration) -> Option<OwnedRwLockWriteGuard<()>> {
        let closed = timeout(patience, self.gate.clone().write_owned()).await.ok();
        self.expect_on(self.node());
        closed
    }

    pub(super) async fn pass(&self) -> Pass {
        self.gate.clone().read_owned().await
    }

    pub(super) async fn reach(&self) -> Result<(Arc<Node>, Stay), Error> {
        let mut posts = self.post.subscribe();
        loop {
            let Post { node, presence } = posts.borrow_and_update().clone();
            let why = match presence {
                Presence::Here(stay) if !stay.0.is_closed() => return Ok((node, stay)),
                Presence::Coming => None,
                Presence::Here(_) => Some(node.unavailable()),
                Presence::Away(why) if !why.retryable => return Err(why),
                Presence::Away(why) => Some(why),
            };
            match why {
                Some(why) => drop(timeout(PATIENCE, posts.changed()).await.map_err(|_| why)?),
                None => drop(posts.changed().await),
            }
        }
    }

    /// Resolves when calls reach it again, or it has been removed.
    pub(super) async fn back(&self, since: Option<&Stay>) {
        let is_back = |post: &Post| match &post.presence {
            Presence::Here(stay) => !stay.0.is_closed() && since.is_none_or(|it| !it.is(stay)),
            Presence::Away(why) => !why.retryable,
            Presence::Coming => false,
        };
        drop(self.post.subscribe().wait_for(is_back).await);
    }

    pub(super) fn is_over(&self, stay: &Stay) -> bool {
        stay.0.is_closed()
            || !matches!(&self.post.borrow().presence, Presence::Here(now) if now.is(stay))
    }
}

impl Stay {
    fn is(&self, other: &Self) -> bool {
        self.1 == other.1
    }
}
