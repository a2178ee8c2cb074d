//! `glac host migrate`: from a single machine to the first host of a cluster.

use std::io::{self, Write};
use std::path::Path;

use anyhow::ensure;
use glac_cluster::Membership;
use rustix::process::Signal;

use crate::data_dir::DataDir;
use crate::shutdown;

pub async fn run(path: &Path, database_url: &str) -> anyhow::Result<()> {
    let dir = DataDir::existing(path)?;
    let path = dir.path().display();
    ensure!(Membership::read(&dir.host())?.is_none(), "{path} belongs to a cluster already");
    // Members of projects' networks are given new addresses, which they take when they wake.
    let _alone = shutdown::stop(&dir, Signal::TERM).await?;
    let moved = glac_control::transfer(&dir.control(), database_url).await?;
    Membership::bequeath(&dir.host(), moved.installation.to_string())?;
    Ok(writeln!(
        io::stdout(),
        "{} rows are in PostgreSQL. Next:\n\
         1. Copy {path}/admin.key and {path}/control/*.key to the same places in the control plane's data folder.\n\
         2. There: glac serve --role control --database-url … --join-token …\n\
         3. Here:  glac serve --role host --join URL --join-token …",
        moved.rows.values().sum::<u64>()
    )?)
}
