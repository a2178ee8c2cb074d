//! Hosts. These need the operator's key.

use glac_types::{ErrorCode, Host, HostList};
use reqwest::Method;

use crate::retry::Repeat;
use crate::transport::{copy, decode};
use crate::{Client, Result};

impl Client {
    pub async fn hosts(&self) -> Result<Vec<Host>> {
        let request = self.request(Method::GET, &["hosts"])?;
        self.list(request, |page: HostList| (page.hosts, page.next_cursor)).await
    }

    pub async fn host(&self, name: &str) -> Result<Host> {
        self.get(&["hosts", name]).await
    }

    /// Returns once all that can leave it has, however long that takes.
    pub async fn drain_host(&self, name: &str) -> Result<Host> {
        let request = self.request(Method::POST, &["hosts", name, "drain"])?;
        let mut retry = self.retry(Repeat::Harmless);
        loop {
            match self.exchange(copy(&request)).await {
                Ok(body) => return decode(&body),
                // No other host can take a sandbox, which it is for the caller to mend.
                Err(error) if error.code() == Some(ErrorCode::NoCapacity) => return Err(error),
                Err(error) => retry.after(error).await?,
            }
        }
    }

    pub async fn readmit_host(&self, name: &str) -> Result<Host> {
        self.call(Repeat::Harmless, self.request(Method::POST, &["hosts", name, "readmit"])?).await
    }

    pub async fn remove_host(&self, name: &str) -> Result<()> {
        self.delete(&["hosts", name]).await
    }
}
