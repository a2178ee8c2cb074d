//! A host's part in a cluster: it keeps a link to the control plane, and by that its lease.
//!
//! Each link begins as the first did. The host is told all that it should have, lets go of the rest,
//! and only then uses a lease. So a restart of either side, a partition and a readmission are one case.

mod entry;
mod membership;
mod relay;
mod session;
mod uplink;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use glac_host::warden::Fence;
use glac_host::{Launcher, Location};
use glac_types::Region;
use parking_lot::Mutex;

use self::membership::Way;
pub use self::membership::{Farewell, Membership};
pub(crate) use self::relay::Relay;
use self::session::Ending;
pub(crate) use self::uplink::Uplink;
pub use self::uplink::moved;
use crate::site::Site;
use crate::station::Station;
use crate::wire::JoinKey;

const DIAL_EVERY: Duration = Duration::from_millis(500);
const READ_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Settings {
    pub name: String,
    pub region: Region,
    /// Of the control plane and its standbys.
    pub urls: Vec<String>,
    pub key: JoinKey,
    /// Where other hosts send its guests' packets.
    pub overlay: SocketAddr,
    pub warden: Launcher,
}

#[derive(Debug)]
pub struct Member {
    settings: Settings,
    dir: std::path::PathBuf,
    store: Option<Location>,
    membership: Mutex<Membership>,
    fence: Fence,
    uplink: Arc<Uplink>,
    /// Until it has been told what to keep, and has opened its folder.
    config: Mutex<Option<glac_host::Config>>,
    station: OnceLock<Arc<Station>>,
    site: Mutex<Option<Arc<Site>>>,
}

impl Member {
    pub fn new(settings: Settings, config: glac_host::Config) -> anyhow::Result<Arc<Self>> {
        let mut membership = Membership::read(&config.dir)?.unwrap_or_else(Membership::new);
        let (name, urls, key) =
            (settings.name.clone(), settings.urls.clone(), settings.key.clone());
        membership.way = Some(Way { name, urls, key });
        membership.write(&config.dir)?;
        Ok(Arc::new(Self {
            fence: Fence::open(&config.dir, settings.warden.clone())?,
            uplink: Uplink::new(settings.overlay).into(),
            membership: membership.into(),
            dir: config.dir.clone(),
            store: config.object_store.clone(),
            config: Some(config).into(),
            station: OnceLock::new(),
            site: Mutex::default(),
            settings,
        }))
    }

    /// Fails only if the host itself cannot go on.
    pub async fn run(self: Arc<Self>) -> anyhow::Result<Infallible> {
        let mut unfit_since = None;
        loop {
            let (setback, lease) = match self.converse().await {
                Ending::Fatal(error) => return Err(error),
                Ending::Setback(error) => (error, None),
                Ending::Unfit(error, lease) => (error, Some(lease.length())),
            };
            unfit_since.take_if(|_| lease.is_none() || self.uplink.has_lease());
            let before = self.uplink.standing.borrow().setback.clone();
            if before.as_ref() != Some(&setback) {
                tracing::warn!("it has no link to the control plane: {setback}");
            }
            self.uplink.standing.send_modify(|now| (now.link, now.setback) = (None, Some(setback)));
            if let Some(lease) = lease
                && unfit_since.get_or_insert_with(Instant::now).elapsed() > lease
            {
                // Each link renews its lease. Without one it is declared lost, and others take over.
                tokio::time::sleep(2 * lease).await;
            } else if before.is_some() {
                tokio::time::sleep(DIAL_EVERY).await;
            }
        }
    }

    /// What goes on once its folder is open.
    fn begin_rounds(self: &Arc<Self>, station: &Arc<Station>) {
        tokio::spawn(self.clone().pass_visits_on(station.clone()));
        let (uplink, station) = (self.uplink.clone(), station.clone());
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(READ_EVERY).await;
                for relay in uplink.relays().into_iter().filter(|relay| relay.has_vm()) {
                    if let Some(instance) = station.host.instance(&relay.id) {
                        instance.take_reading();
                        relay.publish(&instance);
                    }
                }
            }
        });
    }
}
