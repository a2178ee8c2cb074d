//! What makes a booted or copied guest one particular machine.

use futures_util::FutureExt;
use glac_net::Addresses;
use glac_protocol::message::{self, Adopt};
use glac_types::Runtime;

use crate::guest::{self, Guest, PATIENCE};

#[derive(Debug, Clone, PartialEq)]
pub struct Identity {
    hostname: String,
    machine_id: String,
    runtime: Runtime,
}

pub fn machine_id(id: &str) -> String {
    blake3::hash(id.as_bytes()).to_hex()[..32].to_owned()
}

impl Identity {
    /// That of the instance or template with this id.
    pub fn new(id: &str, hostname: Option<&str>, runtime: Runtime) -> Self {
        Self { hostname: hostname.unwrap_or(id).into(), machine_id: machine_id(id), runtime }
    }

    /// Also gives the guest its addresses, the time, and random state of its own.
    pub async fn give(self, guest: &mut Guest, addresses: Addresses) -> anyhow::Result<()> {
        let linked = guest.linked().map(Ok);
        guest.attend(PATIENCE, linked).await?;
        let Self { hostname, machine_id, runtime } = self;
        let ulimits = runtime.ulimits.into_iter().map(|(name, limit)| {
            (name, message::Ulimit { soft: limit.soft_limit(), hard: limit.hard_limit() })
        });
        let runtime = message::Runtime {
            ulimits: ulimits.collect(),
            sysctls: runtime.sysctls,
            tmpfs: runtime.tmpfs,
            dns: runtime.dns.iter().map(ToString::to_string).collect(),
            shm_size_bytes: runtime.shm_size_bytes,
        };
        guest
            .ask(Adopt { hostname, machine_id, addresses, runtime, resume: guest::now() }, PATIENCE)
            .await
    }
}
