//! The conversation with one guest's agent.
//!
//! It lasts as long as the guest's memory does, through every sleep and whichever VMs that takes.
//! So nothing that uses a guest needs to know of sleep: a request waits for the guest to run, and
//! the instance's owner wakes it for those that are uses of it.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use glac_protocol::message::{Call, Flush, Resize};
use glac_protocol::{CallError, Client};
use glac_types::Error;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::error::{HostDiskFull, from_guest};

const PATIENCE_FOR_FLUSH: Duration = Duration::from_secs(30);

/// Dropping it fails all calls to the agent.
#[derive(Debug, Default)]
pub struct Session(Agent);

/// The way to a guest for users' calls. It fails them once the guest has stopped.
#[derive(Debug, Clone, Default)]
pub struct Agent {
    pub client: Client,
    state: watch::Sender<State>,
    /// Cancelled when the session ends.
    pub gone: CancellationToken,
}

#[derive(Debug, Default)]
struct State {
    /// The guest is paused because the host's disk is full.
    is_stalled: bool,
    is_asleep: bool,
    sleeps: u64,
    /// The latest for each terminal, of those that came while it slept.
    resizes: BTreeMap<String, Resize>,
}

impl Session {
    /// For a guest that an earlier server put to sleep.
    pub fn asleep() -> Self {
        let session = Self::default();
        session.fall_asleep();
        session
    }

    pub fn agent(&self) -> &Agent {
        &self.0
    }

    pub fn fall_asleep(&self) {
        self.0
            .state
            .send_modify(|state| (state.is_asleep, state.sleeps) = (true, state.sleeps + 1));
    }

    pub fn wake(&self) {
        self.0.state.send_if_modified(|state| {
            for resize in std::mem::take(&mut state.resizes).into_values() {
                drop(self.0.client.send(resize, Bytes::new()));
            }
            std::mem::take(&mut state.is_asleep)
        });
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.0.client.close();
        self.0.gone.cancel();
    }
}

impl Agent {
    pub async fn call<C: Call>(&self, call: C) -> Result<C::Reply, Error> {
        Ok(self.send(call, Bytes::new()).await?.0)
    }

    /// Queues the request before it returns, so several can be in flight in a known order.
    pub fn send<C: Call>(
        &self,
        call: C,
        data: Bytes,
    ) -> impl Future<Output = Result<(C::Reply, Bytes), Error>> + use<C> {
        let pending = self.check_room().map(|()| self.client.send(call, data));
        let agent = self.clone();
        async move { agent.unless_stalled(pending?).await }
    }

    pub async fn unless_stalled<T>(
        &self,
        calls: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, Error> {
        tokio::select! {
            biased;
            reply = calls => reply.map_err(from_guest),
            full = self.stalled() => Err(full.meanwhile("this call may yet take effect")),
        }
    }

    /// A terminal gives its size whenever it attaches, so this neither wakes the guest nor waits
    /// for it to wake.
    pub async fn resize(&self, resize: Resize) -> Result<(), Error> {
        let is_put_off = self.state.send_if_modified(|state| {
            state.resizes.extend(state.is_asleep.then(|| (resize.id.clone(), resize.clone())));
            state.is_asleep
        });
        if is_put_off {
            return Ok(());
        }
        tokio::select! {
            biased;
            done = self.call(resize) => done,
            () = self.until(|state| state.is_asleep) => Ok(()),
        }
    }

    /// Has the guest write out what it has cached, in case its memory is lost while it sleeps. A
    /// guest that will not, or not in time, sleeps all the same.
    pub async fn flush(&self) {
        let _ = timeout(PATIENCE_FOR_FLUSH, self.call(Flush {})).await;
    }

    pub fn is_asleep(&self) -> bool {
        self.state.borrow().is_asleep
    }

    /// How often the guest has fallen asleep.
    pub fn sleeps(&self) -> u64 {
        self.state.borrow().sleeps
    }

    pub async fn awake(&self) {
        self.until(|state| !state.is_asleep).await;
    }

    pub fn check_room(&self) -> Result<(), HostDiskFull> {
        if self.state.borrow().is_stalled { Err(HostDiskFull) } else { Ok(()) }
    }

    pub fn set_stalled(&self, is: bool) {
        self.state.send_if_modified(|state| std::mem::replace(&mut state.is_stalled, is) != is);
    }

    pub async fn unstalled(&self) {
        self.until(|state| !state.is_stalled).await;
    }

    /// Resolves when the guest is paused because the host's disk is full.
    pub async fn stalled(&self) -> HostDiskFull {
        self.until(|state| state.is_stalled).await;
        HostDiskFull
    }

    async fn until(&self, holds: impl FnMut(&State) -> bool) {
        drop(self.state.subscribe().wait_for(holds).await);
    }
}
