//! Cubes, on real guests.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod cli;
mod compose;
mod compose_files;
mod deployments;
mod deploys;
mod drives;
mod holds;
mod keyed;
mod mcp;
mod network;
mod restarts;
mod scaling;
mod support;
