//! Volumes, drives and checkpoints, on real guests and a real S3 server.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod checkpoints;
mod databases;
mod drives;
mod losses;
mod manual;
mod mounts;
mod outages;
mod support;
mod volumes;
