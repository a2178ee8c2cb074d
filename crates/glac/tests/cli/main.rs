//! The `glac` program, typed into a shell, against a real server.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod commands;
mod copying;
mod host;
mod manual;
mod outages;
mod project;
mod sandboxes;
mod signals;
mod snapshots;
mod templates;
mod terminals;
mod vmms;
