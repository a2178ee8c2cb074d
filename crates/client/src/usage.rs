//! Usage, prices and samples.

use glac_types::{Prices, SandboxMetrics, UpdatePrices, UsageQuery, UsageReport};
use reqwest::Method;

use crate::retry::Repeat;
use crate::{Client, Result};

impl Client {
    /// Of the key's project or, for the operator, of any.
    pub async fn usage(&self, project: Option<&str>, query: &UsageQuery) -> Result<UsageReport> {
        let path = project.map_or(vec!["usage"], |project| vec!["projects", project, "usage"]);
        self.call(Repeat::Harmless, self.request(Method::GET, &path)?.query(query)).await
    }

    pub async fn prices(&self) -> Result<Prices> {
        self.get(&["prices"]).await
    }

    pub async fn update_prices(&self, update: &UpdatePrices) -> Result<Prices> {
        self.patch(&["prices"], update).await
    }

    pub async fn sandbox_metrics(&self, sandbox: &str) -> Result<SandboxMetrics> {
        self.get(&["sandboxes", sandbox, "metrics"]).await
    }
}
