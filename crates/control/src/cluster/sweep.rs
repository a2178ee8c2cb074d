//! Collecting the garbage in each region's object store. All of its hosts must agree to each deletion,
//! so none is made while one of them is absent.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use glac_cluster::Node;
use glac_types::{Error, Region};
use tokio::time::{sleep, timeout};

use super::Cluster;

const SWEEP_EVERY: Duration = Duration::from_hours(1);

/// Sweeping takes at most one part in this many of the time.
const DUTY: u32 = 20;
const LEAST_REST: Duration = Duration::from_secs(5);

/// Each costs every host a walk over all that it has.
const BATCH: usize = 200_000;

impl Cluster {
    pub(super) async fn sweep_stores(self: Arc<Self>) {
        loop {
            let _ = timeout(SWEEP_EVERY, self.garbage.notified()).await;
            // Many removals in a row share one pass, and have reached the store by then.
            sleep(LEAST_REST).await;
            let began = Instant::now();
            for region in Region::ALL {
                if let Err(error) = self.sweep(region).await {
                    tracing::warn!("sweeping the object store of the region {region}: {error}");
                }
            }
            sleep((began.elapsed() * DUTY).min(SWEEP_EVERY)).await;
        }
    }

    async fn sweep(&self, region: Region) -> Result<(), Error> {
        let Some(sweeper) = self.sharers(region).and_then(|nodes| nodes.into_iter().next()) else {
            return Ok(());
        };
        for batch in sweeper.list_garbage().await?.chunks(BATCH) {
            let _nobody_joins = self.enrolling.lock().await;
            let Some(nodes) = self.sharers(region) else { return Ok(()) };
            let verdicts = join_all(nodes.iter().map(|node| node.condemn(batch.to_vec()))).await;
            let (mut doomed, mut outcome) = (batch.to_vec(), Ok(()));
            for verdict in &verdicts {
                match verdict {
                    Ok(unused) => {
                        let unused = HashSet::<_>::from_iter(unused);
                        doomed.retain(|digest| unused.contains(digest));
                    }
                    Err(error) => outcome = Err(error.clone()),
                }
            }
            if outcome.is_ok() {
                // A deletion that has failed may yet take effect, so then the holds are left to run out.
                sweeper.delete_condemned(doomed).await?;
            }
            let answered = nodes.iter().zip(&verdicts).filter(|(_, verdict)| verdict.is_ok());
            join_all(answered.map(|(node, _)| node.pardon()))
                .await
                .into_iter()
                .try_for_each(|it| it)?;
            outcome?;
        }
        Ok(())
    }

    /// The hosts of a region's store, if all are connected.
    fn sharers(&self, region: Region) -> Option<Vec<Arc<Node>>> {
        let all = self
            .berths()
            .into_iter()
            .filter(|berth| berth.node.region == region && berth.has_store());
        all.map(|berth| berth.node.is_connected().then(|| berth.node.clone())).collect()
    }
}
