//! Forks: copies of a running sandbox, made from a snapshot that only they hold.

use std::sync::Arc;

use futures_util::future::try_join_all;
use glac_host::Origin;
use glac_types::{CreateSandbox, Error, Fork, Forks, SandboxId};

use crate::creation::Launched;
use crate::mounts::copies;
use crate::retries::idempotency;
use crate::snapshots::heritable;
use crate::store::{Idempotency, Life, SandboxRow, now};
use crate::view::{describe, limits};
use crate::{Caller, Control, to_the_end};

impl Control {
    /// Answers once the instant is stored and the copies are recorded. They go on starting meanwhile.
    pub async fn fork_sandbox(
        self: &Arc<Self>,
        caller: &Caller,
        sandbox: &str,
        request: Fork,
        idempotency_key: Option<String>,
    ) -> Result<Forks, Error> {
        let idempotency = idempotency(idempotency_key, "fork", &(sandbox, request));
        let fork = self.clone().fork(caller.clone(), sandbox.into(), request, idempotency);
        let forks = to_the_end(fork).await?.into_iter();
        let forks = forks.map(|(row, instance)| describe(row, &instance.node(), instance.status()));
        Ok(Forks { sandboxes: forks.collect() })
    }

    async fn fork(
        self: Arc<Self>,
        caller: Caller,
        sandbox: String,
        request: Fork,
        idempotency: Option<Idempotency>,
    ) -> Result<Vec<Launched>, Error> {
        if let Some(earlier) = self.created_earlier(&caller, idempotency.as_ref()).await? {
            return Ok(earlier);
        }
        let (source, instance) = self.find(&caller, &sandbox).await?;
        let running = self.running(&source, &instance).await?;
        let node = instance.node();
        let host = if self.hosts.cluster().is_some() { node.name.clone() } else { String::new() };
        let fork = fork_of(source, host);
        let another = |_| {
            let row = SandboxRow { id: SandboxId::random(), ..fork.clone() };
            self.admit(&row).map(|leave| (row, leave))
        };
        // First, so that a refusal costs the source no pause.
        let mut admitted =
            (0..request.count.unwrap_or(1)).map(another).collect::<Result<Vec<_>, _>>()?;
        let memory_bytes = limits(&fork.settings).memory_bytes;
        let tickets =
            try_join_all((0..admitted.len()).map(|_| node.book(memory_bytes, None, false))).await?;
        let taken = Arc::new(running.take_snapshot(false).await?);
        for ((row, leave), ticket) in admitted.iter_mut().zip(tickets) {
            (row.settings.snapshot, row.created_at) = (Some(taken.first.id.to_string()), now());
            (leave.ticket, leave.source) = (Some(ticket), Some(taken.clone()));
        }
        let origin = Origin::Snapshot(taken.first.id.clone());
        self.record_and_launch(&caller, admitted, Life::Kept, idempotency, origin).await
    }
}

/// What all the forks' rows have in common. Unlike a snapshot's sandboxes, they end when it would.
fn fork_of(source: SandboxRow, host: String) -> SandboxRow {
    let settings = CreateSandbox {
        expires_at: source.settings.expires_at,
        suspend_at: source.settings.suspend_at,
        delete_after_idle_ms: source.settings.delete_after_idle_ms,
        ..heritable(&source)
    };
    SandboxRow {
        settings,
        generation: 1,
        mounts: copies(&source.mounts),
        forked_from: Some(source.id.clone()),
        host,
        moved: None,
        ..source
    }
}
