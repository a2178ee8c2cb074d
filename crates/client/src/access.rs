//! Port links, tokens and SSH keys.

use glac_types::{CreateSshKey, CreateToken, PortLink, SshKey, SshKeyList, Token};
use reqwest::Method;

use crate::{Client, Result};

impl Client {
    pub async fn port_link(&self, sandbox: &str, port: u16) -> Result<PortLink> {
        self.get(&["sandboxes", sandbox, "ports", &port.to_string()]).await
    }

    pub async fn create_token(&self, sandbox: &str, request: &CreateToken) -> Result<Token> {
        self.create(&["sandboxes", sandbox, "tokens"], request).await
    }

    pub async fn create_ssh_key(&self, request: &CreateSshKey) -> Result<SshKey> {
        self.create(&["ssh-keys"], request).await
    }

    pub async fn ssh_keys(&self) -> Result<Vec<SshKey>> {
        let request = self.request(Method::GET, &["ssh-keys"])?;
        self.list(request, |page: SshKeyList| (page.ssh_keys, page.next_cursor)).await
    }

    pub async fn delete_ssh_key(&self, key: &str) -> Result<()> {
        self.delete(&["ssh-keys", key]).await
    }
}
