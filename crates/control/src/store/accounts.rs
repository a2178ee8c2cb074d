//! Accounts, their plans, and the operator's prices.

use glac_types::{Plan, Prices, ProjectId};
use sqlx::any::AnyRow;
use sqlx::{Row, query, query_as};

use super::{Idempotency, Inserted, Result, Store, count};

impl Store {
    pub async fn plans(&self) -> Result<Vec<Plan>> {
        query("SELECT * FROM plans").fetch_all(&self.readers).await?.iter().map(plan).collect()
    }

    /// `by` is the project that the idempotency key is kept under.
    pub async fn insert_plan(
        &self,
        by: &ProjectId,
        plan: &Plan,
        idempotency: Option<&Idempotency>,
    ) -> Result<Inserted> {
        let insert = "INSERT INTO plans VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
        self.make(by, idempotency, &plan.name, with_plan(insert, plan)).await
    }

    pub async fn update_plan(&self, plan: &Plan) -> Result<()> {
        let update = "UPDATE plans SET max_vcpus = $2, max_memory_bytes = $3,
            max_running_instances = $4, max_requests_per_second = $5 WHERE name = $1";
        with_plan(update, plan).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn delete_plan(&self, name: &str) -> Result<()> {
        query("DELETE FROM plans WHERE name = $1").bind(name).execute(&self.writer).await?;
        Ok(())
    }

    /// The name of each, and of its plan.
    pub async fn accounts(&self) -> Result<Vec<(String, String)>> {
        Ok(query_as("SELECT name, plan FROM accounts").fetch_all(&self.readers).await?)
    }

    pub async fn insert_account(
        &self,
        by: &ProjectId,
        (name, plan): (&str, &str),
        idempotency: Option<&Idempotency>,
    ) -> Result<Inserted> {
        let insert = query("INSERT INTO accounts VALUES ($1, $2) ON CONFLICT DO NOTHING");
        self.make(by, idempotency, name, insert.bind(name).bind(plan)).await
    }

    pub async fn update_account(&self, name: &str, plan: &str) -> Result<()> {
        let update = query("UPDATE accounts SET plan = $2 WHERE name = $1");
        update.bind(name).bind(plan).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn delete_account(&self, name: &str) -> Result<()> {
        query("DELETE FROM accounts WHERE name = $1").bind(name).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn prices(&self) -> Result<Prices> {
        let read = "SELECT cpu_hour_usd, memory_gib_hour_usd, state_gb_month_usd FROM prices";
        let (cpu_hour_usd, memory_gib_hour_usd, state_gb_month_usd) =
            query_as(read).fetch_one(&self.readers).await?;
        Ok(Prices { cpu_hour_usd, memory_gib_hour_usd, state_gb_month_usd })
    }

    pub async fn update_prices(&self, prices: Prices) -> Result<()> {
        query("UPDATE prices SET cpu_hour_usd = $1, memory_gib_hour_usd = $2, state_gb_month_usd = $3")
            .bind(prices.cpu_hour_usd)
            .bind(prices.memory_gib_hour_usd)
            .bind(prices.state_gb_month_usd)
            .execute(&self.writer)
            .await?;
        Ok(())
    }
}

fn with_plan(sql: &'static str, plan: &Plan) -> super::Statement {
    query(sql)
        .bind(&plan.name)
        .bind(i64::from(plan.max_vcpus))
        .bind(plan.max_memory_bytes as i64)
        .bind(plan.max_running_instances.map(i64::from))
        .bind(plan.max_requests_per_second.map(i64::from))
}

fn plan(row: &AnyRow) -> Result<Plan> {
    Ok(Plan {
        name: row.try_get("name")?,
        max_vcpus: row.try_get::<i64, _>("max_vcpus")? as u32,
        max_memory_bytes: row.try_get::<i64, _>("max_memory_bytes")? as u64,
        max_running_instances: count(row, "max_running_instances")?,
        max_requests_per_second: count(row, "max_requests_per_second")?,
    })
}
