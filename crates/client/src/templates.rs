//! Named templates, and the archives that they copy.

use glac_types::{CreateTemplate, Template, TemplateList, Uploaded};
use reqwest::Method;

use crate::retry::Repeat;
use crate::{Client, Result, Upload};

impl Client {
    /// Answers at once, while the template is still being built.
    pub async fn create_template(&self, request: &CreateTemplate) -> Result<Template> {
        self.create(&["templates"], request).await
    }

    pub async fn templates(&self) -> Result<Vec<Template>> {
        let request = self.request(Method::GET, &["templates"])?;
        self.list(request, |page: TemplateList| (page.templates, page.next_cursor)).await
    }

    pub async fn template(&self, template: &str) -> Result<Template> {
        self.get(&["templates", template]).await
    }

    /// The steps of its build so far, and the end of its service's output.
    pub async fn template_log(&self, template: &str) -> Result<String> {
        let request = self.request(Method::GET, &["templates", template, "logs"])?;
        Ok(String::from_utf8_lossy(&self.fetch(Repeat::Harmless, request).await?).into())
    }

    /// Sends a tar archive for `copy` steps.
    pub async fn create_upload(&self, archive: Upload) -> Result<Uploaded> {
        self.upload(self.request(Method::POST, &["uploads"])?, archive).await
    }

    pub async fn uploaded(&self, digest: &str) -> Result<Uploaded> {
        self.get(&["uploads", digest]).await
    }

    pub async fn delete_template(&self, template: &str) -> Result<()> {
        self.delete(&["templates", template]).await
    }
}
