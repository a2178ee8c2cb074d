//! The ledger: what each project has used, and what has happened in it.
//!
//! Hosts' news goes into [`book`]s in memory, so no call waits for it to be written. It is written
//! in batches: soon after an event, and otherwise every few seconds. A sleeper costs nothing here
//! until it wakes or the day ends; whoever asks meanwhile is told what it has come to.

mod book;
mod charge;
mod meter;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use glac_host::{News, State};
use glac_types::{EventData, GroupBy, Prices, ProjectId, SandboxId};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

pub use self::book::{Batch, dimension_of};
use self::book::{Book, Entry, NewEvent};
pub use self::charge::{Amounts, DAY, Micros, day_of, month_of};
pub use self::meter::Meter;
use crate::metrics::{Metrics, word};
use crate::store::{self, SandboxRow, Store, UsageScope, now};
use crate::view;

#[derive(Debug)]
pub struct Ledger {
    store: Store,
    metrics: Arc<Metrics>,
    books: Mutex<Books>,
    /// What has been taken from the books, until it is written.
    outbox: tokio::sync::Mutex<Batch>,
    /// Rung when there is an event to write.
    pub stirred: Notify,
}

#[derive(Debug, Default)]
struct Books {
    prices: Prices,
    projects: HashMap<ProjectId, Book>,
    /// Each changes when events of its project have been written.
    bells: HashMap<ProjectId, watch::Sender<()>>,
    /// The last server's, until their sandboxes are entered.
    stored: HashMap<SandboxId, Meter>,
}

pub fn event_id(number: i64) -> String {
    format!("evt-{number:020}")
}

pub fn event_number(id: &str) -> Option<i64> {
    id.strip_prefix("evt-")?.parse().ok()
}

pub fn micros_now() -> Micros {
    now().as_microsecond()
}

impl Ledger {
    pub async fn open(store: Store, metrics: Arc<Metrics>) -> store::Result<Self> {
        let (prices, stored) = (store.prices().await?, store.meters().await?);
        let mut books = Books { prices, stored, ..Books::default() };
        let (month, mut report) = (month_of(micros_now()), store.report().await?);
        for project in store.all_projects().await? {
            let (project, time) = (project.id, month..Micros::MAX);
            let scope = UsageScope { project, time, group_by: GroupBy::Product };
            let spent = report.usage(&scope).await?.values().fold(0.0, |sum, it| sum + it.cost_usd);
            books.projects.entry(scope.project).or_default().spent = (month, spent);
        }
        let (outbox, stirred) = Default::default();
        Ok(Self { store, metrics, books: books.into(), outbox, stirred })
    }

    /// Gives a recorded sandbox its meter. If none was stored, its creation is news.
    pub fn enter(&self, row: &SandboxRow) {
        let mut books = self.books.lock();
        let stored = books.stored.remove(&row.id);
        let book = books.projects.entry(row.project.clone()).or_default();
        let entry = Entry {
            meter: stored.unwrap_or(Meter::new(row.created_at.as_microsecond())),
            memory_bytes: view::limits(&row.settings).memory_bytes,
            labels: view::labels(&row.settings).into(),
            generation: row.generation,
        };
        book.entries.insert(row.id.clone(), entry);
        if stored.is_none() {
            let (name, image) =
                (row.settings.name.clone(), Some(view::image(&row.settings).into()));
            self.note(
                book,
                &row.id,
                "sandbox.created",
                EventData { name, image, ..EventData::default() },
            );
        }
    }

    /// What it has used so far stays under the labels that it had.
    pub fn relabel(&self, row: &SandboxRow) {
        self.with_book(&row.project, |book, prices| {
            book.settle(&row.id, micros_now(), prices);
            let entry = book.entries.get_mut(&row.id);
            if let Some(entry) = entry.filter(|entry| entry.generation < row.generation) {
                (entry.labels, entry.generation) =
                    (view::labels(&row.settings).into(), row.generation);
            }
        });
    }

    pub fn hear(&self, project: &ProjectId, id: &SandboxId, news: News) {
        self.with_book(project, |book, prices| match news {
            News::Reading(reading) => self.metrics.count_usage(book.read(id, reading, prices)),
            News::Reached(arrival) => {
                let event = book.entries.get_mut(id).and_then(|it| it.meter.arrive(arrival));
                event.into_iter().for_each(|(kind, data)| self.note(book, id, kind, data));
            }
            News::Restored(at) => {
                let (with_processes, state_at) =
                    (Some(at.is_some()), at.and_then(|at| at.try_into().ok()));
                let data = EventData { with_processes, state_at, ..EventData::default() };
                self.note(book, id, "sandbox.restored", data);
            }
            News::Moved { how, with_processes, state_at } => {
                let reason = Some(word(how.reason));
                let data = EventData {
                    reason,
                    with_processes: Some(with_processes),
                    state_at: state_at.and_then(|at| at.try_into().ok()),
                    from: Some(how.from),
                    to: Some(how.to),
                    ..EventData::default()
                };
                self.note(book, id, "sandbox.moved", data);
            }
            News::MemoryLost(reason) => {
                let data = EventData { reason: Some(reason), ..EventData::default() };
                self.note(book, id, "sandbox.memory_lost", data);
            }
        });
    }

