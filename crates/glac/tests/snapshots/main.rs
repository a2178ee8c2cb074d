//! Snapshots and forks, through the HTTP API, on real guests.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod clocks;
mod commands;
mod content;
mod identity;
mod inheritance;
mod keeping;
mod records;
mod support;
mod trouble;
