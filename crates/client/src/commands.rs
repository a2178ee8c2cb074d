//! Starting, feeding and signalling commands.

use bytes::Bytes;
use glac_types::{
    CommandRequest, Exec, ExecId, ExecList, KillRequest, SERVICE_ALIAS, Signal, StdinQuery,
    WaitQuery,
};
use reqwest::{Method, RequestBuilder};

use crate::retry::Repeat;
use crate::{Client, Result};

impl Client {
    /// Starts a command.
    pub async fn start_exec(&self, sandbox: &str, command: &CommandRequest) -> Result<Exec> {
        self.create(&["sandboxes", sandbox, "exec"], command).await
    }

    /// The commands that are running, and the ended ones that are still kept.
    pub async fn execs(&self, sandbox: &str) -> Result<Vec<Exec>> {
        let request = self.request(Method::GET, &["sandboxes", sandbox, "exec"])?;
        self.list(request, |page: ExecList| (page.execs, page.next_cursor)).await
    }

    pub async fn exec(&self, sandbox: &str, exec: &ExecId) -> Result<Exec> {
        self.call(Repeat::Harmless, self.exec_request(Method::GET, sandbox, exec, None)?).await
    }

    /// The latest run of a sandbox's service.
    pub async fn service(&self, sandbox: &str) -> Result<Exec> {
        self.get(&["sandboxes", sandbox, "exec", SERVICE_ALIAS]).await
    }

    /// The command, once it has ended.
    pub async fn wait_for_exec(&self, sandbox: &str, exec: &ExecId) -> Result<Exec> {
        let request = self.exec_request(Method::GET, sandbox, exec, None)?;
        self.call(Repeat::Harmless, request.query(&WaitQuery { wait: true })).await
    }

    /// Feeds a command, and returns once it has taken the data. `close` then ends its input.
    ///
    /// `offset` is the length of all the input before it, so that no byte arrives twice.
    pub async fn feed(
        &self,
        sandbox: &str,
        exec: &ExecId,
        offset: u64,
        data: Bytes,
        close: bool,
    ) -> Result<Exec> {
        let query = StdinQuery { close, offset: Some(offset) };
        let request = self.exec_request(Method::POST, sandbox, exec, Some("stdin"))?;
        self.call(Repeat::Harmless, request.query(&query).body(data)).await
    }

    /// Signals a command's process group.
    pub async fn kill(&self, sandbox: &str, exec: &ExecId, signal: Signal) -> Result<Exec> {
        let request = self.exec_request(Method::POST, sandbox, exec, Some("kill"))?;
        self.call(Repeat::IfRefused, request.json(&KillRequest { signal })).await
    }

    pub(crate) fn exec_request(
        &self,
        method: Method,
        sandbox: &str,
        exec: &ExecId,
        action: Option<&str>,
    ) -> Result<RequestBuilder> {
        let mut segments = vec!["sandboxes", sandbox, "exec", exec.as_str()];
        segments.extend(action);
        self.request(method, &segments)
    }
}
