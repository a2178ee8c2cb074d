use std::time::{Duration, SystemTime};

use glac_host::{Holding, Reading};

use super::charge::HOUR;
use super::*;

/// Midnight at the start of 1970-01-11.
const T: Micros = 10 * DAY;

struct Fixture {
    _dir: tempfile::TempDir,
    store: Store,
    project: ProjectId,
    ledger: Ledger,
}

impl Fixture {
    async fn new() -> Self {
        let (_dir, store, project) = store::tests::open().await;
        let ledger = Ledger::open(store.clone(), Arc::default()).await.unwrap();
        Self { _dir, store, project, ledger }
    }

    fn sandbox(&self, team: &str) -> SandboxRow {
        let created_at = glac_types::Timestamp::from_microsecond(T).unwrap();
        let mut row = SandboxRow { created_at, ..store::tests::row(&self.project, None) };
        row.settings.metadata.insert("team".into(), team.into());
        row.settings.limits.memory_bytes = Some(1 << 30);
        self.ledger.enter(&row);
        row
    }

    /// It has used one core throughout.
    fn has_run(&self, row: &SandboxRow, hours: i64) {
        let at = |micros: Micros| SystemTime::UNIX_EPOCH + Duration::from_micros(micros as u64);
        let (cpu, spare_cpu) = (Duration::from_hours(hours as u64), Duration::ZERO);
        let holding = Holding::Vm { started_at: at(T), cpu, spare_cpu, checkpoint_bytes: 0 };
        let reading = Reading { at: at(T + hours * HOUR), holding };
        self.ledger.hear(&row.project, &row.id, News::Reading(reading));
    }

    async fn cpu_minutes(&self, time: std::ops::Range<Micros>, by: &str) -> Vec<(String, i64)> {
        let scope =
            UsageScope { project: self.project.clone(), time, group_by: by.parse().unwrap() };
        let groups = self.ledger.usage(&scope).await.unwrap().into_iter();
        groups.map(|(group, it)| (group, (it.cpu_ms / 60e3).round() as i64)).collect()
    }
}

#[tokio::test]
async fn usage_is_grouped_and_cut_at_any_instant() {
    let it = Fixture::new().await;
    let (a, b) = (it.sandbox("a"), it.sandbox("'b"));
    it.has_run(&a, 40);
    it.has_run(&b, 1);
    let all = 0..Micros::MAX;
    let group = |name: &str, minutes| (name.to_owned(), minutes);
    assert_eq!(it.cpu_minutes(all.clone(), "product").await, [group("sandbox", 41 * 60)]);
    let days = [group("1970-01-11", 25 * 60), group("1970-01-12", 16 * 60)];
    assert_eq!(it.cpu_minutes(all.clone(), "day").await, days);
    assert!(it.cpu_minutes(all.clone(), "sandbox").await.contains(&group(b.id.as_str(), 60)));
    assert_eq!(it.cpu_minutes(all, "label:absent").await, []);
    let cut = T + HOUR / 4..T + HOUR + HOUR / 2;
    assert_eq!(it.cpu_minutes(cut, "label:team").await, [group("'b", 45), group("a", 75)]);
}

#[tokio::test]
async fn a_new_label_counts_from_when_it_was_set() {
    let it = Fixture::new().await;
    let mut row = it.sandbox("a");
    it.has_run(&row, 1);
    row.settings.metadata.insert("team".into(), "b".into());
    row.generation += 1;
    it.ledger.relabel(&row);
    it.has_run(&row, 3);
    let teams = it.cpu_minutes(0..Micros::MAX, "label:team").await;
    assert_eq!(teams, [("a".into(), 60), ("b".into(), 120)]);
}

#[tokio::test]
async fn the_next_server_carries_on_from_what_was_written() {
    let mut it = Fixture::new().await;
    let written = it.sandbox("a");
    it.has_run(&written, 1);
    it.ledger.write(None).await.unwrap();
    it.has_run(&written, 2);
    let unwritten = it.sandbox("a");

    it.ledger = Ledger::open(it.store.clone(), Arc::default()).await.unwrap();
    for row in [&written, &unwritten] {
        it.ledger.enter(row);
        it.has_run(row, 3);
    }
    assert_eq!(it.cpu_minutes(0..Micros::MAX, "label:team").await, [("a".into(), 360)]);
    let events = it.store.events(&it.project, None, 0, 9).await.unwrap();
    assert_eq!(Vec::from_iter(events.into_iter().map(|it| it.sandbox)), [written.id, unwritten.id]);
}

#[tokio::test]
async fn old_events_go_and_their_ids_are_not_used_again() {
    let it = Fixture::new().await;
    for _ in 0..2 {
        (0..35).for_each(|_| drop(it.sandbox("a")));
        it.ledger.write(None).await.unwrap();
        it.store.forget_events(now() + Duration::from_secs(1)).await.unwrap();
    }
    let events = it.store.events(&it.project, None, 0, 99).await.unwrap();
    assert_eq!(Vec::from_iter(events.into_iter().map(|it| it.id)), [event_id(70)]);
}

#[test]
fn a_new_month_begins_with_nothing_spent() {
    let (mut book, id) = (Book::default(), SandboxId::random());
    let meter = Meter::new(30 * DAY);
    book.entries.insert(
        id.clone(),
        Entry { meter, memory_bytes: 1 << 30, labels: Arc::default(), generation: 1 },
    );
    let prices = Prices { memory_gib_hour_usd: 1.0, ..Prices::default() };
    let (started_at, cpu) = (SystemTime::UNIX_EPOCH, Duration::ZERO);
    let holding = Holding::Vm { started_at, cpu, spare_cpu: cpu, checkpoint_bytes: 0 };
    for (hours, spent) in [(30 * 24 + 5, 5.0), (31 * 24 + 2, 2.0)] {
        book.read(&id, Reading { at: started_at + Duration::from_hours(hours), holding }, &prices);
        assert!((book.spent(hours as Micros * HOUR, &prices) - spent).abs() < 1e-9);
    }
    assert_eq!(book.spent(70 * DAY, &prices), 0.0);
}
