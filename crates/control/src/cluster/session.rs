//! The control plane's end of one host's link.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use glac_cluster::talk::{Door, Notice, Petition, VERSION, decode};
use glac_cluster::{Channel, Duplex, Incoming, Link, Mirror, Side};
use glac_host::ImageSource;
use glac_types::{Error, ErrorCode, Region, SandboxId};
use tokio::time::timeout;

use super::Cluster;
use super::berth::Berth;
use crate::Control;
use crate::store::Standing;

const PATIENCE_FOR_HANDSHAKE: Duration = Duration::from_secs(10);
const LAUNCHES_AT_ONCE: usize = 64;

/// A connection that has come in at a host, and is the control plane's to answer.
pub struct Passed {
    pub stream: Box<dyn Duplex>,
    pub from: IpAddr,
    pub door: Door,
    pub region: Region,
}

#[derive(Clone)]
struct Session {
    control: Arc<Control>,
    cluster: Arc<Cluster>,
    /// Once it has been welcomed.
    berth: Arc<OnceLock<Arc<Berth>>>,
}

impl Control {
    pub fn takes_hosts(&self) -> bool {
        self.hosts.cluster().is_some()
    }

    /// Takes a connection that says that it is a host's.
    pub async fn take_host(self: Arc<Self>, stream: impl Duplex, from: IpAddr) {
        let Some(cluster) = self.hosts.cluster().cloned() else { return };
        let stream =
            match timeout(PATIENCE_FOR_HANDSHAKE, cluster.settings.key.accept(stream)).await {
                Ok(Ok(stream)) => stream,
                // It has given up waiting, and will try again.
                Ok(Err(error)) if error.kind() == ErrorKind::UnexpectedEof => return,
                Ok(Err(error)) => {
                    return tracing::warn!(
                        "{from} is refused as a host; is its --join-token the same? {error}"
                    );
                }
                Err(_) => return,
            };
        let session = Session { control: self, cluster: cluster.clone(), berth: Arc::default() };
        let link =
            Link::start(stream, Side::Control, move |link, incoming| session.hear(link, incoming));
        link.closed().await;
        cluster.changed.send_replace(());
    }

    /// The next connection that a host has passed on. On a single machine there is none.
    pub async fn next_passed(&self) -> Passed {
        let Some(cluster) = self.hosts.cluster() else { return std::future::pending().await };
        cluster.passed.1.lock().await.recv().await.expect("the sender is ours")
    }
}

impl Session {
    fn hear(&self, link: &Arc<Link>, incoming: Incoming) {
        match incoming {
            Incoming::Notice(bytes) => match decode(&bytes) {
                Ok(notice) => _ = self.note(notice),
                Err(error) => tracing::error!("{error}"),
            },
            Incoming::Channel(purpose, channel) => match decode(&purpose) {
                // At once, so that it keeps its place among the notices about seats.
                Ok(Petition::Admit(id)) => {
                    let seat =
                        self.mirror(&id).and_then(|mirror| mirror.sponsor.admit().now_or_never());
                    tokio::spawn(
                        channel.reply(seat.unwrap_or_else(|| Err(glac_cluster::moved(&id)))),
                    );
                }
                Ok(petition) => {
                    drop(tokio::spawn(self.clone().answer(link.clone(), petition, channel)))
                }
                Err(error) => channel.sender.end(Err(error)),
            },
        }
    }

    fn note(&self, notice: Notice) -> Option<()> {
        match notice {
            Notice::Status(id, status) => self.mirror(&id)?.set_status(*status),
            Notice::News(id, news) => self.mirror(&id)?.sponsor.hear(news),
            Notice::Seat(id, true) => self.mirror(&id)?.sponsor.occupy(),
            Notice::Seat(id, false) => self.mirror(&id)?.sponsor.vacate(),
            Notice::Knock(id) => {
                self.berth.get()?;
                self.cluster.directory.lock().entrances.get(&id)?.1.send_replace(true);
            }
        }
        Some(())
    }

    /// A host is believed only about its own.
    fn mirror(&self, id: &SandboxId) -> Option<Arc<Mirror>> {
        let node = &self.berth.get()?.node;
        self.cluster.mirror(id).filter(|mirror| Arc::ptr_eq(&mirror.node(), node))
    }

    async fn answer(self, link: Arc<Link>, petition: Petition, mut channel: Channel) {
        let Self { control, cluster, .. } = &self;
        match (petition, self.berth.get()) {
            (Petition::Join { version }, None) => {
                let welcome = async {
                    check_version(version)?;
                    let (berth, welcome) =
                        control.welcome(cluster, &link, channel.receiver.read().await?).await?;
                    let _ = self.berth.set(berth);
                    Ok(welcome)
                };
                let welcome = welcome.await;
                channel.reply(welcome).await;
            }
            (Petition::Leave { name, identity }, None) => {
                channel.reply(control.see_off(cluster, &link, &name, &identity).await).await
            }
            (Petition::Release, None) => {
                cluster.release(&link).await;
                channel.reply(Ok(())).await;
            }
            (Petition::Renew, Some(berth)) => {
                let renewed =
                    channel.receiver.read().await.and_then(|it| cluster.renew(berth, &link, it));
                let is_new = renewed.as_ref().is_ok_and(|(_, is_new)| *is_new);
                channel.reply(renewed.map(|(grant, _)| grant)).await;
                if is_new && let Err(error) = self.launch_all(berth).await {
                    tracing::warn!(host = berth.node.name, "giving it its instances: {error}");
                    link.close();
                }
            }
            (Petition::AdmitToLinks(id, credential), Some(_)) => {
                channel.reply(control.admit_to_links(&id, &credential).await).await
            }
            (Petition::Image(template), Some(_)) => {
                if let ImageSource::Pending(_, Some(built)) = control.pending_image(&template).await
                {
                    channel.reply(built.await).await;
                }
            }
            (Petition::Pass(from, door), Some(berth)) => {
                if let Ok(stream) = channel.into_duplex().await {
                    let _ = cluster.passed.0.send(Passed {
                        stream,
                        from,
                        door,
                        region: berth.node.region,
                    });
                }
            }
            _ => link.close(),
        }
    }

    async fn launch_all(&self, berth: &Berth) -> Result<(), Error> {
        tracing::info!(host = berth.node.name, "it has joined");
        let ids = self.control.store.sandboxes_on(&berth.node.name).await?;
        let mirrors = Vec::from_iter(ids.iter().filter_map(|id| self.cluster.mirror(id)));
        mirrors.iter().for_each(|mirror| mirror.expect());
        self.cluster.changed.send_replace(());
        let draining = berth.node.set_draining(berth.standing() != Standing::Active).await;
        let deliver = |mirror| self.control.clone().deliver(mirror, None);
        stream::iter(mirrors).for_each_concurrent(LAUNCHES_AT_ONCE, deliver).await;
        // Some may have been waiting to be removed.
        self.control.reaper_bell.notify_one();
        draining.and(berth.node.carry_on().await)
    }
}

fn check_version(theirs: u32) -> Result<(), Error> {
    let message = || {
        format!(
            "the host speaks version {theirs} and the control plane version {VERSION}; upgrade the older"
        )
    };
    (theirs == VERSION).then_some(()).ok_or_else(|| Error::new(ErrorCode::Forbidden, message()))
}

impl std::fmt::Debug for Passed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Passed").field("from", &self.from).finish_non_exhaustive()
    }
}
