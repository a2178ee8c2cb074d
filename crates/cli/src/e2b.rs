//! `glac e2b`.

use anyhow::Result;
use glac_client::Settings;

use crate::show;

#[derive(Debug, clap::Subcommand)]
pub enum E2b {
    /// Print the variables that point E2B's SDKs here, for a shell to `eval`
    Env,
}

impl E2b {
    pub(crate) fn run(self, settings: &Settings) -> Result<u8> {
        let (url, key) = (settings.url(), settings.key());
        // Some of E2B's wrappers insist on its prefix, and the server takes either.
        let key = key.strip_prefix("glac_").map_or(key.into(), |rest| format!("e2b_{rest}"));
        for (name, value) in [
            ("E2B_API_URL", url),
            ("E2B_SANDBOX_URL", url),
            ("E2B_VOLUME_API_URL", url),
            ("E2B_DOMAIN", settings.authority()),
            ("E2B_API_KEY", &key),
        ] {
            show::line(format!("export {name}='{}'", value.replace('\'', r"'\''")))?;
        }
        Ok(0)
    }
}
