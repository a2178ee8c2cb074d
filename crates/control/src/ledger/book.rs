//! One project's meters, and what they have come to that is not yet written. There is no I/O here.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use glac_host::Reading;
use glac_types::{EventData, GroupBy, PRODUCT_LABEL, Prices, ProjectId, SandboxId, Timestamp};

use super::charge::{Amounts, Charge, Micros, day_of, month_of};
use super::meter::Meter;
use crate::store::UsageScope;

/// While the database cannot be written, a project's events beyond this many are dropped.
const MOST_UNWRITTEN_EVENTS: usize = 100_000;

pub type Labels = Arc<BTreeMap<String, String>>;

#[derive(Debug, Default)]
pub struct Book {
    pub entries: HashMap<SandboxId, Entry>,
    /// Those that have a VM.
    pub live: HashSet<SandboxId>,
    /// The month that it has last been charged in, and how much.
    pub spent: (Micros, f64),
    changed: HashSet<SandboxId>,
    charges: Vec<(SandboxId, Labels, Charge)>,
    events: Vec<NewEvent>,
    gone: Vec<SandboxId>,
}

#[derive(Debug)]
pub struct Entry {
    pub meter: Meter,
    pub memory_bytes: u64,
    pub labels: Labels,
    /// Of the row that the labels are from.
    pub generation: i64,
}

#[derive(Debug)]
pub struct NewEvent {
    pub kind: &'static str,
    pub at: Timestamp,
    pub sandbox: SandboxId,
    pub data: EventData,
}

/// What one transaction writes.
#[derive(Debug, Default)]
pub struct Batch {
    pub cells: HashMap<Cell, Charge>,
    pub meters: HashMap<SandboxId, Meter>,
    pub events: HashMap<ProjectId, Vec<NewEvent>>,
    /// Deleted, and with nothing left but their rows.
    pub gone: Vec<SandboxId>,
}

/// A row of usage.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Cell {
    pub project: ProjectId,
    pub dimension: String,
    pub value: String,
    pub period: Micros,
    pub length: Micros,
}

/// The rows that a grouping is added up from. Every instance has a product, so those make a total.
pub fn dimension_of(group_by: &GroupBy) -> String {
    match group_by {
        GroupBy::Product | GroupBy::Day => format!("label:{PRODUCT_LABEL}"),
        GroupBy::Sandbox | GroupBy::Label(_) => group_by.to_string(),
    }
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.cells.is_empty() && self.meters.is_empty() && self.events.is_empty()
    }
}

impl Book {
    /// Gives what it has charged.
    pub fn read(&mut self, id: &SandboxId, reading: Reading, prices: &Prices) -> Amounts {
        let mut total = Amounts::default();
        let Some(Entry { meter, memory_bytes, .. }) = self.entries.get_mut(id) else {
            return total;
        };
        let charges = meter.read(reading, *memory_bytes, prices);
        match meter.has_vm() {
            true => self.live.insert(id.clone()),
            false => self.live.remove(id),
        };
        self.changed.insert(id.clone());
        for charge in charges {
            total += charge.amounts;
            self.charge(id, charge);
        }
        total
    }

    /// Charges for its stored bytes up to now.
    pub fn settle(&mut self, id: &SandboxId, now: Micros, prices: &Prices) {
        if let Some(charge) = self.entries.get_mut(id).and_then(|it| it.meter.settle(now, prices)) {
            self.changed.insert(id.clone());
            self.charge(id, charge);
        }
    }

    pub fn note(&mut self, event: NewEvent) {
        self.changed.insert(event.sandbox.clone());
        self.events.push(event);
    }

    pub fn close(&mut self, id: &SandboxId) {
        self.entries.remove(id);
        self.live.remove(id);
        self.gone.push(id.clone());
    }

    /// In the calendar month of `now`.
    pub fn spent(&self, now: Micros, prices: &Prices) -> f64 {
        let month = month_of(now);
        let accruing = self.entries.values().filter_map(|it| it.meter.accruing(now, prices));
        let accruing = accruing.filter_map(|charge| charge.within(&(month..now)));
        let charged = if self.spent.0 == month { self.spent.1 } else { 0.0 };
        accruing.fold(charged, |sum, charge| sum + charge.amounts.cost_usd)
    }

    /// What sleepers have come to that has not been charged yet.
    pub fn accruing(
        &self,
        scope: &UsageScope,
        now: Micros,
        prices: &Prices,
    ) -> Vec<(String, Amounts)> {
        let mut groups = HashMap::<&str, Amounts>::new();
        let mut days = BTreeMap::<Micros, Amounts>::new();
        for (id, Entry { meter, labels, .. }) in &self.entries {
            let Some(charge) = meter.accruing(now, prices).and_then(|it| it.within(&scope.time))
            else {
                continue;
            };
            let group = match &scope.group_by {
                GroupBy::Sandbox => Some(id.as_str()),
                GroupBy::Product => labels.get(PRODUCT_LABEL).map(String::as_str),
                GroupBy::Label(key) => labels.get(key).map(String::as_str),
                GroupBy::Day => {
                    charge
                        .by_period()
                        .for_each(|(day, it)| *days.entry(day).or_default() += it.amounts);
                    None
                }
            };
            group.into_iter().for_each(|group| *groups.entry(group).or_default() += charge.amounts);
        }
        let days = days.into_iter().map(|(day, amounts)| (day_of(day), amounts));
        groups.into_iter().map(|(group, amounts)| (group.into(), amounts)).chain(days).collect()
    }

    /// Moves all that is unwritten into `batch`.
    pub fn hand_over(&mut self, project: &ProjectId, batch: &mut Batch) {
        for (id, labels, charge) in std::mem::take(&mut self.charges) {
            let labelled =
                labels.iter().map(|(key, value)| (format!("label:{key}"), value.clone()));
            for (dimension, value) in labelled.chain([("sandbox".into(), id.to_string())]) {
                for (period, part) in charge.by_period() {
                    let (project, dimension, value) =
                        (project.clone(), dimension.clone(), value.clone());
                    let cell =
                        Cell { project, dimension, value, period, length: charge.period_length() };
                    batch.cells.entry(cell).and_modify(|sum| sum.absorb(&part)).or_insert(part);
                }
            }
        }
        let changed = std::mem::take(&mut self.changed).into_iter();
        batch
            .meters
            .extend(changed.filter_map(|id| Some((id.clone(), self.entries.get(&id)?.meter))));
        if !self.events.is_empty() {
            let events = batch.events.entry(project.clone()).or_default();
            events.append(&mut std::mem::take(&mut self.events));
            events.truncate(MOST_UNWRITTEN_EVENTS);
        }
        batch.gone.append(&mut self.gone);
    }

    fn charge(&mut self, id: &SandboxId, charge: Charge) {
        let month = month_of(charge.time.end - 1).max(self.spent.0);
        let before = if month == self.spent.0 { self.spent.1 } else { 0.0 };
        let part = charge.within(&(month..Micros::MAX));
        self.spent = (month, before + part.map_or(0.0, |part| part.amounts.cost_usd));
        self.charges.push((id.clone(), self.entries[id].labels.clone(), charge));
    }
}
