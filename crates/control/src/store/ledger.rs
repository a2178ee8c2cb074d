//! Usage, events, and the meters that say how far both have been written.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use glac_types::{Event, GroupBy, ProjectId, SandboxId, Timestamp};
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row, query, query_as, query_scalar};

use super::{Result, Statement, Store, Transaction, from_json, json, parsed, time};
use crate::ledger::{Amounts, Batch, DAY, Meter, Micros, day_of, dimension_of, event_id};

/// How many rows one statement inserts. SQLite takes time quadratic in its parameters.
const ROWS_AT_ONCE: usize = 32;

/// A row that reaches over either end counts by the share of its time that is inside.
macro_rules! add_up {
    ($group:literal) => {
        concat!(
            "SELECT ",
            $group,
            ", SUM(cpu_ms * share), SUM(memory_mib_ms * share), SUM(state_gb_months * share),
                SUM(cost_usd * share)
             FROM (
                SELECT *, CASE WHEN since >= $4 AND until <= $5 THEN 1.0 ELSE
                    (CASE WHEN until < $5 THEN until ELSE $5 END
                        - CASE WHEN since > $4 THEN since ELSE $4 END) * 1.0 / (until - since)
                    END AS share
                FROM usage
                WHERE project = $1 AND dimension = $2 AND period >= $3 AND period < $5
                    AND until > $4 AND since < $5
             ) AS shared GROUP BY 1"
        )
    };
}

/// Which usage to add up.
#[derive(Debug, Clone)]
pub struct UsageScope {
    pub project: ProjectId,
    pub time: Range<Micros>,
    pub group_by: GroupBy,
}

/// A view of usage that later writes do not change, once it is pinned.
#[derive(Debug)]
pub struct Report(Transaction);

impl Store {
    pub async fn meters(&self) -> Result<HashMap<SandboxId, Meter>> {
        let rows = query("SELECT * FROM meters").fetch_all(&self.readers).await?;
        let meter = |row| from_json(row, "meter");
        rows.iter().map(|row| Ok((parsed(row, "sandbox", str::parse)?, meter(row)?))).collect()
    }

    /// All of it or none, so that no crash can make anything count twice.
    pub async fn write(&self, batch: &Batch) -> Result<()> {
        let mut transaction = self.writer.begin().await?;
        let add = "ON CONFLICT (project, dimension, period, digest) DO UPDATE SET
            since = CASE WHEN excluded.since < usage.since THEN excluded.since ELSE usage.since END,
            until = CASE WHEN excluded.until > usage.until THEN excluded.until ELSE usage.until END,
            cpu_ms = usage.cpu_ms + excluded.cpu_ms,
            memory_mib_ms = usage.memory_mib_ms + excluded.memory_mib_ms,
            state_gb_months = usage.state_gb_months + excluded.state_gb_months,
            cost_usd = usage.cost_usd + excluded.cost_usd";
        insert(&mut transaction, ("usage", 11, add), &batch.cells, |insert, (cell, charge)| {
            let digest = blake3::hash(format!("{} {}", cell.length, cell.value).as_bytes());
            insert
                .bind(cell.project.as_str())
                .bind(&cell.dimension)
                .bind(cell.period)
                .bind(&digest.to_hex()[..24])
                .bind(&cell.value)
                .bind(charge.time.start)
                .bind(charge.time.end)
                .bind(charge.amounts.cpu_ms)
                .bind(charge.amounts.memory_mib_ms)
                .bind(charge.amounts.state_gb_months)
                .bind(charge.amounts.cost_usd)
        })
        .await?;

        let replace = "ON CONFLICT (sandbox) DO UPDATE SET meter = excluded.meter";
        insert(&mut transaction, ("meters", 2, replace), &batch.meters, |insert, (id, meter)| {
            insert.bind(id.as_str()).bind(json(meter))
        })
        .await?;

        for (project, events) in &batch.events {
            let last = "SELECT COALESCE(MAX(number), 0) FROM events WHERE project = $1";
            let last: i64 =
                query_scalar(last).bind(project.as_str()).fetch_one(&mut *transaction).await?;
            let numbered = Vec::from_iter((last + 1..).zip(events));
            insert(&mut transaction, ("events", 6, ""), numbered, |insert, (number, event)| {
                insert
                    .bind(project.as_str())
                    .bind(number)
                    .bind(event.kind)
                    .bind(event.at.as_microsecond())
                    .bind(event.sandbox.as_str())
                    .bind(json(&event.data))
            })
            .await?;
        }

        for id in &batch.gone {
            for delete in [
                "DELETE FROM sandboxes WHERE id = $1 AND life = 'deleted'",
                "DELETE FROM meters WHERE sandbox = $1",
            ] {
                query(delete).bind(id.as_str()).execute(&mut *transaction).await?;
            }
        }
        Ok(transaction.commit().await?)
    }

