//! Reading a project's events.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use glac_types::{Error, Event, EventList, EventQuery, SandboxId};

use crate::ledger::event_number;
use crate::{Caller, Control, page, to_the_end};

/// How many a follower is sent at once.
const PIECE: usize = 500;

/// How soon a follower that has been sent nothing finds that its key was revoked.
const CHECK_KEY_EVERY: Duration = Duration::from_secs(2);

impl Control {
    pub async fn list_events(
        &self,
        caller: &Caller,
        query: EventQuery,
    ) -> Result<EventList, Error> {
        let ((sandbox, after), size) =
            (self.choose_events(caller, &query).await?, query.page().size());
        // So that it has all that its caller can have seen happen. A full disk leaves it behind.
        let (ledger, project) = (self.ledger.clone(), caller.project.clone());
        to_the_end(async move { Ok(ledger.write(Some(&project)).await.ok()) }).await?;
        let mut events =
            self.store.events(&caller.project, sandbox.as_ref(), after, size + 1).await?;
        let next_cursor = page::cut(&mut events, size, |last| last.id.clone());
        Ok(EventList { events, next_cursor })
    }

    /// Ends only if the caller's key is revoked, or the database fails.
    pub async fn follow_events(
        self: Arc<Self>,
        caller: Caller,
        query: EventQuery,
    ) -> Result<impl Stream<Item = Event> + use<>, Error> {
        let (sandbox, after) = self.choose_events(&caller, &query).await?;
        let pieces = stream::unfold(after, move |after| {
            let (control, caller, sandbox) = (self.clone(), caller.clone(), sandbox.clone());
            async move {
                let events = control.next_events(&caller, sandbox.as_ref(), after).await?;
                let after = event_number(&events.last()?.id)?;
                Some((stream::iter(events), after))
            }
        });
        Ok(pieces.flatten())
    }

    async fn next_events(
        &self,
        caller: &Caller,
        sandbox: Option<&SandboxId>,
        after: i64,
    ) -> Option<Vec<Event>> {
        let mut bell = self.ledger.bell(&caller.project);
        bell.mark_changed();
        loop {
            let rung = tokio::time::timeout(CHECK_KEY_EVERY, bell.changed()).await;
            self.still_knows(caller).then_some(())?;
            let Ok(rung) = rung else { continue };
            rung.ok()?;
            let events = self.store.events(&caller.project, sandbox, after, PIECE).await;
            let events = events.map_err(Error::from).ok()?;
            if !events.is_empty() {
                return Some(events);
            }
        }
    }

    /// Whose events a query asks for, and after which.
    async fn choose_events(
        &self,
        caller: &Caller,
        query: &EventQuery,
    ) -> Result<(Option<SandboxId>, i64), Error> {
        let after = match (&query.cursor, &query.after) {
            (None, Some(after)) => event_number(after)
                .ok_or_else(|| Error::invalid_field("after", "is not an event's id"))?,
            (cursor, _) => page::position(cursor.as_deref(), event_number)?,
        };
        let Some(word) = &query.sandbox else { return Ok((None, after)) };
        let id = match word.parse() {
            Ok(id) => id,
            Err(_) => self.find(caller, word).await?.0.id,
        };
        Ok((Some(id), after))
    }
}
