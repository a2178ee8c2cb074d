//! What lets several machines be one installation.

mod keyring;
mod leadership;
mod transfer;

pub(crate) use keyring::share_keys;
pub use leadership::Leadership;
pub use transfer::{Transferred, transfer};
