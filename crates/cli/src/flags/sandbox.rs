//! The flags for a sandbox's fields.

use anyhow::{Result, ensure};
use glac_types::{DriveMount, Region, Sandbox, UpdateSandbox, VolumeMount};
use serde_json::Value;

use super::network::{NetworkFlags, UnsetNetworkFlags};
use super::runtime::{RuntimeFlags, StopFlags};
use super::service::ServiceFlags;
use super::sleep::{SleepFlags, UnsetSleepFlags};
use super::storage::{self, Checkpoints};
use super::{CommonFlags, Draft, object};
use crate::values::{self, Expiry, parse_size};

/// The fields that can be changed later.
#[derive(Debug, clap::Args)]
struct ChangeableFlags {
    /// A name that works wherever the id does: a-z, 0-9 and -
    #[arg(long)]
    name: Option<String>,
    /// Set a variable to a secret's value
    #[arg(long, value_name = "NAME=SECRET", value_parser = values::key_value)]
    secret_env: Vec<(String, String)>,
    /// Set a label
    #[arg(short, long, visible_alias = "metadata", value_name = "KEY=VALUE")]
    #[arg(value_parser = values::key_value)]
    label: Vec<(String, String)>,
    /// The size of the root disk, which can only grow: from 8G, the default, to 1T
    #[arg(long, alias = "disk-bytes", value_name = "SIZE", value_parser = parse_size)]
    disk: Option<u64>,
    #[command(flatten)]
    stop: StopFlags,
    /// When to delete it: a time, a span from now such as 90m, or never
    #[arg(long, value_name = "WHEN", value_parser = values::expiry)]
    expires_at: Option<Expiry>,
    /// From when to keep it asleep: a time, a span from now such as 90m, or never
    #[arg(long, value_name = "WHEN", value_parser = values::expiry)]
    suspend_at: Option<Expiry>,
    /// Open the links of all its ports to anyone
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    public_links: Option<bool>,
    /// Copy its memory and disks this often, for it to carry on from if its host is lost; on is 10
    #[arg(long, value_name = "SECONDS|on|off", value_parser = storage::checkpoints)]
    checkpoint: Option<Checkpoints>,
    #[command(flatten)]
    network: NetworkFlags,
    #[command(flatten)]
    sleep: SleepFlags,
}

