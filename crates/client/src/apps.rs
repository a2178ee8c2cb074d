//! Cubes, their versions and logs, and deployments.

use glac_types::{
    App, AppList, AppLog, AppLogList, AppLogQuery, AppMetrics, AppVersion, AppVersionList,
    CreateApp, CreateDeployment, CreateVersion, Deployment, Rollback, WaitQuery,
};
use reqwest::Method;

use crate::lines::Lines;
use crate::retry::{Repeat, Retry};
use crate::{Client, Result};

/// A follower of a cube's log, over as many connections as it takes.
#[derive(Debug)]
pub struct AppLogs {
    client: Client,
    app: String,
    query: AppLogQuery,
    lines: Option<Lines>,
    retry: Retry,
}

impl Client {
    /// Answers at once, while its first version is still being deployed.
    pub async fn create_app(&self, request: &CreateApp) -> Result<App> {
        self.create(&["apps"], request).await
    }

    pub async fn apps(&self) -> Result<Vec<App>> {
        let request = self.request(Method::GET, &["apps"])?;
        self.list(request, |page: AppList| (page.apps, page.next_cursor)).await
    }

    pub async fn app(&self, app: &str) -> Result<App> {
        self.get(&["apps", app]).await
    }

    pub async fn delete_app(&self, app: &str) -> Result<()> {
        self.delete(&["apps", app]).await
    }

    /// Answers at once, too.
    pub async fn create_version(&self, app: &str, changes: &CreateVersion) -> Result<AppVersion> {
        self.create(&["apps", app, "versions"], changes).await
    }

    pub async fn versions(&self, app: &str) -> Result<Vec<AppVersion>> {
        let request = self.request(Method::GET, &["apps", app, "versions"])?;
        self.list(request, |page: AppVersionList| (page.versions, page.next_cursor)).await
    }

    /// With `wait`, once it is no longer being deployed. It may have failed.
    pub async fn version(&self, app: &str, number: u32, wait: bool) -> Result<AppVersion> {
        let request = self.request(Method::GET, &["apps", app, "versions", &number.to_string()])?;
        self.call(Repeat::Harmless, request.query(&WaitQuery { wait })).await
    }

    /// Answers once that version is serving.
    pub async fn roll_back(&self, app: &str, request: &Rollback) -> Result<App> {
        self.create(&["apps", app, "rollback"], request).await
    }

    pub async fn app_metrics(&self, app: &str) -> Result<AppMetrics> {
        self.get(&["apps", app, "metrics"]).await
    }

    /// The lines that are kept, or the last `tail` of them.
    pub async fn app_logs(&self, app: &str, tail: Option<u32>) -> Result<Vec<AppLog>> {
        let query = AppLogQuery { tail, ..AppLogQuery::default() };
        let request = self.request(Method::GET, &["apps", app, "logs"])?.query(&query);
        self.list(request, |page: AppLogList| (page.logs, page.next_cursor)).await
    }

    /// The same, and those to come. Nothing is sent until the first [`AppLogs::next`].
    pub fn follow_app_logs(&self, app: &str, tail: Option<u32>) -> AppLogs {
        let query = AppLogQuery { tail, follow: true, ..AppLogQuery::default() };
        let retry = self.retry(Repeat::Harmless);
        AppLogs { client: self.clone(), app: app.into(), query, lines: None, retry }
    }

    /// Answers at once, while it is still being deployed.
    pub async fn create_deployment(&self, request: &CreateDeployment) -> Result<Deployment> {
        self.create(&["deployments"], request).await
    }

    /// With `wait`, once it is over. It may have failed.
    pub async fn deployment(&self, id: &str, wait: bool) -> Result<Deployment> {
        let request = self.request(Method::GET, &["deployments", id])?;
        self.call(Repeat::Harmless, request.query(&WaitQuery { wait })).await
    }
}

impl AppLogs {
    /// `None` once the cube has been deleted. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<Option<AppLog>> {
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

    async fn read(&mut self) -> Result<Option<AppLog>> {
        let lines = match &mut self.lines {
            Some(lines) => lines,
            None => {
                let request = self.client.request(Method::GET, &["apps", &self.app, "logs"])?;
                self.lines.insert(Lines::new(self.client.send(request.query(&self.query)).await?))
            }
        };
        let Some(line) = lines.next::<AppLog>().await? else { return Ok(None) };
        self.retry.progressed();
        self.query.cursor = Some(line.id.clone());
        Ok(Some(line))
    }
}
