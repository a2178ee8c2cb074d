//! What a sandbox does for its user, through the HTTP API, on real guests.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod commands;
mod files;
mod http;
mod images;
mod machine;
mod output;
mod records;
mod secrets;
mod stopping;
mod support;
mod terminals;
mod transfers;
