//! A sandbox's row, as its user sees it.

use std::collections::BTreeMap;
use std::time::Duration;

use glac_cluster::Node;
use glac_host::{BASE_IMAGE, Status};
use glac_types::{Checkpoint, CreateSandbox, Limits, OfCube, PRODUCT_LABEL, Sandbox};

use crate::store::SandboxRow;

pub fn image(settings: &CreateSandbox) -> &str {
    settings.image.as_deref().unwrap_or(BASE_IMAGE)
}

pub fn limits(CreateSandbox { limits, .. }: &CreateSandbox) -> Limits {
    Limits {
        vcpus: limits.vcpus.unwrap_or_default(),
        memory_bytes: limits.memory_bytes.unwrap_or_default(),
        disk_bytes: limits.disk_bytes.unwrap_or_default(),
    }
}

/// Its user's, and the platform's.
pub fn labels(settings: &CreateSandbox) -> BTreeMap<String, String> {
    let mut labels = settings.metadata.clone();
    labels.insert(
        PRODUCT_LABEL.into(),
        if settings.cube.is_some() { "cube" } else { "sandbox" }.into(),
    );
    if let Some(OfCube { name, version, key, .. }) = settings.cube.clone() {
        labels.extend([("app".into(), name), ("app_version".into(), version.to_string())]);
        labels.extend(key.map(|key| ("app_key".into(), key)));
    }
    labels
}

pub fn describe(row: SandboxRow, node: &Node, status: Status) -> Sandbox {
    let project_network = row.settings.is_on_project_network();
    let sleep = row.settings.sleep_rules();
    let checkpoint = row.settings.checkpoint.value().map(|it| checkpoint(it.every(), &status));
    let (volumes, drives) = crate::mounts::describe(row.mounts);
    Sandbox {
        volumes,
        drives,
        checkpoint,
        hostname: row.settings.hostname.clone().unwrap_or_else(|| row.id.to_string()),
        image: image(&row.settings).into(),
        limits: limits(&row.settings),
        metadata: labels(&row.settings),
        stop: row.settings.stop.effective(status.stop_signal()),
        id: row.id,
        created_at: row.created_at,
        name: row.settings.name,
        image_pull_secret: row.settings.image_pull_secret,
        snapshot: row
            .settings
            .snapshot
            .filter(|_| row.forked_from.is_none())
            .and_then(|id| id.parse().ok()),
        template: row.settings.template.and_then(|id| id.parse().ok()),
        forked_from: row.forked_from,
        start_command: row.settings.start_command,
        start: row.settings.start,
        ready: row.settings.ready,
        init: row.settings.init,
        env: row.settings.env,
        secret_env: row.settings.secret_env,
        runtime: row.settings.runtime,
        public_ports: row.settings.public_ports.unwrap_or_default(),
        egress: row.settings.egress.unwrap_or_default().effective(),
        project_network,
        sleep_after_seconds: sleep.after.map(|after| after.as_secs() as u32),
        sleep_notice_ms: row.settings.sleep_notice_ms,
        sleep_hold_max_ms: sleep.hold_max.as_millis() as u32,
        wake_for_timers: sleep.timers,
        awake_ports: sleep.awake_ports,
        connection_idle_seconds: row.settings.connection_idle_seconds,
        delete_after_idle_ms: row.settings.delete_after_idle_ms,
        expires_at: row.settings.expires_at,
        suspend_at: row.settings.suspend_at,
        public_links: row.settings.public_links == Some(true),
        note: row.settings.note,
        status: status.status,
        image_digest: status.image.map(|image| image.digest.clone()),
        progress: status.progress,
        sleep_tier: status.sleep_tier,
        failure_code: status.failure.as_ref().map(|failure| failure.code),
        failure: status.failure.map(|failure| failure.message),
        memory_lost: status.memory_lost,
        sleeping_since: status.sleeping_since.and_then(|since| since.try_into().ok()),
        awake_because: status.awake_because,
        awake_connections: status.awake_connections as u32,
        project_address: project_network.then(|| status.addresses.ipv4.to_string()),
        ipv6_address: status.addresses.ipv6.map(|address| address.to_string()),
        region: node.region,
        host: node.name.clone(),
    }
}

fn checkpoint(every: Duration, status: &Status) -> Checkpoint {
    let stored = status.checkpoints.stored.as_ref();
    // While it sleeps there is nothing more to lose.
    let until = status.sleeping_since.unwrap_or_else(std::time::SystemTime::now);
    Checkpoint {
        every_seconds: every.as_secs() as u32,
        last_at: stored.and_then(|note| note.taken_at.try_into().ok()),
        behind_seconds: stored
            .map(|note| seconds(until.duration_since(note.taken_at).unwrap_or_default())),
        stored_bytes: stored.map_or(0, |note| note.own_bytes),
        error: status.checkpoints.error.clone(),
    }
}

/// To the millisecond, and never 0 for a time that is not.
pub fn seconds(time: Duration) -> f64 {
    time.as_micros().div_ceil(1000) as f64 / 1e3
}
