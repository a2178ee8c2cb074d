//! A command that belongs to one connection, as under sshd. It ends with its host's link.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use glac_types::{Error, OutputLine, Signal, TtySize};

use crate::calls::{Flow, Hold};
use crate::node::Node;

#[derive(Debug)]
pub struct Login {
    pub(super) node: Arc<Node>,
    pub(super) held: Flow<Hold, ()>,
}

impl Login {
    /// To be read once. Its lines have no offsets, and none is dropped.
    pub async fn output(
        &self,
    ) -> Result<impl Stream<Item = Result<OutputLine, Error>> + use<>, Error> {
        self.node.login_output(self.held.first).await
    }

    /// Returns once the command has taken it, or takes no more. Calls must not overlap.
    pub async fn feed(&self, data: Bytes) -> Result<(), Error> {
        self.node.feed_login(self.held.first, false, stream::iter([Ok(data)]).boxed()).await
    }

    pub async fn end_input(&self) -> Result<(), Error> {
        self.node.feed_login(self.held.first, true, stream::empty().boxed()).await
    }

    pub async fn resize(&self, size: TtySize) -> Result<(), Error> {
        self.node.resize_login(self.held.first, size).await
    }

    pub async fn signal(&self, signal: Signal) -> Result<(), Error> {
        self.node.signal_login(self.held.first, signal).await
    }
}
