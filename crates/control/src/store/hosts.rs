//! The hosts of a cluster, and what is on each.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};

use glac_cluster::lease::Lease;
use glac_host::Move;
use glac_types::{Region, SandboxId};
use serde::{Deserialize, Serialize};
use sqlx::any::AnyRow;
use sqlx::{Row, query, query_scalar};

use super::{Result, Store, from_json, json, now, parsed};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HostRow {
    pub name: String,
    pub region: Region,
    /// That of its data folder. Absent: the next to join under this name is believed.
    pub identity: Option<String>,
    /// Its object store with the keys to that, sealed as a secret is.
    pub sealed_store: Option<String>,
    pub overlay: SocketAddr,
    /// The longest that it may be holding.
    pub lease: Lease,
    pub standing: Standing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Active,
    Draining,
    Stopped,
    Lost,
}

/// Where a drive or a volume is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Home {
    pub host: String,
    /// That host has yet to take it over, from its own region's store or those of these.
    pub pending: Option<Vec<Region>>,
}

impl Store {
    pub async fn hosts(&self) -> Result<Vec<HostRow>> {
        let rows = query("SELECT details FROM hosts").fetch_all(&self.readers).await?;
        rows.iter().map(|row| from_json(row, "details")).collect()
    }

    pub async fn put_host(&self, row: &HostRow) -> Result<()> {
        let put = query(
            "INSERT INTO hosts VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET details = $2",
        );
        put.bind(&row.name).bind(json(row)).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn delete_host(&self, name: &str) -> Result<()> {
        query("DELETE FROM hosts WHERE name = $1").bind(name).execute(&self.writer).await?;
        Ok(())
    }

    /// It keeps up with the clock too, so that it rises even on a replica that has missed some raises.
    pub async fn raise_epoch(&self) -> Result<u64> {
        let raise = query_scalar(
            "INSERT INTO epoch VALUES (1, $1) ON CONFLICT (id) DO UPDATE
             SET epoch = CASE WHEN epoch.epoch < $1 THEN $1 ELSE epoch.epoch + 1 END RETURNING epoch",
        );
        let epoch: i64 = raise.bind(now().as_millisecond()).fetch_one(&self.writer).await?;
        Ok(epoch as u64)
    }

    /// Gives the disks of a single machine that has become a cluster their homes, and removes those of
    /// disks that a crash has left unmade.
    pub async fn tidy_homes(&self) -> Result<()> {
        for statement in [
            "INSERT INTO homes SELECT id, '', 'null' FROM originals
             WHERE kind IN ('drive', 'volume') AND NOT EXISTS (SELECT 1 FROM epoch)
             ON CONFLICT DO NOTHING",
            "DELETE FROM homes WHERE NOT EXISTS (SELECT 1 FROM originals WHERE id = disk)",
        ] {
            query(statement).execute(&self.writer).await?;
        }
        Ok(())
    }

    /// Gives a host all that the single machine had.
    pub async fn bequeath(&self, host: &str) -> Result<()> {
        for statement in [
            "UPDATE homes SET host = $1 WHERE host = ''",
            "UPDATE sandboxes SET host = $1 WHERE host = ''",
        ] {
            query(statement).bind(host).execute(&self.writer).await?;
        }
        Ok(())
    }

    /// Deleted ones too.
    pub async fn sandboxes_on(&self, host: &str) -> Result<Vec<SandboxId>> {
        let rows = query("SELECT id FROM sandboxes WHERE host = $1")
            .bind(host)
            .fetch_all(&self.readers)
            .await?;
        rows.iter().map(|row| parsed(row, "id", str::parse)).collect()
    }

    pub async fn count_sandboxes_by_host(&self) -> Result<HashMap<String, u32>> {
        let count =
            query("SELECT host, COUNT(*) FROM sandboxes WHERE life <> 'deleted' GROUP BY host");
        let pair = |row: &AnyRow| Ok((row.try_get(0)?, row.try_get::<i64, _>(1)? as u32));
        count.fetch_all(&self.reporters).await?.iter().map(pair).collect()
    }

    pub async fn move_sandbox(&self, id: &SandboxId, how: &Move) -> Result<()> {
        let update = query("UPDATE sandboxes SET host = $1, moved = $2 WHERE id = $3");
        update.bind(&how.to).bind(json(how)).bind(id.as_str()).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn home(&self, disk: &str) -> Result<Option<Home>> {
        let found = query("SELECT * FROM homes WHERE disk = $1")
            .bind(disk)
            .fetch_optional(&self.readers)
            .await?;
        let home = |row: AnyRow| {
            let pending = from_json(&row, "pending")?;
            Ok(Home { host: row.try_get("host")?, pending })
        };
        found.map(home).transpose()
    }

    pub async fn disks_on(&self, host: &str) -> Result<Vec<String>> {
        Ok(query_scalar("SELECT disk FROM homes WHERE host = $1")
            .bind(host)
            .fetch_all(&self.readers)
            .await?)
    }

    pub async fn set_home(&self, disk: &str, Home { host, pending }: &Home) -> Result<()> {
        let put = query(
            "INSERT INTO homes VALUES ($1, $2, $3) ON CONFLICT (disk) DO UPDATE SET host = $2, pending = $3",
        );
        put.bind(disk).bind(host).bind(json(pending)).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn delete_home(&self, disk: &str) -> Result<()> {
        query("DELETE FROM homes WHERE disk = $1").bind(disk).execute(&self.writer).await?;
        Ok(())
    }

    /// It first removes those of what has been deleted.
    pub async fn addresses(&self) -> Result<HashMap<String, Ipv4Addr>> {
        let tidy = "DELETE FROM addresses
                    WHERE NOT EXISTS (SELECT 1 FROM sandboxes WHERE sandboxes.id = addresses.id)
                    AND NOT EXISTS (SELECT 1 FROM originals WHERE originals.id = addresses.id)";
        query(tidy).execute(&self.writer).await?;
        let pair = |row: &AnyRow| Ok((row.try_get(0)?, (row.try_get::<i64, _>(1)? as u32).into()));
        query("SELECT id, address FROM addresses")
            .fetch_all(&self.readers)
            .await?
            .iter()
            .map(pair)
            .collect()
    }

    pub async fn put_address(&self, id: &str, address: Ipv4Addr) -> Result<()> {
        let put = query("INSERT INTO addresses VALUES ($1, $2) ON CONFLICT DO NOTHING");
        put.bind(id).bind(i64::from(address.to_bits())).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn delete_address(&self, id: &str) -> Result<()> {
        query("DELETE FROM addresses WHERE id = $1").bind(id).execute(&self.writer).await?;
        Ok(())
    }
}
