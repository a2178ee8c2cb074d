//! Pools: a few spares of each template that is in use.
//!
//! A pool only ever saves time. Whoever finds it empty copies the template as if there were none.
//! [`plan`] decides, and [`Pool::tend`] waits and does.

mod plan;
mod spare;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use glac_types::{SandboxId, TemplateId};
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::plan::{Count, Rules, Step};
pub(crate) use self::spare::{Spare, Stock};
use crate::memory::HostMemory;
use crate::shared::Shared;

/// A new sandbox's first calls have the host to themselves for this long, before its place is filled.
const REST_AFTER_USE: Duration = Duration::from_millis(100);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(10);

/// How often the host's memory is looked at while there are pools.
const CHECK_EVERY: Duration = Duration::from_secs(2);

/// What a template's first spare is expected to take.
const GUESSED_BYTES: u64 = 48 << 20;

#[derive(Debug, Clone, Copy)]
pub struct PoolSettings {
    /// How many spares each template has.
    pub size: usize,
    /// For all spares together. Absent: a tenth of the host's memory.
    pub memory_bytes: Option<u64>,
    /// How long a pool outlasts the last use of its template.
    pub idle: Duration,
}

#[derive(Debug)]
pub(crate) struct Pool {
    settings: PoolSettings,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Debug, Default)]
struct State {
    shelves: BTreeMap<TemplateId, Shelf>,
    /// Spares that have yet to be erased.
    unwanted: Vec<SandboxId>,
}

#[derive(Debug)]
struct Shelf {
    stock: Arc<Stock>,
    spares: VecDeque<Spare>,
    /// Its `ready` is not kept up: that is the length of `spares`.
    count: Count,
}

/// A spare that is set aside while its sandbox is recorded. Dropping it puts the spare back.
#[derive(Debug)]
pub struct Reservation {
    id: SandboxId,
    spare: Option<Spare>,
    host: Arc<Shared>,
}

impl Reservation {
    /// The id that the sandbox must have.
    pub fn id(&self) -> &SandboxId {
        &self.id
    }

    pub(crate) fn redeem(mut self) -> Option<Spare> {
        self.spare.take()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(spare) = self.spare.take() {
            self.host.pool.change(|state| state.shelve(spare));
        }
    }
}

impl Pool {
    pub fn new(settings: PoolSettings) -> Self {
        Self { settings, state: Mutex::default(), changed: Notify::new() }
    }

    /// Notes that a template has been used, and so should have a pool.
    pub fn open(&self, stock: Stock) {
        if self.settings.size == 0 {
            return;
        }
        let now = Instant::now();
        let count = Count {
            ready: 0,
            making: 0,
            bytes_each: GUESSED_BYTES,
            used_at: now,
            resting_until: now + REST_AFTER_USE,
        };
        self.change(|state| {
            let new = Shelf { stock: stock.into(), spares: VecDeque::new(), count };
            state.shelves.entry(new.stock.template.clone()).or_insert(new).count.used_at = now;
        });
    }

    pub fn close(&self, template: &TemplateId) {
        self.change(|state| state.close(template));
    }

    pub fn reserve(host: &Arc<Shared>, template: &TemplateId) -> Option<Reservation> {
        let spare = host.pool.change(|state| {
            let Shelf { spares, count, .. } = state.shelves.get_mut(template)?;
            let now = Instant::now();
            count.used_at = now;
            // A pool that is running out is filled at once, or a steady demand would never let it be.
            if spares.len() == host.pool.settings.size {
                count.resting_until = now + REST_AFTER_USE;
            }
            spares.pop_front()
        })?;
        Some(Reservation { id: spare.id.clone(), spare: Some(spare), host: host.clone() })
    }

    /// For a spare that has become a sandbox though its reservation was lost. Says whether it was here.
    pub fn withdraw(&self, id: &SandboxId) -> bool {
        let State { shelves, unwanted } = &mut *self.state.lock();
        let mut shelved = shelves.values_mut().map(|shelf| &mut shelf.spares);
        let is_withdrawn = unwanted.extract_if(.., |it| it == id).count() > 0
            || shelved.any(|all| {
                all.iter().position(|it| it.id == *id).and_then(|at| all.remove(at)).is_some()
            });
        is_withdrawn.then(|| self.changed.notify_one()).is_some()
    }

    /// How many spares the template with each name has.
    pub fn counts(&self) -> HashMap<TemplateId, usize> {
        let mut counts = HashMap::new();
        for Shelf { stock, spares, .. } in self.state.lock().shelves.values() {
            if let Some(name) = &stock.recipe.name {
                *counts.entry(name.clone()).or_default() += spares.len();
            }
        }
        counts
    }

