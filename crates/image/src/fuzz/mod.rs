//! What `scripts/fuzz` runs: all that is read of an image.

pub mod layers;
pub mod manifests;
