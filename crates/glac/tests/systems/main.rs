//! Whole systems, on real guests: systemd, builds, larger disks and the platform's images.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod disks;
mod dockerfiles;
mod large;
mod manual;
mod schedules;
mod steps;
mod support;
mod systemd;
