//! Guests' network, links and SSH, with real clients. Other machines are played by namespaces.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod cli;
mod egress;
mod firewalls;
mod isolation;
mod links;
mod project;
mod restarts;
mod ssh;
mod streams;
mod support;
mod tls;
mod tokens;
