//! Reading and storing cubes' logs.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use glac_types::{AppLog, AppLogList, AppLogQuery, Error, MAX_PAGE};

use super::Cube;
use crate::{Caller, Control, page};

const STORE_EVERY: Duration = Duration::from_secs(5);

/// How soon a follower that has been sent nothing finds that its key or its cube is gone.
const CHECK_EVERY: Duration = Duration::from_secs(1);

impl Control {
    pub async fn list_app_logs(
        &self,
        caller: &Caller,
        id: &str,
        query: AppLogQuery,
    ) -> Result<AppLogList, Error> {
        let (cube, size) = (self.cube(caller, id).await?, query.limit.unwrap_or(MAX_PAGE) as usize);
        let mut logs = cube.journal.read(beginning(&cube, &query)?, size + 1);
        let next_cursor = page::cut(&mut logs, size, |last| last.id.clone());
        Ok(AppLogList { logs, next_cursor })
    }

    /// Ends when the cube is deleted, or the caller's key is revoked.
    pub async fn follow_app_logs(
        self: Arc<Self>,
        caller: Caller,
        id: &str,
        query: AppLogQuery,
    ) -> Result<impl Stream<Item = AppLog> + use<>, Error> {
        let cube = self.cube(&caller, id).await?;
        let pieces = stream::unfold(beginning(&cube, &query)?, move |after| {
            let (control, caller, cube) = (self.clone(), caller.clone(), cube.clone());
            async move {
                let mut growth = cube.journal.growth();
                loop {
                    control.still_knows(&caller).then_some(())?;
                    let lines = cube.journal.read(after, MAX_PAGE as usize);
                    if let Some(after) = lines.last().and_then(|last| last.id.parse().ok()) {
                        return Some((stream::iter(lines), after));
                    }
                    cube.check_exists().ok()?;
                    let _ = tokio::time::timeout(CHECK_EVERY, growth.changed()).await;
                }
            }
        });
        Ok(pieces.flatten())
    }

    pub(super) async fn keep_journals(self: Arc<Self>) {
        loop {
            tokio::time::sleep(STORE_EVERY).await;
            let cubes = Vec::from_iter(self.cubes.by_id.read().values().cloned());
            for cube in cubes {
                if let Some(log) = cube.journal.encode()
                    && let Err(error) = self.store.set_original_log(cube.id.as_str(), &log).await
                {
                    cube.journal.mark_unstored();
                    let error = anyhow::Error::from(error);
                    tracing::warn!("storing the log of {}: {error:#}", cube.id);
                }
            }
        }
    }
}

fn beginning(cube: &Cube, query: &AppLogQuery) -> Result<i64, Error> {
    match (&query.cursor, query.tail) {
        (None, Some(tail)) => Ok(cube.journal.before_last(tail as usize)),
        (cursor, _) => page::position(cursor.as_deref(), |cursor| cursor.parse().ok()),
    }
}
