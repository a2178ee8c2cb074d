//! Reads Compose files as deployments of cubes. It knows nothing of servers or terminals.
//!
//! `files` finds the files and makes one tree of them, with its variables filled in. `project` and
//! `service` then take from that tree each key that they can honour. Whatever they leave is reported
//! by its path, so no key can be dropped in silence.
//!
//! `.env` files and sizes are written the same way in Docker's flags, so their readers are public.

mod build;
pub mod env_file;
mod files;
mod interpolate;
mod machine;
mod merge;
mod network;
mod node;
mod overrides;
mod process;
mod project;
mod service;
mod size;
mod storage;
mod unsupported;
mod words;

use std::collections::BTreeMap;

use anyhow::Result;
pub use build::Build;
pub use files::Selection;
pub use project::Project;
pub use size::parse_size;
pub use storage::Volume;

use crate::files::Files;
use crate::node::Report;

/// Variables and their values.
pub type Variables = BTreeMap<String, String>;

/// Reads a project. The error lists every key that stands in the way.
pub fn load(selection: &Selection) -> Result<Project> {
    let (files, report) = (Files::read(selection)?, Report::default());
    let tree = files.merged(&report);
    report.check()?;
    let project = project::read(&files, &tree, &report);
    report.check()?;
    Ok(Project { warnings: report.into_warnings(), ..project })
}

/// Its name alone, which even a project that cannot be deployed has.
pub fn project_name(selection: &Selection) -> Result<String> {
    match &selection.name {
        Some(name) => Ok(plain_name(name)),
        None => Ok(plain_name(&Files::read(selection)?.name)),
    }
}

/// What Glac calls the cube, drive or image that Compose calls `name`.
pub fn plain_name(name: &str) -> String {
    name.to_ascii_lowercase().replace(['_', '.', '/', ':'], "-")
}

#[cfg(test)]
fn property_config() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
