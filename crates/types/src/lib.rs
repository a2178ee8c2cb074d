//! The requests and answers of Glac's HTTP API, and the rules that a request must keep.
//!
//! Doc comments on these types are the descriptions in the OpenAPI document. Requests are read
//! with [`parse_request`] and [`parse_query`], which refuse unknown fields. Answers are read with
//! plain serde and tolerate them, so that an older client works with a newer server.

mod access;
mod account;
mod check;
mod checkpoint;
mod code;
mod command;
mod drive;
mod egress;
mod error;
mod event;
mod file;
mod host;
mod id;
mod image;
mod mount;
mod output;
mod page;
mod parse;
mod patch;
mod project;
mod run_once;
mod runtime;
mod sandbox;
mod sandbox_request;
mod sandbox_update;
mod secret;
mod service;
mod signal;
mod sleep;
mod snapshot;
mod step;
mod template;
mod usage;

pub use access::*;
pub use account::*;
pub use check::{MAX_ENV_BYTES, MAX_LABELS, PRODUCT_LABEL};
pub use checkpoint::*;
pub use code::*;
pub use command::*;
pub use drive::*;
pub use egress::*;
pub use error::*;
pub use event::*;
pub use file::*;
pub use host::*;
pub use id::*;
pub use image::*;
pub use jiff::Timestamp;
pub use mount::*;
pub use output::*;
pub use page::*;
pub use parse::{MAX_JSON_BYTES, Query, Request, parse_query, parse_request};
pub use patch::*;
pub use project::*;
pub use run_once::*;
pub use runtime::*;
pub use sandbox::*;
pub use sandbox_request::*;
pub use sandbox_update::*;
pub use secret::*;
pub use service::*;
pub use signal::*;
pub use sleep::*;
pub use snapshot::*;
pub use step::*;
pub use template::*;
pub use usage::*;