impl ChangeableFlags {
    fn write(self, draft: &mut Draft) {
        draft.set("name", self.name);
        draft.extend("secret_env", self.secret_env);
        draft.extend("metadata", self.label);
        draft.set("limits.disk_bytes", self.disk);
        self.stop.write(draft);
        draft.set("expires_at", self.expires_at.map(|Expiry(time)| time));
        draft.set("suspend_at", self.suspend_at.map(|Expiry(time)| time));
        draft.set("public_links", self.public_links);
        draft.set("checkpoint", self.checkpoint);
        self.network.write(draft);
        self.sleep.write(draft);
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Sandbox")]
pub(crate) struct CreateFlags {
    /// An OCI reference, or the name of an imported or built image [default: glac/default]
    #[arg(long)]
    image: Option<String>,
    /// A secret that holds USERNAME:PASSWORD for the image's registry
    #[arg(long, value_name = "SECRET")]
    image_pull_secret: Option<String>,
    /// Copy this named template, in place of an image
    #[arg(long)]
    template: Option<String>,
    /// Carry on from this snapshot, in place of an image
    #[arg(long)]
    snapshot: Option<String>,
    /// The number of virtual CPUs
    #[arg(long, alias = "cpus", value_name = "N")]
    vcpus: Option<u32>,
    /// The memory, such as 512M or 2G
    #[arg(short, long, alias = "memory-bytes", value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// The guest's host name [default: the id]
    #[arg(long)]
    hostname: Option<String>,
    /// Where to make it [default: that of its drives and volumes, else the control plane's]
    #[arg(long, value_name = "na|eu|ap")]
    region: Option<Region>,
    #[command(flatten)]
    changeable: ChangeableFlags,
    /// Join the project's private network, where members find each other by name
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    project_network: Option<bool>,
    /// Mount a volume, which is made on first use; with copy, of what the image has there
    #[arg(short, long, alias = "volumes", value_name = "NAME:PATH[:copy,size=SIZE]")]
    #[arg(value_parser = storage::volume)]
    volume: Vec<VolumeMount>,
    /// Mount a drive
    #[arg(long, alias = "drives", value_name = "NAME:PATH[:ro]", value_parser = storage::drive)]
    drive: Vec<DriveMount>,
    #[command(flatten)]
    runtime: RuntimeFlags,
    #[command(flatten)]
    service: ServiceFlags,
}

impl CreateFlags {
    pub(crate) fn write(self, draft: &mut Draft) {
        draft.set("image", self.image);
        draft.set("image_pull_secret", self.image_pull_secret);
        draft.set("template", self.template);
        draft.set("snapshot", self.snapshot);
        draft.set("limits.vcpus", self.vcpus);
        draft.set("limits.memory_bytes", self.memory);
        draft.set("hostname", self.hostname);
        draft.set("region", self.region);
        draft.set("project_network", self.project_network);
        draft.set("volumes", Some(self.volume).filter(|volumes| !volumes.is_empty()));
        draft.set("drives", Some(self.drive).filter(|drives| !drives.is_empty()));
        self.runtime.write(draft);
        self.changeable.write(draft);
        self.service.write(draft);
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct UpdateFlags {
    #[command(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    changeable: ChangeableFlags,
    /// Remove its name
    #[arg(long, conflicts_with = "name")]
    unset_name: bool,
    /// Remove a variable
    #[arg(long, value_name = "NAME")]
    unset_env: Vec<String>,
    /// Remove a variable that comes from a secret
    #[arg(long, value_name = "NAME")]
    unset_secret_env: Vec<String>,
    /// Remove a label
    #[arg(long, value_name = "KEY")]
    unset_label: Vec<String>,
    #[command(flatten)]
    unset_network: UnsetNetworkFlags,
    #[command(flatten)]
    unset_sleep: UnsetSleepFlags,
}

impl UpdateFlags {
    /// The API replaces a map as a whole, while a flag changes one entry of what is there.
    pub(crate) fn request(self, current: &Sandbox) -> Result<UpdateSandbox> {
        let mut draft = self.common.file()?;
        let variables = self.common.variables()?;
        let mut labels = current.metadata.clone();
        labels.remove(glac_types::PRODUCT_LABEL);
        for (field, entries, set, unset) in [
            ("env", &current.env, &variables, &self.unset_env),
            (
                "secret_env",
                &current.secret_env,
                &self.changeable.secret_env,
                &self.unset_secret_env,
            ),
            ("metadata", &labels, &self.changeable.label, &self.unset_label),
        ] {
            if !set.is_empty() || !unset.is_empty() {
                draft.set(field, (!draft.has(field)).then_some(entries));
                object(draft.slot(field)).retain(|key, _| !unset.contains(key));
            }
        }
        self.unset_network.write(&mut draft, current, &self.changeable.network);
        self.unset_sleep.write(&mut draft, current, &self.changeable.sleep);
        draft.extend("env", variables);
        draft.set("name", self.unset_name.then_some(Value::Null));
        self.changeable.write(&mut draft);
        ensure!(!draft.is_empty(), "nothing to change; see `glac sandboxes update --help`");
        draft.finish()
    }
}

#[cfg(test)]
mod tests {
    use glac_types::CreateSandbox;
    use serde_json::json;

    use super::*;
    use crate::testing::parse;

    fn words(line: &str) -> Vec<&str> {
        line.split_whitespace().collect()
    }

    #[test]
    fn every_field_has_a_flag_which_overrides_the_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs_err::write(&file, r#"{"name": "old", "env": {"A": "0", "B": "2"}}"#).unwrap();
        let common: CommonFlags = parse(&["--from", file.path().to_str().unwrap(), "-e", "A=1"]);
        let flags: CreateFlags = parse(&words(
            "--image i --image-pull-secret p --name web --secret-env S=s --label k=v --vcpus 2 \
             --memory 512M --disk 8G --hostname h --stop-signal int --stop-timeout 3 \
             --ulimit core=0:unlimited --sysctl vm.x=1 --tmpfs /t:size=1m --dns ::1 --shm-size 1K \
             --expires-at 2999-01-01T00:00:00Z --start --ready-port 80 --ready-path /up \
             --ready-timeout-ms 9 --public-port 80,81 --egress-default deny --egress-allow a.test \
             --egress-deny 192.0.2.1:25 --project-network --sleep-after-seconds never \
             --sleep-notice-ms 5 --sleep-hold-max-ms 0 --wake-for-timers all --awake-port 9222 \
             --connection-idle-seconds 7 --delete-after-idle-ms 8 --checkpoint 5 \
             -v v:/v:copy,size=1G --drive d:/d:ro --region eu",
        ));
        let mut draft = common.draft().unwrap();
        flags.write(&mut draft);
        let expected = json!({
            "image": "i", "image_pull_secret": "p", "name": "web", "env": {"A": "1", "B": "2"},
            "secret_env": {"S": "s"}, "metadata": {"k": "v"}, "hostname": "h",
            "limits": {"vcpus": 2, "memory_bytes": 512 << 20, "disk_bytes": 8u64 << 30},
            "stop": {"signal": "SIGINT", "grace_ms": 3000},
            "runtime": {
                "ulimits": {"core": {"soft": 0, "hard": -1}}, "sysctls": {"vm.x": "1"},
                "tmpfs": {"/t": "size=1m"}, "dns": ["::1"], "shm_size_bytes": 1024,
            },
            "expires_at": "2999-01-01T00:00:00Z",
            "start": true, "ready": {"port": 80, "path": "/up", "timeout_ms": 9},
            "public_ports": [80, 81], "project_network": true,
            "egress": {"default": "deny", "allow": ["a.test"], "deny": ["192.0.2.1:25"]},
            "sleep_after_seconds": null, "sleep_notice_ms": 5, "sleep_hold_max_ms": 0,
            "wake_for_timers": "all", "awake_ports": [9222], "connection_idle_seconds": 7,
            "delete_after_idle_ms": 8, "checkpoint": {"every_seconds": 5},
            "volumes": [{"name": "v", "path": "/v", "copy": true, "size_bytes": 1 << 30}],
            "drives": [{"name": "d", "path": "/d", "read_only": true}], "region": "eu",
        });
        assert_eq!(json!(draft.finish::<CreateSandbox>().unwrap()), expected);
    }

    #[test]
    fn an_update_changes_only_the_entries_that_it_names() {
        let current = json!({
            "id": glac_types::SandboxId::random(), "status": "running", "image": "i",
            "created_at": "2001-01-01T00:00:00Z", "hostname": "h", "awake_connections": 0,
            "env": {"A": "1", "B": "2"}, "secret_env": {}, "metadata": {"k": "v"}, "runtime": {},
            "limits": {"vcpus": 1, "memory_bytes": 1, "disk_bytes": 1},
            "stop": {"signal": 15, "grace_ms": 1}, "public_ports": [1, 2], "awake_ports": [4, 5],
            "egress": {"default": "deny", "allow": ["a.test", "b.test"]},
            "region": "na", "host": "h",
        });
        let flags: UpdateFlags = parse(&words(
            "-e C=3 --unset-env A --expires-at never --unset-public-port 1 --public-port 2,3 \
             --unset-egress A.test --egress-deny c.test --unset-awake-port 4",
        ));
        let request = flags.request(&serde_json::from_value(current).unwrap()).unwrap();
        let expected = json!({
            "env": {"B": "2", "C": "3"}, "expires_at": null, "public_ports": [2, 3], "awake_ports": [5],
            "egress": {"default": "deny", "allow": ["b.test"], "deny": ["c.test"]},
        });
        assert_eq!(json!(request), expected);
    }
}
