//! The steps of a capture or a checkpoint, as its caller takes them.

use super::link::Link;
use crate::error::Error;

/// A capture that is ready to be taken. Dropping it gives it up.
#[derive(Debug)]
pub struct Capture(pub(super) Link);

/// A capture whose content is settled, but not yet stored. Dropping it gives it up.
#[derive(Debug)]
pub struct TakenCapture(Link);

impl Capture {
    /// Settles the content, in next to no time. Later writes do not reach it.
    pub async fn take(mut self) -> Result<TakenCapture, Error> {
        self.0.step(None).await?;
        Ok(TakenCapture(self.0))
    }
}

impl TakenCapture {
    /// Atomic and durable. It costs what changed since the last capture, and its disks stay in use
    /// meanwhile.
    pub async fn store(self) -> Result<(), Error> {
        self.store_with(async { Ok(()) }).await
    }

    /// The same, for a checkpoint whose files `prepare` has yet to get ready.
    pub async fn store_with<E: From<Error>>(
        mut self,
        prepare: impl Future<Output = Result<(), E>>,
    ) -> Result<(), E> {
        self.0.step(None).await?;
        prepare.await?;
        Ok(self.0.last_step().await?)
    }
}
