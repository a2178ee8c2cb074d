//! Starting the control plane. It hands all that is on record to the hosts again.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::join_all;
use glac_cluster::{Node, Station};
use glac_host::{Host, Status, Wanted};
use glac_types::ProjectId;

use crate::cluster::{self, Cluster, share_keys};
use crate::cubes::AppRow;
use crate::drives::DriveRow;
use crate::hosts::Hosts;
use crate::key_files::SECRETS_KEY;
use crate::ledger::Ledger;
use crate::metrics::Metrics;
use crate::reserve::Reserve;
use crate::secrets::Vault;
use crate::snapshots::SnapshotDetails;
use crate::store::{self, SandboxRow, Store};
use crate::templates::TemplateRow;
use crate::tenants::{self, Tenants};
use crate::tokens::Mint;
use crate::volumes::VolumeRow;
use crate::{Config, Control, keys};

/// Where instances run.
#[derive(Debug)]
pub enum Hosting {
    /// On this machine, which has this name. The database is SQLite.
    Here(String, Box<glac_host::Config>),
    /// On the hosts that join.
    Cluster(cluster::Settings),
}

impl Control {
    /// On a single machine it returns once every sandbox's status is known again, though some may still
    /// be starting. A cluster's hosts connect afterwards.
    pub async fn open(config: Config, hosting: Hosting) -> anyhow::Result<Arc<Self>> {
        let reserve = Reserve::new(config.dir.join("reserve"));
        let store = match &hosting {
            Hosting::Here(..) => {
                reserve.adjust();
                Store::open_sqlite(&config.dir.join("glac.db")).await?
            }
            Hosting::Cluster(cluster::Settings { leadership, key, .. }) => {
                let store = leadership.store();
                share_keys(&store, &key.wrapping_key(), &config.dir, &config.operator_key_file)
                    .await?;
                store
            }
        };
        keys::install_operator_key(&store, &config.operator_key_file).await?;
        let key_file = config.dir.join(SECRETS_KEY);
        let vault = Vault::open(&key_file, store.has_secrets().await?)?;
        store.mark_requests_ended().await?;

        let metrics = Arc::<Metrics>::default();
        let ledger = Arc::new(Ledger::open(store.clone(), metrics.clone()).await?);
        let tenants = Arc::new(Tenants::load(&store).await?.into());
        let installation = store.ensure_project(tenants::FIRST).await?;
        let sandboxes = store.all_sandboxes().await?;
        let hosts = match hosting {
            Hosting::Here(name, host) => {
                let (drives, volumes): (Vec<DriveRow>, Vec<VolumeRow>) =
                    (store.all_originals().await?, store.all_originals().await?);
                let volumes = volumes.iter().map(|row| row.id.to_string());
                let wanted = Wanted {
                    sandboxes: sandboxes.iter().map(|row| row.id.clone()).collect(),
                    drives: drives.iter().map(|row| row.id.to_string()).chain(volumes).collect(),
                    ..wanted(&store, &installation).await?
                };
                let station = Station::new(Host::open(*host, wanted).await?);
                Hosts::One(Node::here(name, config.region, station.clone()).into(), station)
            }
            Hosting::Cluster(settings) => {
                Hosts::Many(Cluster::open(settings, config.region, &vault, &installation).await?)
            }
        };
        let control = Arc::new(Self {
            base_size: config.base_size,
            region: config.region,
            object_store: config.object_store,
            site: config.site.into(),
            mint: Mint::new(&fs_err::read(key_file)?),
            suspensions: Default::default(),
            reaper_bell: Default::default(),
            naming_images: Default::default(),
            launching: Default::default(),
            resizing: Default::default(),
            builds: Default::default(),
            cubes: Default::default(),
            changing_tenants: Default::default(),
            idle_limit_changed: Default::default(),
            hosts,
            installation,
            store,
            vault,
            reserve,
            tenants,
            ledger,
            metrics,
        });
        control.carry_on(sandboxes).await?;
        Ok(control)
    }

    async fn carry_on(self: &Arc<Self>, sandboxes: Vec<SandboxRow>) -> anyhow::Result<()> {
        // Before any sandbox carries on from a shutdown.
        self.review_caps();
        let apps: Vec<AppRow> = self.store.all_originals().await?;
        let templates = kept_built(self.store.all_originals().await?, &apps);
        templates.into_iter().for_each(|row| self.build(row));

        let deleted = self.store.deleted_sandboxes().await?.into_iter().map(|row| row.id);
        let (deleted, mut instances, mut of_cubes) =
            (HashSet::<_>::from_iter(deleted), Vec::new(), Vec::new());
        for row in sandboxes {
            let is_to_carry_on = !deleted.contains(&row.id);
            let instance =
                self.launch(&row, None, self.leave_to_carry_on(&row, is_to_carry_on)).await;
            if is_to_carry_on && row.settings.cube.is_some() {
                of_cubes.push((row, instance.clone()));
            }
            instances.push(instance);
        }
        tokio::spawn(self.clone().reap());
        if let Some(host) = self.hosts.here() {
            join_all(instances.iter().map(|instance| instance.wait_for(Status::is_recovered)))
                .await;
            // Only now do they count what sleepers have come to since the ledger was written.
            self.enforce_caps();
            host.carry_on();
        }
        self.resume_cubes(apps, of_cubes).await?;
        self.begin_rounds();
        self.hosts.cluster().inspect(|cluster| self.begin_watching(cluster));
        Ok(())
    }
}

/// What every host is to keep. Its sandboxes, drives and templates are left out.
pub(crate) async fn wanted(store: &Store, installation: &ProjectId) -> store::Result<Wanted> {
    let (templates, apps): (Vec<TemplateRow>, Vec<AppRow>) =
        (store.all_originals().await?, store.all_originals().await?);
    let named = store.all_images().await?.into_iter().map(|row| (row.project, row.image));
    let pinned = |row: &TemplateRow| Some((row.project.clone(), row.details.image.clone()?));
    let snapshots = store.all_originals::<SnapshotDetails>().await?;
    Ok(Wanted {
        cubes: apps.iter().map(|row| row.id.clone()).collect(),
        installation: installation.to_string(),
        images: named.chain(templates.iter().filter_map(pinned)).collect(),
        snapshots: snapshots.into_iter().map(|row| row.id).collect(),
        ..Wanted::default()
    })
}

fn kept_built(mut templates: Vec<TemplateRow>, apps: &[AppRow]) -> Vec<TemplateRow> {
    let serving = apps.iter().filter_map(|row| Some(&row.details.serving()?.template));
    let serving = HashSet::<_>::from_iter(serving);
    templates.retain(|row| {
        row.details.failure.is_none()
            && (row.details.settings.cube.is_none() || serving.contains(&row.id))
    });
    templates
}
