//! Taking turns, and the cluster of the tests in which no lease runs out.

use std::ops::Deref;
use std::sync::{Mutex, MutexGuard, PoisonError};

use glac_testkit::{Cluster, Node, Server, eventually, json, slowness};

use crate::support::*;

static TURN: Mutex<Option<Shared>> = Mutex::new(None);

/// A test holds this from before it has a cluster, since another's load could cost a host its lease.
pub fn turn() -> MutexGuard<'static, Option<Shared>> {
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A test leaves its hosts ready and empty. It has the image, and nothing in `ap`.
pub struct Shared {
    pub na: [Node; 2],
    pub eu: Node,
    pub cluster: Cluster,
}

impl Shared {
    fn start() -> Self {
        let cluster = Cluster::started(30 * slowness());
        let first = cluster.host("n1", "na");
        import_image(&cluster.control);
        // The first host builds the template before any other could.
        drop(small(&cluster.control, json!({})));
        until_sent(&first);
        Self { na: [first, cluster.host("n2", "na")], eu: cluster.host("e1", "eu"), cluster }
    }

    pub fn control(&self) -> &Server {
        &self.cluster.control
    }

    pub fn entries(&self) -> [&Node; 4] {
        [&self.cluster.control, &self.na[0], &self.na[1], &self.eu]
    }

    /// What `make` puts in `na` goes to this host, as does all that is there already.
    pub fn only_on<T>(&self, host: &Node, make: impl FnOnce() -> T) -> T {
        let other = self.na.iter().find(|it| it.name != host.name).unwrap();
        self.control().drain(other);
        let made = make();
        self.control().readmit(other);
        made
    }
}

pub fn shared() -> Borrowed {
    let mut turn = turn();
    let shared = turn.get_or_insert_with(Shared::start);
    shared.cluster.enter();
    let is_empty = |host: &&Node| shared.control().host(host)["sandboxes"] == 0;
    eventually("the last test's sandboxes have gone", || {
        shared.entries()[1..].iter().all(is_empty)
    });
    Borrowed(turn)
}

pub struct Borrowed(MutexGuard<'static, Option<Shared>>);

impl Deref for Borrowed {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        self.0.as_ref().unwrap()
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        // This shows its logs, and gives the next test a sound one.
        if std::thread::panicking() {
            *self.0 = None;
        }
    }
}
