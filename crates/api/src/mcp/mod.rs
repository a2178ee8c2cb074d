//! The Model Context Protocol, over its streamable HTTP transport.
//!
//! There are no sessions: each request carries a key and stands alone, so a client lives through a
//! restart of the server. The tools' doc comments are what a model is told.

mod code;
mod commands;
mod cubes;
mod excerpt;
mod files;
mod sandboxes;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use glac_control::Caller;
use glac_types::{Error, MAX_JSON_BYTES};
use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::tool::ToolCallContext;
use rmcp::model::{CallToolRequestParams, CallToolResponse, ContentBlock, IntoContents};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};

use crate::Shared;
use crate::extract::Auth;

/// Most clients give up on a call after a minute.
const USUAL_WAIT: Duration = Duration::from_secs(50);
const LONGEST_WAIT_SECONDS: u32 = 3600;

static TOOLS: LazyLock<ToolRouter<Tools>> = LazyLock::new(|| {
    Tools::sandbox_tools()
        + Tools::command_tools()
        + Tools::file_tools()
        + Tools::code_tools()
        + Tools::cube_tools()
});

#[derive(Clone)]
struct Tools {
    control: Shared,
    caller: Caller,
}

pub async fn serve(
    Auth(caller): Auth,
    State(control): State<Shared>,
    request: Request,
) -> Response {
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(MAX_JSON_BYTES)
        // That check is against DNS rebinding, which gains nothing without a key.
        .disable_allowed_hosts();
    let tools = Tools { control, caller };
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(tools.clone()), sessions, config);
    service.handle(request).await.map(Body::new)
}

#[rmcp::tool_handler(router = TOOLS, name = "glac")]
impl ServerHandler for Tools {
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // A wait that nobody wants any more must not keep its sandbox awake.
        let hung_up = context.ct.clone();
        let call = TOOLS.call(ToolCallContext::new(self, request, context));
        let answer = hung_up.run_until_cancelled(call).await;
        answer.unwrap_or_else(|| Err(ErrorData::internal_error("the call was cancelled", None)))
    }
}

type Outcome<T = String> = Result<T, Refusal>;

/// An error, as a result that the model can read and act on.
struct Refusal(Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoContents for Refusal {
    fn into_contents(self) -> Vec<ContentBlock> {
        vec![ContentBlock::text(excerpt::ends_of(&self.0.message, excerpt::MOST_BYTES))]
    }
}

/// Holds a request to the rules that it would meet over plain HTTP.
fn checked<T: glac_types::Request>(request: T) -> Result<T, Error> {
    request.validate().map(|()| request)
}

fn seconds(field: &str, given: Option<u32>) -> Result<Duration, Error> {
    match given {
        None => Ok(USUAL_WAIT),
        Some(seconds @ ..=LONGEST_WAIT_SECONDS) => Ok(Duration::from_secs(seconds.into())),
        _ => Err(Error::invalid_field(field, format!("is at most {LONGEST_WAIT_SECONDS}"))),
    }
}
