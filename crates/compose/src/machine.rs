//! The size of a service's microVM, and the settings of its kernel.

use glac_types::{AppSettings, MIN_MEMORY_BYTES, Ulimit};

use crate::node::{Keys, Node};

const MEMORY_STEP: u64 = 2 << 20;

pub(crate) fn read(service: &mut Keys, settings: &mut AppSettings) {
    let mut deploy = service.within("deploy");
    let mut resources = deploy.within("resources");
    let mut limits = resources.within("limits");
    settings.limits.vcpus = limits.take("cpus").or(service.take("cpus")).and_then(vcpus);
    settings.limits.memory_bytes =
        limits.take("memory").or(service.take("mem_limit")).and_then(memory);
    // A service may keep state in its memory, so there is one of it unless the file says otherwise.
    let replicas = deploy.take("replicas").or(service.take("scale"));
    settings.scale.max = replicas.and_then(|node| node.parse("a number")).or(Some(1));
    limits.finish("pids");
    resources.within("reservations").finish("cpus memory");
    resources.finish("");
    deploy
        .finish("endpoint_mode labels mode placement restart_policy rollback_config update_config");

    if let Some(node) = service.take("platform") {
        let is_ours = |it: &String| ["", "linux", "linux/amd64", "linux/x86_64"].contains(&&**it);
        if !node.text().iter().all(is_ours) {
            node.warn("is ignored: the image must be for linux/amd64");
        }
    }

    let runtime = &mut settings.runtime;
    for (name, node) in service.take("ulimits").iter().flat_map(Node::entries) {
        runtime.ulimits.extend(ulimit(&node).map(|limit| (name.into(), limit)));
    }
    if let Some(node) = service.take("sysctls") {
        let entry =
            |(name, value)| Some((name, node.expect(value, "given a value for each name")?));
        runtime.sysctls = node.pairs().into_iter().filter_map(entry).collect();
    }
    runtime.dns = service.items("dns").iter().filter_map(|it| it.parse("an IP address")).collect();
    runtime.shm_size_bytes =
        service.take("shm_size").and_then(|it| it.bytes()).filter(|it| *it > 0);
}

/// Rounded up. To Docker, 0 is no limit.
fn vcpus(node: Node) -> Option<u32> {
    let what = "a number such as 0.5 or 2";
    let cpus: f64 = node.parse(what)?;
    node.expect((cpus >= 0.0).then(|| cpus.ceil() as u32), what).filter(|cpus| *cpus > 0)
}

/// The same.
fn memory(node: Node) -> Option<u64> {
    let bytes = node.bytes().filter(|bytes| *bytes > 0)?;
    if bytes < MIN_MEMORY_BYTES {
        node.warn("is raised to 128 MiB, the least that a microVM has");
    }
    Some(bytes.max(MIN_MEMORY_BYTES).checked_next_multiple_of(MEMORY_STEP).unwrap_or(bytes))
}

fn ulimit(node: &Node) -> Option<Ulimit> {
    if !node.value.is_object() {
        return node.parse("a number, or `soft` and `hard`").map(|n| Ulimit { soft: n, hard: n });
    }
    let mut keys = node.keys();
    let both = keys.take("soft").zip(keys.take("hard"));
    keys.finish("");
    let (soft, hard) = node.expect(both, "given both `soft` and `hard`")?;
    Some(Ulimit { soft: soft.parse("a number")?, hard: hard.parse("a number")? })
}