    /// How many spares all templates have.
    pub fn total(&self) -> usize {
        self.state.lock().shelves.values().map(|shelf| shelf.spares.len()).sum()
    }

    /// Fills and empties the pools, for ever.
    pub async fn tend(host: Arc<Shared>) {
        let pool = &host.pool;
        loop {
            let unwanted = pool.state.lock().take_unwanted();
            for id in unwanted {
                if let Err(error) = host.erase(&id).await {
                    tracing::warn!("removing the spare {id}: {error:#}");
                }
            }
            let changed = pool.changed.notified();
            match pool.step(&host) {
                Step::Wait(None) => changed.await,
                Step::Wait(Some(until)) => {
                    let until = until.min(Instant::now() + CHECK_EVERY);
                    let _ = tokio::time::timeout_at(until.into(), changed).await;
                }
                _ => {}
            }
        }
    }

    fn step(&self, host: &Arc<Shared>) -> Step {
        let memory = HostMemory::read().unwrap_or_default();
        let mut state = self.state.lock();
        let count = |shelf: &Shelf| Count { ready: shelf.spares.len(), ..shelf.count };
        let (templates, counts): (Vec<_>, Vec<_>) =
            state.shelves.iter().map(|(id, shelf)| (id.clone(), count(shelf))).unzip();

        let PoolSettings { size, memory_bytes, idle } = self.settings;
        let memory_bytes = plan::allowance(memory_bytes, memory, &counts);
        let rules = Rules { size, memory_bytes, idle, most_making: host.cores.div_ceil(2) };

        let step = plan::next(rules, &counts, Instant::now());
        let State { shelves, unwanted } = &mut *state;
        match step {
            Step::Make(index) => {
                let shelf = shelves.get_mut(&templates[index]).expect("it was just counted");
                shelf.count.making += 1;
                tokio::spawn(make(host.clone(), shelf.stock.clone()));
            }
            Step::Shed(index) => {
                let spare = shelves.get_mut(&templates[index]).and_then(|it| it.spares.pop_back());
                unwanted.extend(spare.map(|spare| spare.id));
            }
            Step::Close(index) => state.close(&templates[index]),
            Step::Wait(_) => {}
        }
        step
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let outcome = change(&mut self.state.lock());
        self.changed.notify_one();
        outcome
    }
}

impl State {
    /// The shelf that this very stock was for, and not one that has been opened since.
    fn shelf(&mut self, stock: &Arc<Stock>) -> Option<&mut Shelf> {
        self.shelves.get_mut(&stock.template).filter(|shelf| Arc::ptr_eq(&shelf.stock, stock))
    }

    fn shelve(&mut self, spare: Spare) {
        match self.shelf(&spare.stock) {
            Some(shelf) => shelf.spares.push_back(spare),
            None => self.unwanted.push(spare.id),
        }
    }

    fn close(&mut self, template: &TemplateId) {
        let spares = self.shelves.remove(template).into_iter().flat_map(|shelf| shelf.spares);
        self.unwanted.extend(spares.map(|spare| spare.id));
    }

    /// Those whose guests have died are among them.
    fn take_unwanted(&mut self) -> Vec<SandboxId> {
        let mut unwanted = std::mem::take(&mut self.unwanted);
        for shelf in self.shelves.values_mut() {
            shelf.spares.retain_mut(|spare| {
                let has_ended = spare.guest.has_ended();
                unwanted.extend(has_ended.then(|| spare.id.clone()));
                !has_ended
            });
        }
        unwanted
    }
}

async fn make(host: Arc<Shared>, stock: Arc<Stock>) {
    let id = SandboxId::random();
    let made = Spare::make(&host, id.clone(), stock.clone()).await;
    let made = made.and_then(|spare| Ok((spare.guest.vm.probe().private_bytes()?, spare)));
    host.pool.change(|state| {
        if let Some(Shelf { count, .. }) = state.shelf(&stock) {
            count.making -= 1;
            match &made {
                Ok((bytes, _)) => count.bytes_each = *bytes,
                Err(error) => {
                    tracing::warn!(template = %stock.template, "making a spare: {error:#}");
                    count.resting_until = Instant::now() + REST_AFTER_FAILURE;
                }
            }
        }
        match made {
            Ok((_, spare)) => state.shelve(spare),
            Err(_) => state.unwanted.push(id),
        }
    });
}
