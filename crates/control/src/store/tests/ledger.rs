//! Usage and events, as the ledger writes them.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use glac_host::{Holding, News, Reading};

use super::*;
use crate::ledger::{DAY, Ledger, Micros, event_id};

on_both!(
    usage_adds_up_by_any_grouping_and_counts_part_of_a_row_by_its_share,
    a_pinned_report_does_not_see_later_writes,
    events_are_numbered_without_gaps_and_the_last_is_never_forgotten,
);

const MINUTE: Micros = 60_000_000;

/// Midnight at the start of 1970-01-11.
const T: Micros = 10 * DAY;

async fn ledger(store: &Store) -> Ledger {
    Ledger::open(store.clone(), Arc::default()).await.unwrap()
}

fn enter(ledger: &Ledger, project: &ProjectId, team: &str) -> SandboxRow {
    let created_at = Timestamp::from_microsecond(T).unwrap();
    let mut sandbox = SandboxRow { created_at, ..row(project, None) };
    sandbox.settings.metadata.insert("team".into(), team.into());
    sandbox.settings.limits.memory_bytes = Some(1 << 30);
    ledger.enter(&sandbox);
    sandbox
}

/// It has used one core since `T`.
async fn has_run(ledger: &Ledger, row: &SandboxRow, minutes: u64) {
    let started_at = SystemTime::UNIX_EPOCH + Duration::from_micros(T as u64);
    let (cpu, spare_cpu) = (Duration::from_mins(minutes), Duration::ZERO);
    let holding = Holding::Vm { started_at, cpu, spare_cpu, checkpoint_bytes: 0 };
    ledger.hear(&row.project, &row.id, News::Reading(Reading { at: started_at + cpu, holding }));
    ledger.write(None).await.unwrap();
}

fn scope(project: &ProjectId, time: Range<Micros>, by: &str) -> UsageScope {
    UsageScope { project: project.clone(), time, group_by: by.parse().unwrap() }
}

/// Each group and its minutes of CPU time.
async fn minutes(report: &mut super::super::ledger::Report, scope: &UsageScope) -> Vec<String> {
    let groups = report.usage(scope).await.unwrap().into_iter();
    groups.map(|(group, it)| format!("{group} {:.3}", it.cpu_ms / 60e3)).collect()
}

async fn usage_adds_up_by_any_grouping_and_counts_part_of_a_row_by_its_share(
    store: Store,
    project: ProjectId,
) {
    let ledger = ledger(&store).await;
    let (long, short) = (enter(&ledger, &project, "a\0"), enter(&ledger, &project, "a"));
    has_run(&ledger, &short, 10).await;
    has_run(&ledger, &short, 30).await;
    has_run(&ledger, &long, 25 * 60).await;

    let mut report = store.report().await.unwrap();
    let mut add_up = async |time, by| minutes(&mut report, &scope(&project, time, by)).await;
    assert_eq!(add_up(0..Micros::MAX, "label:team").await, ["a 30.000", "a\0 1500.000"]);
    assert_eq!(add_up(0..Micros::MAX, "day").await, ["1970-01-11 1470.000", "1970-01-12 60.000"]);
    let part = T + 20 * MINUTE..T + 61 * MINUTE;
    assert_eq!(add_up(part, "label:team").await, ["a 10.000", "a\0 41.000"]);
    assert_eq!(add_up(0..Micros::MAX, "label:\0").await, [""; 0]);
    assert_eq!(add_up(0..T, "sandbox").await, [""; 0]);
}

async fn a_pinned_report_does_not_see_later_writes(store: Store, project: ProjectId) {
    let (ledger, all) = (ledger(&store).await, scope(&project, 0..Micros::MAX, "label:team"));
    let sandbox = enter(&ledger, &project, "a");
    let mut report = store.report().await.unwrap();
    has_run(&ledger, &sandbox, 1).await;
    report.pin().await.unwrap();
    has_run(&ledger, &sandbox, 2).await;
    assert_eq!(minutes(&mut report, &all).await, ["a 1.000"]);
    drop(report);
    assert_eq!(minutes(&mut store.report().await.unwrap(), &all).await, ["a 2.000"]);
}

async fn events_are_numbered_without_gaps_and_the_last_is_never_forgotten(
    store: Store,
    project: ProjectId,
) {
    let ledger = ledger(&store).await;
    let sandboxes = Vec::from_iter((0..35).map(|_| enter(&ledger, &project, "a")));
    ledger.write(None).await.unwrap();
    assert_eq!(store.meters().await.unwrap().len(), 35);
    ledger.close(&project, &sandboxes[1].id).await.unwrap();
    assert_eq!(store.meters().await.unwrap().len(), 34);

    let ids = async |sandbox, after, most| {
        let events = store.events(&project, sandbox, after, most).await.unwrap();
        Vec::from_iter(events.into_iter().map(|event| event.id))
    };
    assert_eq!(ids(None, 0, 99).await, Vec::from_iter((1..=36).map(event_id)));
    assert_eq!(ids(None, 8, 2).await, [9, 10].map(event_id));
    assert_eq!(ids(Some(&sandboxes[1].id), 0, 9).await, [2, 36].map(event_id));
    store.forget_events(Timestamp::MAX).await.unwrap();
    assert_eq!(ids(None, 0, 99).await, [event_id(36)]);
}
