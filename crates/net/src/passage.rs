//! The fence of a host whose lease has run out, which the kernel puts up by itself.
//!
//! A table of its own drops every packet that enters the fabric or is made in it, unless the
//! packet's family is in a set whose elements time out. So nothing has to run for it to close, and a
//! new server neither opens nor closes it.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Context;
use glac_netlink::Sets;

use crate::namespace::Namespace;
use crate::nft;

const TABLE: &str = "passage";
const SET: &str = "granted";
const FAMILIES: [&[u8]; 2] = [&[libc::NFPROTO_IPV4 as u8], &[libc::NFPROTO_IPV6 as u8]];

/// The kernel counts in ticks of at most this, and takes a timeout of no ticks to mean for ever.
const TICK: Duration = Duration::from_millis(10);

/// Lets the guests of the network of the folder `dir` send and receive until `time` from now, in
/// place of any earlier grant. From the first call on, they can at no other time.
///
/// Time for which the machine is suspended does not count.
pub async fn grant_passage(dir: &Path, time: Duration) -> anyhow::Result<()> {
    let since = Instant::now();
    let Some(fabric) = Namespace::open(dir)? else { return Ok(()) };
    let mut sets = fabric.enter(Sets::open)?;
    if !sets.exists(TABLE, SET)? {
        nft::run(Some(&fabric), &table()).await?;
    }
    let granted = tokio::task::spawn_blocking(move || grant(&mut sets, since, time)).await?;
    granted.context("granting passage to the guests' packets")
}

/// A timeout runs from when the kernel gets to it, so one that was held up is given again, less
/// an allowance for being held up once more.
fn grant(sets: &mut Sets, since: Instant, time: Duration) -> io::Result<()> {
    let mut allowance = Duration::ZERO;
    loop {
        let asked = Instant::now();
        let left = time.saturating_sub(asked - since + allowance);
        if left < TICK {
            return sets.replace(TABLE, SET, &[], left);
        }
        sets.replace(TABLE, SET, &FAMILIES, left)?;
        if asked.elapsed() < allowance + TICK {
            return Ok(());
        }
        allowance = asked.elapsed();
    }
}

/// For packets that are sent past the rules.
pub fn is_open(sets: &mut Sets) -> io::Result<bool> {
    Ok(!sets.exists(TABLE, SET)? || sets.time_left(TABLE, SET, FAMILIES[0])?.is_some())
}

/// Makes the table if there is none, and leaves a grant as it is.
pub fn table() -> String {
    let chain = |hook| {
        format!(
            "add chain inet {TABLE} {hook} {{ type filter hook {hook} priority -500; policy drop; }}
            flush chain inet {TABLE} {hook}
            add rule inet {TABLE} {hook} meta nfproto @{SET} accept\n"
        )
    };
    let set = format!("add set inet {TABLE} {SET} {{ type nf_proto; flags timeout; }}");
    format!("add table inet {TABLE}\n{set}\n{}{}", chain("prerouting"), chain("output"))
}
