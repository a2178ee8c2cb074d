//! Secrets.

use glac_types::{PutSecret, Secret, SecretList};
use reqwest::Method;

use crate::retry::Repeat;
use crate::{Client, Result};

impl Client {
    pub async fn secrets(&self) -> Result<Vec<Secret>> {
        let request = self.request(Method::GET, &["secrets"])?;
        self.list(request, |page: SecretList| (page.secrets, page.next_cursor)).await
    }

    /// Creates a secret, or gives it a new value.
    pub async fn put_secret(&self, name: &str, value: &str) -> Result<Secret> {
        let request = self.request(Method::PUT, &["secrets", name])?;
        self.call(Repeat::Harmless, request.json(&PutSecret { value: value.into() })).await
    }

    pub async fn delete_secret(&self, name: &str) -> Result<()> {
        self.delete(&["secrets", name]).await
    }
}
