//! Running code, and reading each line of its answer once, over as many connections as it takes.

use glac_types::{CodeContext, CodeContextList, CodeLine, CodeQuery, CodeRequest, CodeResult};
use reqwest::{Method, RequestBuilder};

use crate::lines::Lines;
use crate::retry::{Repeat, Retry};
use crate::transport::copy;
use crate::{Client, Error, Result};

/// A reader of a run.
#[derive(Debug)]
pub struct CodeLines {
    client: Client,
    request: RequestBuilder,
    /// With how many lines have come on this connection. Each gives them all, from the first.
    lines: Option<(Lines, u64)>,
    given: u64,
    retry: Retry,
}

impl Client {
    pub async fn run_code(&self, sandbox: &str, code: &CodeRequest) -> Result<CodeResult> {
        self.create(&["sandboxes", sandbox, "code"], code).await
    }

    /// The same, line by line. Nothing is sent until the first [`CodeLines::next`].
    pub fn stream_code(&self, sandbox: &str, code: &CodeRequest) -> Result<CodeLines> {
        let request = self.post_once(&["sandboxes", sandbox, "code"])?;
        let request = request.query(&CodeQuery { stream: true }).json(code);
        let retry = self.retry(Repeat::Harmless);
        Ok(CodeLines { client: self.clone(), request, lines: None, given: 0, retry })
    }

    pub async fn contexts(&self, sandbox: &str) -> Result<Vec<CodeContext>> {
        let request = self.request(Method::GET, &["sandboxes", sandbox, "contexts"])?;
        self.list(request, |page: CodeContextList| (page.contexts, page.next_cursor)).await
    }

    pub async fn interrupt_context(&self, sandbox: &str, name: &str) -> Result<CodeContext> {
        let route = ["sandboxes", sandbox, "contexts", name, "interrupt"];
        self.call(Repeat::IfRefused, self.request(Method::POST, &route)?).await
    }

    pub async fn delete_context(&self, sandbox: &str, name: &str) -> Result<()> {
        self.delete(&["sandboxes", sandbox, "contexts", name]).await
    }
}

impl CodeLines {
    /// Do not ask after an `End` or an `Error`. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<CodeLine> {
        loop {
            match self.read().await {
                Ok(line) => return Ok(line),
                Err(error) => {
                    self.lines = None;
                    self.retry.after(error).await?;
                }
            }
        }
    }

    async fn read(&mut self) -> Result<CodeLine> {
        if self.lines.is_none() {
            self.lines = Some((Lines::new(self.client.send(copy(&self.request)).await?), 0));
        }
        while let Some((lines, count)) = &mut self.lines
            && let Some(line) = lines.next().await?
        {
            *count += 1;
            if *count > self.given || matches!(line, CodeLine::Error(_)) {
                self.given += 1;
                self.retry.progressed();
                return Ok(line);
            }
        }
        Err(Error::broken("the answer ended early"))
    }
}
