use glac_types::{Project, UpdateProject};
use reqwest::Method;

use crate::retry::Repeat;
use crate::{Client, Result};

impl Client {
    /// The one that the key belongs to.
    pub async fn project(&self) -> Result<Project> {
        self.call(Repeat::Harmless, self.request(Method::GET, &["project"])?).await
    }

    pub async fn update_project(&self, update: &UpdateProject) -> Result<Project> {
        self.call(Repeat::Harmless, self.request(Method::PATCH, &["project"])?.json(update)).await
    }
}
