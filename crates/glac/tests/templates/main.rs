//! Templates, pools and services, on real guests.
//!
//! Each new service, size or named template costs a boot, so tests share them where they can.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod named;
mod named_builds;
mod pools;
mod readiness;
mod services;
mod support;
mod unnamed;
mod warming;
