//! What lets several machines be one installation.
//!
//! One control plane at a time has the [`leadership`]. Its [`roster`] has a [`berth`] for each host,
//! which comes in by [`joining`] and is heard in a [`session`]. A sandbox is given a host by
//! [`placement`] and gets there by [`delivery`], with its drives' [`homes`] and its entry in the
//! [`directory`], where each cube has an [`entrance`] too. It leaves by a [`drain`] or a [`takeover`],
//! after which its host is up for [`retirement`].
//!
//! Besides, the object stores get a [`sweep`], control planes share a [`keyring`], and a single
//! machine becomes a cluster by a [`transfer`](mod@transfer).

mod berth;
mod delivery;
mod directory;
mod drain;
mod entrance;
mod homes;
mod joining;
mod keyring;
mod leadership;
mod placement;
mod retirement;
mod roster;
mod session;
mod sweep;
mod takeover;
mod transfer;

pub(crate) use entrance::Entrance;
pub(crate) use keyring::share_keys;
pub use leadership::Leadership;
pub(crate) use placement::Need;
pub(crate) use roster::Cluster;
pub use roster::Settings;
pub use session::Passed;
pub use transfer::{Transferred, transfer};
