//! Finding a host with room for a new sandbox.

use std::sync::Arc;
use std::time::Duration;

use glac_cluster::{Node, Ticket};
use glac_host::Origin;
use glac_types::{Error, ErrorCode, Region};
use tokio::time::timeout;

use crate::Control;
use crate::cluster::{Cluster, Need};
use crate::hosts::Hosts;
use crate::mounts::is_volume;
use crate::snapshots::SnapshotDetails;
use crate::store::SandboxRow;
use crate::view::limits;

/// A host that takes longer than this to say whether it has room may be frozen.
const PATIENCE: Duration = Duration::from_secs(2);

impl Control {
    /// Holds room for it, and gives it its host and, if it is to be a spare, its id.
    pub(crate) async fn book(
        &self,
        row: &mut SandboxRow,
        origin: &Origin,
    ) -> Result<Ticket, Error> {
        let (memory_bytes, asked) = (limits(&row.settings).memory_bytes, row.settings.region);
        let is_booted = row.settings.init.is_some() && !row.mounts.is_empty();
        let ticket = match &self.hosts {
            Hosts::One(node, _) => {
                self.check_region(asked)?;
                node.book(memory_bytes, Some(origin.clone()), !is_booted).await?
            }
            Hosts::Many(cluster) => {
                // A spare has an address of its host's, and a member needs one of the cluster's.
                let takes_a_spare = !is_booted && !row.settings.is_on_project_network();
                let (nodes, regions) = self.choose(cluster, row, origin).await?;
                let booked = book_first(nodes, memory_bytes, origin, takes_a_spare, &regions);
                let (node, ticket) = booked.await?;
                cluster.promise(&node, memory_bytes);
                row.host.clone_from(&node.name);
                ticket
            }
        };
        ticket.first.1.iter().for_each(|id| row.id = id.clone());
        Ok(ticket)
    }

    /// Where something that asks for this region, or for none, may be made.
    pub(crate) fn regions_for(&self, asked: Option<Region>) -> Vec<Region> {
        asked.map_or_else(|| self.region.and_next().into(), |region| vec![region])
    }

    /// For a single machine.
    pub(crate) fn check_region(&self, asked: Option<Region>) -> Result<(), Error> {
        asked
            .filter(|region| *region != self.region)
            .map_or(Ok(()), |region| Err(no_room(&[region])))
    }

    /// The hosts to try, the best first, and the regions that they were looked for in.
    async fn choose(
        &self,
        cluster: &Cluster,
        row: &SandboxRow,
        origin: &Origin,
    ) -> Result<(Vec<Arc<Node>>, Vec<Region>), Error> {
        let (mut region, mut only, mut near) = (row.settings.region, None::<Arc<Node>>, None);
        for mount in &row.mounts {
            let Some((disk, writes)) = mount.held() else { continue };
            let Some((home, can_leave)) = cluster.home_of(disk).await? else { continue };
            let (field, name) = (if is_volume(mount) { "volumes" } else { "drives" }, &mount.name);
            if *region.get_or_insert(home.region) != home.region {
                let why = format!(
                    "{name:?} is in the region {}, and the sandbox must be too",
                    home.region
                );
                return Err(Error::invalid_field(field, why));
            }
            if can_leave && !is_volume(mount) {
                near = near.or(writes.then_some(home));
            } else if only.get_or_insert(home.clone()).name != home.name {
                let why = format!(
                    "{name:?} cannot leave the host {:?}, and another cannot come there",
                    home.name
                );
                return Err(Error::invalid_field(field, why));
            }
        }
        let vmm = match &row.settings.snapshot {
            Some(id) => self.original::<SnapshotDetails>(&row.project, id).await?.details.vmm,
            None => None,
        };
        let has_checkpoints = row.settings.checkpoint.value().is_some();
        if has_checkpoints {
            cluster.check_for_checkpoints(only.as_deref())?;
        }
        let has_drives = row.mounts.iter().any(|it| !is_volume(it) && it.held().is_some());
        let need = Need {
            regions: self.regions_for(region),
            memory_bytes: limits(&row.settings).memory_bytes,
            only: only.as_ref().map(|node| node.name.as_str()),
            near: near.as_ref().map(|node| node.name.as_str()),
            vmm: vmm.as_deref(),
            needs_a_store: has_checkpoints || (has_drives && only.is_none()),
            origin: Some(origin),
            ..Need::default()
        };
        let nodes = cluster.place_soon(&need).await;
        match &only {
            Some(only) if nodes.is_empty() && !only.is_connected() => Err(only.unavailable()),
            _ => Ok((nodes, need.regions)),
        }
    }
}

/// Asks each in turn, until one has room or refuses for a reason that any would.
async fn book_first(
    nodes: Vec<Arc<Node>>,
    memory_bytes: u64,
    origin: &Origin,
    takes_a_spare: bool,
    regions: &[Region],
) -> Result<(Arc<Node>, Ticket), Error> {
    let mut refusal = no_room(regions);
    for node in nodes {
        let book = node.book(memory_bytes, Some(origin.clone()), takes_a_spare);
        let Ok(answer) = timeout(PATIENCE, book).await else { continue };
        match answer {
            Ok(ticket) => return Ok((node, ticket)),
            Err(error) if error.code == ErrorCode::NodeUnavailable => {}
            Err(error) if error.retryable => refusal = error,
            Err(error) => return Err(error),
        }
    }
    Err(refusal)
}

pub(crate) fn no_room(regions: &[Region]) -> Error {
    let message = match regions {
        [region] => {
            format!("no host in the region {region} has room; try again, or name another `region`")
        }
        _ => "no host has room; try again, or have the operator add one".into(),
    };
    Error::new(ErrorCode::NoCapacity, message)
}
