//! Reading a project's events, each once, over as many connections as it takes.

use glac_types::{Event, EventList, EventQuery};
use reqwest::Method;

use crate::lines::Lines;
use crate::retry::{Repeat, Retry};
use crate::{Client, Error, Result};

/// A follower of events.
#[derive(Debug)]
pub struct Events {
    client: Client,
    query: EventQuery,
    lines: Option<Lines>,
    retry: Retry,
}

impl Client {
    /// Those so far, of one sandbox or of all.
    pub async fn events(
        &self,
        after: Option<String>,
        sandbox: Option<String>,
    ) -> Result<Vec<Event>> {
        let query = EventQuery { after, sandbox, ..EventQuery::default() };
        let request = self.request(Method::GET, &["events"])?.query(&query);
        self.list(request, |page: EventList| (page.events, page.next_cursor)).await
    }

    /// The same, and those to come. Nothing is sent until the first [`Events::next`].
    pub fn follow_events(&self, after: Option<String>, sandbox: Option<String>) -> Events {
        let query = EventQuery { after, sandbox, follow: true, ..EventQuery::default() };
        Events { client: self.clone(), query, lines: None, retry: self.retry(Repeat::Harmless) }
    }
}

impl Events {
    /// Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<Event> {
        loop {
            match self.read().await {
                Ok(event) => return Ok(event),
                Err(error) => {
                    self.lines = None;
                    self.retry.after(error).await?;
                }
            }
        }
    }

    async fn read(&mut self) -> Result<Event> {
        let lines = match &mut self.lines {
            Some(lines) => lines,
            None => {
                let request = self.client.request(Method::GET, &["events"])?.query(&self.query);
                self.lines.insert(Lines::new(self.client.send(request).await?))
            }
        };
        let event: Event = lines.next().await?.ok_or_else(|| Error::broken("the events ended"))?;
        self.retry.progressed();
        self.query.after = Some(event.id.clone());
        // Its name may have gone by the next connection.
        self.query.sandbox.iter_mut().for_each(|sandbox| *sandbox = event.sandbox.to_string());
        Ok(event)
    }
}