    /// Ends the meter of a deleted sandbox that its host has let go of, and removes its row.
    pub async fn close(&self, project: &ProjectId, id: &SandboxId) -> store::Result<()> {
        self.with_book(project, |book, prices| {
            if book.entries.contains_key(id) {
                book.settle(id, micros_now(), prices);
                self.note(book, id, "sandbox.deleted", EventData::default());
                book.close(id);
            }
        });
        self.write(Some(project)).await
    }

    /// Of a project that has been deleted.
    pub fn forget(&self, project: &ProjectId) {
        let mut books = self.books.lock();
        books.projects.remove(project);
        books.bells.remove(project);
    }

    pub fn prices(&self) -> Prices {
        self.books.lock().prices
    }

    pub fn set_prices(&self, prices: Prices) {
        self.settle_all();
        self.books.lock().prices = prices;
    }

    /// Charges every sleeper up to now.
    pub fn settle_all(&self) {
        let (Books { projects, prices, .. }, now) = (&mut *self.books.lock(), micros_now());
        for book in projects.values_mut() {
            for id in Vec::from_iter(book.entries.keys().cloned()) {
                book.settle(&id, now, prices);
            }
        }
    }

    /// In this calendar month.
    pub fn spent(&self, project: &ProjectId) -> f64 {
        self.with_book(project, |book, prices| book.spent(micros_now(), prices))
    }

    pub fn sandboxes(&self, project: &ProjectId) -> Vec<SandboxId> {
        self.with_book(project, |book, _| book.entries.keys().cloned().collect())
    }

    /// The last that a sandbox was heard to be in.
    pub fn state(&self, project: &ProjectId, id: &SandboxId) -> State {
        self.with_book(project, |book, _| {
            book.entries.get(id).map_or(State::Starting, |it| it.meter.state)
        })
    }

    /// Those that have a VM, in one project or in all.
    pub fn live(&self, project: Option<&ProjectId>) -> Vec<SandboxId> {
        let books = self.books.lock();
        let chosen = books.projects.iter().filter(|(id, _)| project.is_none_or(|it| it == *id));
        chosen.flat_map(|(_, book)| book.live.iter().cloned()).collect()
    }

    /// How many sandboxes are in each state that has any.
    pub fn census(&self) -> BTreeMap<State, i64> {
        let mut counts = BTreeMap::new();
        for entry in self.books.lock().projects.values().flat_map(|book| book.entries.values()) {
            *counts.entry(entry.meter.state).or_default() += 1;
        }
        counts
    }

    /// Changes when events of the project have been written.
    pub fn bell(&self, project: &ProjectId) -> watch::Receiver<()> {
        self.books.lock().bells.entry(project.clone()).or_default().subscribe()
    }

    /// Writes what one project, or all, have pending. What fails to be written is kept for next time.
    pub async fn write(&self, project: Option<&ProjectId>) -> store::Result<()> {
        let mut outbox = self.outbox.lock().await;
        match project {
            Some(project) => {
                self.with_book(project, |book, _| book.hand_over(project, &mut outbox))
            }
            None => {
                let mut books = self.books.lock();
                books.projects.iter_mut().for_each(|(id, book)| book.hand_over(id, &mut outbox));
            }
        }
        self.send(&mut outbox).await
    }

    pub async fn usage(&self, scope: &UsageScope) -> store::Result<BTreeMap<String, Amounts>> {
        let mut report = self.store.report().await?;
        let mut outbox = self.outbox.lock().await;
        // At one instant, so that nothing is in both or in neither.
        let accruing = self.with_book(&scope.project, |book, prices| {
            book.hand_over(&scope.project, &mut outbox);
            book.accruing(scope, micros_now(), prices)
        });
        // On a full disk the answer is as of the last write.
        let _ = self.send(&mut outbox).await;
        report.pin().await?;
        drop(outbox);
        let mut groups = report.usage(scope).await?;
        for (group, amounts) in accruing {
            *groups.entry(group).or_default() += amounts;
        }
        Ok(groups)
    }

    /// It must not be dropped half way, or a batch that was committed could be written again.
    async fn send(&self, outbox: &mut Batch) -> store::Result<()> {
        if outbox.is_empty() {
            return Ok(());
        }
        self.store.write(outbox).await?;
        let (written, books) = (std::mem::take(outbox), self.books.lock());
        let bells = written.events.keys().filter_map(|project| books.bells.get(project));
        bells.for_each(|bell| bell.send_replace(()));
        Ok(())
    }

    fn note(&self, book: &mut Book, id: &SandboxId, kind: &'static str, data: EventData) {
        self.metrics.count_event(kind, &data);
        book.note(NewEvent { kind, at: now(), sandbox: id.clone(), data });
        self.stirred.notify_one();
    }

    fn with_book<T>(&self, project: &ProjectId, work: impl FnOnce(&mut Book, &Prices) -> T) -> T {
        let Books { projects, prices, .. } = &mut *self.books.lock();
        work(projects.entry(project.clone()).or_default(), prices)
    }
}
