//! The calls of a host that shares its object store with others, under a [`Tenure`](crate::Tenure).
//!
//! `elsewhere` is always the stores of the installation's other regions.

use std::path::Path;
use std::time::SystemTime;

use super::Disks;
use crate::control::Request;
use crate::error::Error;
use crate::location::Location;

impl Disks {
    /// Makes a disk's or a head's name this host's, in place of anything that it has of that name.
    /// The highest head in any of the stores, which must all answer, is stored in this host's under
    /// its epoch, and can then be recalled. Gives the time at which its state was first stored.
    ///
    /// The epoch must be above any that the old owner has used for the name.
    pub async fn take_over(
        &self,
        name: &str,
        elsewhere: &[Location],
    ) -> Result<Option<SystemTime>, Error> {
        self.call(Request::TakeOver { name: name.into(), elsewhere: elsewhere.into() }).await
    }

    /// Removes a disk and a head from this host alone, with all that was not sent. For a name that
    /// has changed hands, this must return before the host is given the epoch in which it did.
    pub async fn let_go(&self, name: &str) -> Result<(), Error> {
        self.0.waits.forget(name);
        self.call(Request::LetGo { name: name.into() }).await
    }

    /// Deletes a name's heads in those stores, but for any of a later epoch than this host's.
    pub async fn forget_elsewhere(&self, name: &str, elsewhere: &[Location]) -> Result<(), Error> {
        self.call(Request::ForgetElsewhere { name: name.into(), elsewhere: elsewhere.into() }).await
    }

    /// Publishes snapshots and a folder's files that never change, unless this host has shared or
    /// recalled a head of that name. [`catch_up`](Self::catch_up) waits for it to be sent.
    pub async fn share(
        &self,
        head: &str,
        snapshots: &[String],
        folder: Option<&Path>,
    ) -> Result<(), Error> {
        let (snapshots, folder) = (snapshots.into(), folder.map(Into::into));
        self.call(Request::Share { head: head.into(), snapshots, folder }).await
    }

    /// Writes a shared head's files into `folder`, and then names its snapshots, in place of any of
    /// their names. One that is only `elsewhere` is first copied. Says whether there is such a head.
    pub async fn recall_shared(
        &self,
        head: &str,
        folder: Option<&Path>,
        elsewhere: &[Location],
    ) -> Result<bool, Error> {
        let (folder, elsewhere) = (folder.map(Into::into), elsewhere.into());
        self.call(Request::RecallShared { head: head.into(), folder, elsewhere }).await
    }

    /// Begins a sweep: gives the objects that no head in the store reaches. They then go in batches,
    /// each through [`condemn`](Self::condemn) on every host of the store,
    /// [`delete_condemned`](Self::delete_condemned) on this one, and [`pardon`](Self::pardon) on
    /// every host. Any failure ends the sweep.
    ///
    /// A batch costs each host a look at all that it has, so it should be large: up to 500,000.
    pub async fn list_garbage(&self) -> Result<Vec<String>, Error> {
        self.call(Request::ListGarbage).await
    }

    /// Gives those that nothing on this host refers to. Whatever needs them from now on waits for
    /// the pardon, or for five minutes.
    pub async fn condemn(&self, digests: &[String]) -> Result<Vec<String>, Error> {
        self.call(Request::Condemn { digests: digests.into() }).await
    }

    /// Deletes those that every host has condemned, unless a head has come to reach them. It stops
    /// with an error two minutes after this host listed them or last pardoned.
    pub async fn delete_condemned(&self, digests: &[String]) -> Result<(), Error> {
        self.call(Request::DeleteCondemned { digests: digests.into() }).await
    }

    /// Ends a batch that this host has condemned, whose delete has succeeded or was never begun.
    pub async fn pardon(&self) -> Result<(), Error> {
        self.call(Request::Pardon).await
    }
}
