use glac_types::{CreateTemplate, Template, TemplateList, Uploaded, WaitQuery};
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
        self.call(Repeat::Harmless, self.request(Method::GET, &["templates", template])?).await
    }

    /// The template, once it is no longer being built. It may have failed.
    pub async fn wait_for_template(&self, template: &str) -> Result<Template> {
        let request = self.request(Method::GET, &["templates", template])?;
        self.call(Repeat::Harmless, request.query(&WaitQuery { wait: true })).await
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
        self.call(Repeat::Harmless, self.request(Method::GET, &["uploads", digest])?).await
    }

    pub async fn delete_template(&self, template: &str) -> Result<()> {
        self.delete(self.request(Method::DELETE, &["templates", template])?).await
    }
}
