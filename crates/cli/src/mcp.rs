//! `glac mcp`. The tools are the server's own, so that both transports always have the same.

use anyhow::Result;
use glac_client::Client;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock,
    Implementation, ListToolsResult, PaginatedRequestParams, ProtocolVersion, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::show;

pub(crate) async fn serve(client: Client) -> Result<()> {
    Relay(client).serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}

struct Relay(Client);

impl ServerHandler for Relay {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("glac", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let answer = self.0.mcp("tools/list", json!({})).await;
        let answer = answer.map_err(|error| failure(show::chain(&error.into())))?;
        let mut list = ListToolsResult::with_all_items(open::<ListToolsResult>(answer)?.tools);
        if context.protocol_version() >= Some(ProtocolVersion::V_2026_07_28) {
            (list.ttl_ms, list.cache_scope) = (Some(0), Some(CacheScope::Public));
        }
        Ok(list)
    }

    async fn call_tool(
        &self,
        CallToolRequestParams { name, arguments, .. }: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let params = json!({"name": name, "arguments": arguments.unwrap_or_default()});
        let answer = context.ct.run_until_cancelled(self.0.mcp("tools/call", params)).await;
        let result = match answer.ok_or_else(|| failure("the call was cancelled".into()))? {
            Ok(answer) => open::<CallToolResult>(answer)?,
            Err(error) => {
                CallToolResult::error(vec![ContentBlock::text(show::chain(&error.into()))])
            }
        };
        // Made anew, since this client may speak another version of the protocol than the relay.
        Ok(match result.is_error {
            Some(true) => CallToolResult::error(result.content).into(),
            _ => CallToolResult::success(result.content).into(),
        })
    }
}

fn open<T: DeserializeOwned>(answer: Value) -> Result<T, ErrorData> {
    let unreadable = |error| failure(format!("the server's answer cannot be read: {error}"));
    match answer.get("error") {
        Some(error) => Err(ErrorData::deserialize(error).unwrap_or_else(unreadable)),
        None => T::deserialize(&answer["result"]).map_err(unreadable),
    }
}

fn failure(message: String) -> ErrorData {
    ErrorData::internal_error(message, None)
}
