//! A typed, asynchronous client for as much of Glac's HTTP API as the `glac` program uses.
//!
//! Wherever a method takes a sandbox, template or snapshot, a name works as well as an id. A call
//! is repeated after a retryable error or `moved`. After a broken connection or `node_unavailable`,
//! it is repeated only if that cannot do its work twice. Output and terminals carry on from their
//! position, so they outlast a restart of the server.

mod access;
mod accounts;
mod apps;
mod code;
mod commands;
mod drives;
mod error;
mod events;
mod files;
mod hosts;
mod images;
mod lines;
mod mcp;
mod output;
mod projects;
mod retry;
mod sandboxes;
mod secrets;
mod settings;
mod snapshots;
mod templates;
mod terminal;
mod transport;
mod upload;
mod usage;

pub use apps::AppLogs;
pub use code::CodeLines;
pub use error::{Error, Result};
pub use events::Events;
pub use files::{Download, Watch};
pub use output::{Output, OutputReader};
pub use settings::Settings;
pub use terminal::Terminal;
pub use transport::Client;
pub use upload::Upload;
