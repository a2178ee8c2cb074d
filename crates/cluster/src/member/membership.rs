//! What a host's folder says of the cluster that it belongs to: the file `membership.json`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use glac_types::{Error, random_bytes};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::talk::Petition;
use crate::wire::{JoinKey, Link, Side, dial};

const FORMAT: u32 = 1;
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Membership {
    format: u32,
    pub(super) identity: String,
    /// Set once it has joined, and for good: another would take all that it has for garbage.
    pub(super) installation: Option<String>,
    pub(super) was_alone: bool,
    /// How it last joined.
    pub(super) way: Option<Way>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Way {
    pub name: String,
    pub urls: Vec<String>,
    pub key: JoinKey,
}

/// The link of a host that is being shut down.
#[derive(Debug)]
pub struct Farewell {
    link: Arc<Link>,
    petition: Petition,
}

impl Farewell {
    /// Has the control plane move the host's instances away, and expect no more of it.
    pub async fn leave(&self) -> Result<(), Error> {
        self.link.open(&self.petition).answer().await
    }

    /// For whoever has shut the host down, and still holds its folder. If the control plane does not
    /// hear this, it waits for the lease to run out.
    pub async fn release(self) {
        let _ = timeout(PATIENCE, self.link.open(&Petition::Release).answer::<()>()).await;
    }
}

impl Membership {
    /// `dir` is the host's folder.
    pub fn read(dir: &Path) -> anyhow::Result<Option<Self>> {
        if !fs_err::exists(path(dir))? {
            return Ok(None);
        }
        let reading = || format!("reading {}", path(dir).display());
        let it: Self = serde_json::from_slice(&fs_err::read(path(dir))?).with_context(reading)?;
        ensure!(it.format == FORMAT, "{} is of a later Glac", path(dir).display());
        Ok(Some(it))
    }

    /// Notes that the folder has all the instances of an installation that has moved to PostgreSQL.
    pub fn bequeath(dir: &Path, installation: String) -> anyhow::Result<()> {
        Self { installation: Some(installation), was_alone: true, ..Self::new() }.write(dir)
    }

    pub async fn farewell(self) -> anyhow::Result<Farewell> {
        let Way { name, urls, key } = self.way.context("this host has never joined")?;
        let link = Link::start(dial(&urls, &key).await?, Side::Host, |_, _| {});
        Ok(Farewell { link, petition: Petition::Leave { name, identity: self.identity } })
    }

    pub(super) fn new() -> Self {
        let identity = hex::encode(&random_bytes()[..16]);
        Self { format: FORMAT, identity, installation: None, was_alone: false, way: None }
    }

    pub(super) fn write(&self, dir: &Path) -> anyhow::Result<()> {
        Ok(glac_host::write_private(&path(dir), &serde_json::to_vec(self)?)?)
    }
}

fn path(dir: &Path) -> PathBuf {
    dir.join("membership.json")
}
