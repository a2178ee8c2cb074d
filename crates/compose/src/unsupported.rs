//! What is said of a key that nothing has read.

use serde_json::Value;

use crate::node::Node;

/// The keys of a service without which it does the same work.
pub(crate) const HARMLESS_IN_A_SERVICE: &str = "
    annotations attach blkio_config cap_add cgroup_parent container_name cpu_count cpu_percent
    cpu_period cpu_quota cpu_rt_period cpu_rt_runtime cpu_shares cpuset develop dns_opt domainname
    hostname init isolation label_file labels logging mac_address mem_reservation mem_swappiness
    memswap_limit oom_kill_disable oom_score_adj pids_limit pull_policy restart runtime stdin_open
    storage_opt tty";

pub(crate) fn report(key: &str, node: &Node, is_harmless: bool) {
    if key == "x-glac" {
        return node.refuse("belongs directly in a service");
    }
    let asks_for_nothing = match node.value {
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
        Value::Bool(false) => reason(key).is_some(),
        _ => false,
    };
    if asks_for_nothing || key.starts_with("x-") {
        return;
    }
    match (is_harmless, reason(key)) {
        (true, Some(reason)) => node.warn(format_args!("is ignored: {reason}")),
        (true, None) => node.warn("is ignored"),
        (false, Some(reason)) => node.refuse(format_args!("is not supported: {reason}")),
        (false, None) => node.refuse("is misspelt, or is not supported"),
    }
}

fn reason(key: &str) -> Option<&'static str> {
    Some(match key {
        "container_name" | "hostname" | "aliases" | "ipv4_address" | "ipv6_address" => {
            "a cube is found only by its service's name"
        }
        "restart" | "restart_policy" => "a service that exits is always started again",
        "logging" => "see `glac compose logs`",
        "pull_policy" => "an image is pulled if the project lacks it, and by `glac images pull`",
        "privileged" | "cap_add" | "cap_drop" | "security_opt" | "read_only" | "userns_mode" => {
            "a service has a microVM to itself, and there has all the rights of its `user`"
        }
        "network_mode" | "pid" | "ipc" | "uts" | "cgroup" | "volumes_from" => {
            "a service has a microVM to itself, and shares nothing with the host or with others"
        }
        "devices" | "device_cgroup_rules" | "gpus" => "a microVM gets none of the host's devices",
        "secrets" => "use `glac secrets set`, and `secret_env` in `x-glac`",
        "configs" => "copy the files into the image with `build`",
        "extends" | "include" => "use YAML's anchors, or give `-f` several times",
        "extra_hosts" | "external_links" | "dns_search" => {
            "names are those of the project's cubes, and of public DNS"
        }
        "internal" => "close a service's way out with `egress` in `x-glac`",
        "driver_opts" => "a volume is a drive, and a network is the project's",
        _ => return None,
    })
}
