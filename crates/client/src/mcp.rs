//! The Model Context Protocol, for `glac mcp` to pass on.

use serde::Serialize;
use serde_json::{Value, json};

use crate::retry::Repeat;
use crate::{Client, Result};

impl Client {
    /// Sends one request to the server's `/mcp`, and gives the whole JSON-RPC answer. That keeps
    /// no sessions, so there is nothing to set up first.
    pub async fn mcp(&self, method: &str, params: impl Serialize) -> Result<Value> {
        let request = self
            .request_at(reqwest::Method::POST, ["mcp"])
            .header("Accept", "application/json, text/event-stream")
            .header("MCP-Protocol-Version", "2025-11-25")
            .json(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        let repeat = if method == "tools/call" { Repeat::IfRefused } else { Repeat::Harmless };
        self.call(repeat, request).await
    }
}
