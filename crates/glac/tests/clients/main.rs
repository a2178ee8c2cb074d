//! What agents and people use, on real guests: the code interpreter, MCP, the SDKs and the console.
//!
//! The SDKs and the console have suites of their own, which this gives a server to.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod browsers;
mod code;
mod e2b;
mod large;
mod manual;
mod mcp;
mod sdks;
mod support;
