//! Sandboxes themselves.

use glac_types::{
    CreateSandbox, Sandbox, SandboxList, SandboxStatus, SleepRequest, UpdateSandbox, WaitQuery,
};
use reqwest::Method;

use crate::retry::Repeat;
use crate::{Client, Result};

impl Client {
    /// Answers at once, perhaps while the sandbox is still starting.
    pub async fn create_sandbox(&self, request: &CreateSandbox) -> Result<Sandbox> {
        self.create(&["sandboxes"], request).await
    }

    /// Every sandbox that has this status and all of these labels.
    pub async fn sandboxes(
        &self,
        status: Option<SandboxStatus>,
        labels: &[(String, String)],
    ) -> Result<Vec<Sandbox>> {
        let mut request = self.request(Method::GET, &["sandboxes"])?.query(&[("status", status)]);
        for (key, value) in labels {
            request = request.query(&[("label", format!("{key}={value}"))]);
        }
        self.list(request, |page: SandboxList| (page.sandboxes, page.next_cursor)).await
    }

    /// Succeeds if the server is Glac's and takes the key.
    pub async fn check_key(&self) -> Result<()> {
        let request = self.request(Method::GET, &["sandboxes"])?.query(&[("limit", 1)]);
        self.call::<SandboxList>(Repeat::Harmless, request).await.map(drop)
    }

    pub async fn sandbox(&self, sandbox: &str) -> Result<Sandbox> {
        self.get(&["sandboxes", sandbox]).await
    }

    /// The sandbox, once it is no longer starting. It may have failed.
    pub async fn wait_for_sandbox(&self, sandbox: &str) -> Result<Sandbox> {
        let request = self.request(Method::GET, &["sandboxes", sandbox])?;
        self.call(Repeat::Harmless, request.query(&WaitQuery { wait: true })).await
    }

    pub async fn update_sandbox(&self, sandbox: &str, update: &UpdateSandbox) -> Result<Sandbox> {
        // After a renaming, the old name would find nothing.
        let repeat = if update.name.is_absent() { Repeat::Harmless } else { Repeat::IfRefused };
        self.call(repeat, self.request(Method::PATCH, &["sandboxes", sandbox])?.json(update)).await
    }

    /// Boots it again from its disk, and answers once it runs.
    pub async fn restart_sandbox(&self, sandbox: &str) -> Result<Sandbox> {
        let request = self.request(Method::POST, &["sandboxes", sandbox, "restart"])?;
        self.call(Repeat::IfRefused, request).await
    }

    /// Answers once it is asleep.
    pub async fn sleep_sandbox(&self, sandbox: &str, sleep: &SleepRequest) -> Result<Sandbox> {
        let request = self.request(Method::POST, &["sandboxes", sandbox, "sleep"])?;
        self.call(Repeat::Harmless, request.json(sleep)).await
    }

    pub async fn delete_sandbox(&self, sandbox: &str) -> Result<()> {
        self.delete(&["sandboxes", sandbox]).await
    }
}
