//! The hosts: one in this process, or a [cluster](crate::cluster). What is asked of both alike
//! is here. Booking, launching and removing tell the two apart for themselves.

use std::sync::Arc;

use glac_cluster::talk::Order;
use glac_cluster::{Instance, Node, Station};
use glac_host::{Catalogue, Host};
use glac_types::{
    DriveId, Error, ErrorCode, HostList, PageQuery, ProjectId, SandboxId, TemplateId,
};
use tokio::sync::OwnedRwLockReadGuard;

use crate::cluster::Cluster;
use crate::refusals::no_such;
use crate::{Control, Operator, page};

#[derive(Debug)]
pub(crate) enum Hosts {
    One(Arc<Node>, Arc<Station>),
    Many(Arc<Cluster>),
}

impl Hosts {
    /// The one in this process.
    pub fn here(&self) -> Option<&Host> {
        let Self::One(_, station) = self else { return None };
        Some(&station.host)
    }

    pub fn cluster(&self) -> Option<&Arc<Cluster>> {
        let Self::Many(cluster) = self else { return None };
        Some(cluster)
    }

    pub fn instance(&self, id: &SandboxId) -> Option<Instance> {
        match self {
            Self::One(node, station) => {
                Some(Instance::here(node.clone(), station.host.instance(id)?))
            }
            Self::Many(cluster) => cluster.mirror(id).map(Instance::there),
        }
    }

    /// Tells them all. One that is not connected finds out when it is.
    pub async fn order(&self, order: Order) -> Result<(), Error> {
        match self {
            Self::One(_, station) => station.obey(order).await,
            Self::Many(cluster) => {
                if let Order::ReleaseSnapshot(id) = &order {
                    cluster.until_fetched(id).await;
                }
                cluster.order(&order);
                cluster.catch_up().await;
                cluster.garbage.notify_one();
                Ok(())
            }
        }
    }

    /// Spares a named template from eviction, or ends that.
    pub fn keep_template(&self, id: &TemplateId, is_kept: bool) {
        match (self, is_kept) {
            (Self::One(_, station), true) => station.host.keep_template(id.clone()),
            (Self::One(_, station), false) => station.host.release_template(id),
            (Self::Many(cluster), true) => cluster.order(&Order::KeepTemplate(id.clone())),
            (Self::Many(cluster), false) => cluster.order(&Order::ReleaseTemplate(id.clone())),
        }
    }

    pub async fn catalogue(&self) -> Result<Catalogue, Error> {
        match self {
            Self::One(_, station) => Ok(station.host.catalogue()),
            Self::Many(cluster) => cluster.catalogue().await,
        }
    }

    /// Where a project's images are made. It stays the same for as long as the hosts do.
    pub async fn workshop(&self, project: &ProjectId) -> Result<Arc<Node>, Error> {
        match self {
            Self::One(node, _) => Ok(node.clone()),
            Self::Many(cluster) => cluster.workshop(project).await,
        }
    }

    /// The host that has a drive, and keeps it while the guard is held.
    pub async fn keeper_of(
        &self,
        id: &DriveId,
    ) -> Result<(Arc<Node>, Option<OwnedRwLockReadGuard<()>>), Error> {
        match self {
            Self::One(node, _) => Ok((node.clone(), None)),
            Self::Many(cluster) => {
                cluster.keeper_of(id).await.map(|(node, held)| (node, Some(held)))
            }
        }
    }

    /// Of a drive or a volume. In a cluster, a volume has none until it is first mounted.
    pub async fn home_of_disk(&self, disk: &str) -> Result<Option<Arc<Node>>, Error> {
        match self {
            Self::One(node, _) => Ok(Some(node.clone())),
            Self::Many(cluster) => Ok(cluster.home_of(disk).await?.map(|(node, _)| node)),
        }
    }

    /// How many spares a named template has.
    pub fn pooled(&self, id: &TemplateId) -> usize {
        match self {
            Self::One(_, station) => station.host.pooled().remove(id).unwrap_or(0),
            Self::Many(cluster) => {
                cluster.inventories().iter().filter_map(|it| it.pooled.get(id)).sum()
            }
        }
    }

    /// The figures of each that is connected, and how many spares they have in all.
    pub fn figures(&self) -> (Vec<glac_types::Host>, usize) {
        match self {
            Self::One(_, station) => (vec![station.host.describe()], station.host.spares()),
            Self::Many(cluster) => {
                let all = cluster.inventories();
                (
                    all.iter().map(|it| it.figures.clone()).collect(),
                    all.iter().map(|it| it.spares).sum(),
                )
            }
        }
    }
}

impl Control {
    pub async fn list_hosts(&self, _: &Operator, page: PageQuery) -> Result<HostList, Error> {
        let mut hosts = self.describe_hosts().await?;
        hosts.retain(|host| page.cursor.as_ref() < Some(&host.name));
        let next_cursor = page::cut(&mut hosts, page.size(), |last| last.name.clone());
        Ok(HostList { hosts, next_cursor })
    }

    pub async fn get_host(&self, _: &Operator, name: &str) -> Result<glac_types::Host, Error> {
        let hosts = self.describe_hosts().await?;
        hosts.into_iter().find(|host| host.name == name).ok_or_else(|| no_such("host", name))
    }

    /// For a call that makes sense only there. A wrong name is still told from that.
    pub(crate) fn cluster_with(&self, name: &str) -> Result<Arc<Cluster>, Error> {
        match &self.hosts {
            Hosts::Many(cluster) => Ok(cluster.clone()),
            Hosts::One(node, _) if node.name != name => Err(no_such("host", name)),
            Hosts::One(..) => {
                let message =
                    "this is the only host; `glac host migrate` makes it one of a cluster";
                Err(Error::new(ErrorCode::InUse, message))
            }
        }
    }

    async fn describe_hosts(&self) -> Result<Vec<glac_types::Host>, Error> {
        let counts = self.store.count_sandboxes_by_host().await?;
        let count = |name: &str| counts.get(name).copied().unwrap_or(0);
        Ok(match &self.hosts {
            Hosts::One(node, station) => vec![glac_types::Host {
                name: node.name.clone(),
                region: node.region,
                object_store: self.object_store.clone(),
                sandboxes: count(""),
                ..station.host.describe()
            }],
            Hosts::Many(cluster) => {
                let hosts = cluster.berths().into_iter().map(|berth| berth.describe());
                hosts
                    .map(|host| glac_types::Host { sandboxes: count(&host.name), ..host })
                    .collect()
            }
        })
    }
}