    /// In order, from after the one with this number.
    pub async fn events(
        &self,
        project: &ProjectId,
        sandbox: Option<&SandboxId>,
        after: i64,
        most: usize,
    ) -> Result<Vec<Event>> {
        let list = query(match sandbox {
            None => "SELECT * FROM events WHERE project = $1 AND number > $2 ORDER BY 2 LIMIT $3",
            Some(_) => {
                "SELECT * FROM events WHERE project = $1 AND sandbox = $4 AND number > $2
                 ORDER BY 2 LIMIT $3"
            }
        });
        let list = list.bind(project.as_str()).bind(after).bind(most as i64);
        let list = sandbox.into_iter().fold(list, |list, id| list.bind(id.as_str()));
        list.fetch_all(&self.readers).await?.iter().map(event).collect()
    }

    /// Each project's last event stays, since the next one's number follows from it.
    pub async fn forget_events(&self, before: Timestamp) -> Result<()> {
        let delete = query(
            "DELETE FROM events WHERE at < $1 AND number <
             (SELECT MAX(number) FROM events AS later WHERE later.project = events.project)",
        );
        delete.bind(before.as_microsecond()).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn report(&self) -> Result<Report> {
        Ok(Report(self.reporters.begin().await?))
    }
}

impl Report {
    pub async fn pin(&mut self) -> Result<()> {
        query("SELECT period FROM usage LIMIT 1").fetch_all(&mut *self.0).await?;
        Ok(())
    }

    pub async fn usage(&mut self, scope: &UsageScope) -> Result<BTreeMap<String, Amounts>> {
        let UsageScope { project, time, group_by } = scope;
        let is_by_day = *group_by == GroupBy::Day;
        let sums = match is_by_day {
            true => add_up!("CAST(period - period % 86400000000 AS TEXT)"),
            false => add_up!("value"),
        };
        let sums = query_as::<_, (String, f64, f64, f64, f64)>(sums)
            .bind(project.as_str())
            .bind(dimension_of(group_by))
            .bind(time.start - time.start.rem_euclid(DAY))
            .bind(time.start)
            .bind(time.end);
        let mut groups = BTreeMap::new();
        for (mut group, cpu_ms, memory_mib_ms, state_gb_months, cost_usd) in
            sums.fetch_all(&mut *self.0).await?
        {
            if is_by_day {
                group = day_of(group.parse().map_err(sqlx::Error::decode)?);
            }
            groups.insert(group, Amounts { cpu_ms, memory_mib_ms, state_gb_months, cost_usd });
        }
        Ok(groups)
    }
}

/// Inserts rows, several to a statement, of which `bind` gives one's values.
async fn insert<T>(
    transaction: &mut Transaction,
    (table, columns, on_conflict): (&str, usize, &str),
    rows: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    bind: impl Fn(Statement, T) -> Statement,
) -> Result<()> {
    let mut rows = rows.into_iter();
    // Powers of two, so that there are few statements to keep prepared.
    while let Some(count) = rows.len().min(ROWS_AT_ONCE).checked_ilog2().map(|log| 1 << log) {
        let row = |row: usize| {
            let places = (1..=columns).map(|column| format!("${}", row * columns + column));
            format!("({})", Vec::from_iter(places).join(", "))
        };
        let values = Vec::from_iter((0..count).map(row)).join(", ");
        let sql = AssertSqlSafe(format!("INSERT INTO {table} VALUES {values} {on_conflict}"));
        let statement = rows.by_ref().take(count).fold(query(sql), &bind);
        statement.execute(&mut **transaction).await?;
    }
    Ok(())
}

fn event(row: &AnyRow) -> Result<Event> {
    Ok(Event {
        id: event_id(row.try_get("number")?),
        kind: row.try_get("type")?,
        at: time(row, "at")?,
        sandbox: parsed(row, "sandbox", str::parse)?,
        data: from_json(row, "data")?,
    })
}
