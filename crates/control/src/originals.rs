//! Finding a project's *originals*: its snapshots, templates, drives, volumes, cubes and deployments,
//! which share one table.

use glac_types::{Error, PageQuery, ProjectId};

use crate::refusals::no_such;
use crate::store::{Kind, OriginalRow};
use crate::{Control, page};

impl Control {
    pub(crate) async fn original<K: Kind>(
        &self,
        project: &ProjectId,
        id: &str,
    ) -> Result<OriginalRow<K>, Error> {
        self.store.original(project, id).await?.ok_or_else(|| no_such(K::NAME, id))
    }

    /// One page of them, and the cursor of the next.
    pub(crate) async fn originals<K: Kind>(
        &self,
        project: &ProjectId,
        page: PageQuery,
    ) -> Result<(Vec<OriginalRow<K>>, Option<String>), Error> {
        let after = page::position(page.cursor.as_deref(), page::time_and_id)?;
        let mut rows = self.store.originals::<K>(project, &after, page.size() as i64 + 1).await?;
        let next = page::cut(&mut rows, page.size(), |last| page::after(last.created_at, &last.id));
        Ok((rows, next))
    }
}
