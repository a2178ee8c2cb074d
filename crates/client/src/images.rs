//! Images.

use glac_types::{Image, ImageList, ImportQuery, Progress, PullImage, PullLine};
use reqwest::Method;

use crate::lines::Lines;
use crate::retry::Repeat;
use crate::transport::copy;
use crate::{Client, Error, Result, Upload};

impl Client {
    pub async fn images(&self) -> Result<Vec<Image>> {
        let request = self.request(Method::GET, &["images"])?;
        self.list(request, |page: ImageList| (page.images, page.next_cursor)).await
    }

    pub async fn image(&self, name: &str) -> Result<Image> {
        self.get(&["images", name]).await
    }

    pub async fn pull_image(
        &self,
        pull: &PullImage,
        mut on_progress: impl FnMut(Progress),
    ) -> Result<Image> {
        let request = self.request(Method::POST, &["images", "pull"])?.json(pull);
        let mut retry = self.retry(Repeat::Harmless);
        loop {
            let attempt = async {
                let mut lines = Lines::new(self.send(copy(&request)).await?);
                while let Some(line) = lines.next().await? {
                    match line {
                        PullLine::Progress { progress } => on_progress(progress),
                        PullLine::Image { image } => return Ok(*image),
                        PullLine::Error { error } => return Err(error.into()),
                    }
                }
                Err(Error::broken("the answer ended before the pull"))
            };
            match attempt.await {
                Ok(image) => return Ok(image),
                Err(error) => retry.after(error).await?,
            }
        }
    }

    /// Imports an OCI archive, or the output of `docker save`.
    pub async fn import_image(&self, name: &str, archive: Upload) -> Result<Image> {
        let query = ImportQuery { name: name.into() };
        self.upload(self.request(Method::POST, &["images"])?.query(&query), archive).await
    }

    pub async fn delete_image(&self, name: &str) -> Result<()> {
        self.delete(&["images", name]).await
    }
}
