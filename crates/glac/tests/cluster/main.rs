//! Clusters of real hosts with real guests, on PostgreSQL and an S3 server.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod clients;
mod entries;
mod faults;
mod fencing;
mod history;
mod hosts;
mod migration;
mod moves;
mod network;
mod probe;
mod regions;
mod restarts;
mod shared;
mod stores;
mod support;
mod takeover;
