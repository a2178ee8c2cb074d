//! Sharing a server and operating it: keys, plans, metering, events, backups and the package.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod admission;
mod authorisation;
mod backups;
mod caps;
mod cli;
mod events;
mod keys;
mod metering;
mod observing;
mod package;
mod plans;
mod schema;
mod support;
