//! Projects and their keys. All but the key's own project need the operator's key.

use glac_types::{
    ApiKey, ApiKeyList, CreateApiKey, CreateProject, Project, ProjectList, UpdateProject,
};
use reqwest::Method;

use crate::{Client, Result};

impl Client {
    /// With no name, the one that the key belongs to.
    pub async fn project(&self, project: Option<&str>) -> Result<Project> {
        self.get(&path(project)).await
    }

    pub async fn update_project(
        &self,
        project: Option<&str>,
        update: &UpdateProject,
    ) -> Result<Project> {
        self.patch(&path(project), update).await
    }

    pub async fn create_project(&self, request: &CreateProject) -> Result<Project> {
        self.create(&["projects"], request).await
    }

    pub async fn projects(&self) -> Result<Vec<Project>> {
        let request = self.request(Method::GET, &["projects"])?;
        self.list(request, |page: ProjectList| (page.projects, page.next_cursor)).await
    }

    pub async fn delete_project(&self, project: &str) -> Result<()> {
        self.delete(&["projects", project]).await
    }

    /// It lacks its `key` if the answer that had that was lost.
    pub async fn create_key(&self, project: &str, request: &CreateApiKey) -> Result<ApiKey> {
        self.create(&["projects", project, "keys"], request).await
    }

    pub async fn keys(&self, project: &str) -> Result<Vec<ApiKey>> {
        let request = self.request(Method::GET, &["projects", project, "keys"])?;
        self.list(request, |page: ApiKeyList| (page.keys, page.next_cursor)).await
    }

    pub async fn revoke_key(&self, project: &str, key: &str) -> Result<()> {
        self.delete(&["projects", project, "keys", key]).await
    }
}

fn path(project: Option<&str>) -> Vec<&str> {
    project.map_or(vec!["project"], |project| vec!["projects", project])
}
