//! `glac login`.

use anyhow::{Context, Result};
use glac_client::{Client, Settings};

use crate::{show, stdio};

#[derive(Debug, clap::Args)]
pub struct Login {
    /// The server's URL, such as https://glac.example.com
    url: String,
    /// The API key; without it, it is read from standard input
    #[arg(long, env = "GLAC_API_KEY", hide_env_values = true)]
    key: Option<String>,
}

impl Login {
    pub(crate) async fn run(self) -> Result<()> {
        let key = match self.key.filter(|key| !key.is_empty()) {
            Some(key) => key,
            None => stdio::read_secret("API key").await?,
        };
        let settings = Settings::new(&self.url, &key)?;
        Client::new(settings.clone())?.check_key().await.context("not logged in")?;
        let path = settings.save().context("cannot keep the key")?;
        show::note(format_args!(
            "logged in to {}; the key is in {}",
            settings.url(),
            path.display()
        ));
        Ok(())
    }
}
