//! Sleeping and waking, on real guests.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod causes;
mod conditions;
mod connections;
mod holds;
mod services;
mod settings;
mod storm;
mod support;
mod tiers;
mod timers;
mod trouble;
