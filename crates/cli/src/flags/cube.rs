//! The flags for a cube's settings.

use anyhow::{Result, ensure};
use glac_types::{AppDrive, AppSettings, CommandLine, EgressRule, Region};
use serde_json::{Value, json};

use super::network::EgressFlags;
use super::runtime::{RuntimeFlags, StopFlags};
use super::service::ReadyFlags;
use super::storage::{self, Checkpoints};
use super::{CommonFlags, Draft, object};
use crate::values::{self, OrNever, parse_size};

/// The API replaces each of these as a whole, while a flag changes one part of what is there.
const REPLACED_WHOLE: [&str; 7] =
    ["env", "secret_env", "runtime", "egress", "ready", "keys", "drive"];

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Cube")]
pub(crate) struct CubeFlags {
    /// An OCI reference, or the name of an imported or built image
    #[arg(long)]
    image: Option<String>,
    /// A secret that holds USERNAME:PASSWORD for the image's registry
    #[arg(long, value_name = "SECRET")]
    image_pull_secret: Option<String>,
    /// A line for the shell or, with --arg, a program [default: the image's ENTRYPOINT and CMD]
    #[arg(long, alias = "entrypoint")]
    command: Option<String>,
    /// An argument for that program, or for the image's ENTRYPOINT in place of its CMD
    #[arg(long, alias = "args", allow_hyphen_values = true)]
    arg: Vec<String>,
    /// NAME, UID, NAME:GROUP or UID:GID [default: the image's USER]
    #[arg(short, long)]
    user: Option<String>,
    /// The working folder [default: the image's WORKDIR]
    #[arg(short, long, value_name = "FOLDER")]
    workdir: Option<String>,
    /// The port that requests go to
    #[arg(short, long)]
    port: Option<u16>,
    /// Whether it has a URL, which anyone may use [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    public: Option<bool>,
    /// The same as --public false
    #[arg(long, conflicts_with = "public")]
    private: bool,
    #[command(flatten)]
    common: CommonFlags,
    /// Set a variable to a secret's value
    #[arg(long, value_name = "NAME=SECRET", value_parser = values::key_value)]
    secret_env: Vec<(String, String)>,
    /// The number of virtual CPUs [default: 1]
    #[arg(long, alias = "cpus", value_name = "N")]
    vcpus: Option<u32>,
    /// The memory, such as 512M or 2G [default: 256M]
    #[arg(short, long, alias = "memory-bytes", value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// The size of the root disk, from 8G, the default, to 1T
    #[arg(long, alias = "disk-bytes", value_name = "SIZE", value_parser = parse_size)]
    disk: Option<u64>,
    #[command(flatten)]
    ready: ReadyFlags,
    #[command(flatten)]
    runtime: RuntimeFlags,
    #[command(flatten)]
    stop: StopFlags,
    #[command(flatten)]
    egress: EgressFlags,
    #[command(flatten)]
    instances: InstanceFlags,
    #[command(flatten)]
    unset: UnsetFlags,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Instances")]
struct InstanceFlags {
    /// Run in each of these regions, and no other [default: the control plane's]
    #[arg(long, alias = "region", value_name = "na|eu|ap", value_delimiter = ',')]
    regions: Vec<Region>,
    /// How many never sleep [default: 0]
    #[arg(long, alias = "scale-min", value_name = "N")]
    min: Option<u32>,
    /// The most that there may be [default: 10]
    #[arg(long, alias = "scale-max", value_name = "N")]
    max: Option<u32>,
    /// How many requests each is given at once [default: 100]
    #[arg(long, alias = "scale-concurrency", value_name = "N")]
    concurrency: Option<u32>,
    /// How many more requests may wait [default: 256]
    #[arg(long, alias = "scale-queue", value_name = "N")]
    queue: Option<u32>,
    /// How long one must go unused to sleep [default: 30]
    #[arg(long, alias = "scale-sleep-after-seconds", value_name = "SECONDS")]
    sleep_after_seconds: Option<u32>,
    /// How long holds on /run/sbx/awake can delay a sleep [default: 30000]
    #[arg(long, alias = "scale-sleep-hold-max-ms", value_name = "MS")]
    sleep_hold_max_ms: Option<u32>,
    /// Delete a stateless one that has gone unused this long [default: 3600000, the most]
    #[arg(long, value_name = "MS")]
    delete_after_ms: Option<u64>,
    /// Give each value of this header an instance of its own
    #[arg(long, alias = "keys-header", value_name = "NAME")]
    key_header: Option<String>,
    /// The same for this segment of the path, counted from 1
    #[arg(long, alias = "keys-path-segment", value_name = "N", conflicts_with = "key_header")]
    key_path_segment: Option<u32>,
    /// Delete a key's instance when it has slept this long [default: never]
    #[arg(long, alias = "keys-delete-after-idle-ms", value_name = "MS")]
    delete_after_idle_ms: Option<OrNever>,
    /// Have exactly one, with this drive, which is made if need be
    #[arg(long, value_name = "NAME:PATH[:size=SIZE,sync]", value_parser = storage::cube_drive)]
    drive: Option<AppDrive>,
    /// With a key or a drive, copy its memory and disks this often; on is 10
    #[arg(long, value_name = "SECONDS|on|off", value_parser = storage::checkpoints)]
    checkpoint: Option<Checkpoints>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Removing")]
struct UnsetFlags {
    /// Restore the default of one of the API's fields, such as keys or runtime.tmpfs
    #[arg(long, value_name = "FIELD")]
    unset: Vec<String>,
    /// Remove a variable
    #[arg(long, value_name = "NAME")]
    unset_env: Vec<String>,
    /// Remove a variable that comes from a secret
    #[arg(long, value_name = "NAME")]
    unset_secret_env: Vec<String>,
    /// Remove an allowing or a denying rule
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    unset_egress: Vec<EgressRule>,
}

impl CubeFlags {
    /// The fields that these change, of a cube that has the `current` settings.
    pub(crate) fn changes(self, current: &AppSettings) -> Result<Draft> {
        let (mut draft, current) = (self.common.file()?, json!(current));
        let kept = Vec::from_iter(REPLACED_WHOLE.into_iter().filter(|field| !draft.has(field)));
        kept.iter().for_each(|field| draft.set(field, Some(&current[field])));
        self.unset.write(&mut draft, &current)?;
        self.write(&mut draft)?;
        draft.0.retain(|field, value| !kept.contains(&field.as_str()) || *value != current[field]);
        Ok(draft)
    }

    fn write(self, draft: &mut Draft) -> Result<()> {
        draft.set("image", self.image);
        draft.set("image_pull_secret", self.image_pull_secret);
        let args = Some(self.arg).filter(|args| !args.is_empty());
        match (self.command, args) {
            (Some(line), None) => {
                draft.set("command", Some(CommandLine::Line(line)));
                draft.set("args", Some(Value::Null));
            }
            (program, args) => {
                draft.set("command", program.map(|program| [program]));
                draft.set("args", args);
            }
        }
        draft.set("user", self.user);
        draft.set("workdir", self.workdir);
        draft.set("port", self.port);
        draft.set("public", self.public.or(self.private.then_some(false)));
        draft.extend("env", self.common.variables()?);
        draft.extend("secret_env", self.secret_env);
        draft.set("limits.vcpus", self.vcpus);
        draft.set("limits.memory_bytes", self.memory);
        draft.set("limits.disk_bytes", self.disk);
        self.ready.replace(draft);
        self.runtime.write(draft);
        self.stop.write(draft);
        self.egress.write(draft);
        self.instances.write(draft);
        Ok(())
    }
}

impl InstanceFlags {
    fn write(self, draft: &mut Draft) {
        draft.set("regions", Some(self.regions).filter(|regions| !regions.is_empty()));
        draft.set("scale.min", self.min);
        draft.set("scale.max", self.max);
        draft.set("scale.concurrency", self.concurrency);
        draft.set("scale.queue", self.queue);
        draft.set("scale.sleep_after_seconds", self.sleep_after_seconds);
        draft.set("scale.sleep_hold_max_ms", self.sleep_hold_max_ms);
        draft.set("delete_after_ms", self.delete_after_ms);
        if self.key_header.is_some() || self.key_path_segment.is_some() {
            draft.set("keys.header", Some(self.key_header));
            draft.set("keys.path_segment", Some(self.key_path_segment));
        }
        draft.set("keys.delete_after_idle_ms", self.delete_after_idle_ms);
        draft.set("drive", self.drive);
        draft.set("checkpoint", self.checkpoint);
    }
}

impl UnsetFlags {
    fn write(&self, draft: &mut Draft, current: &Value) -> Result<()> {
        for field in &self.unset {
            // The API passes over a null, whatever its name.
            let is_known = current.pointer(&format!("/{}", field.replace('.', "/"))).is_some();
            ensure!(
                is_known,
                "--unset {field}: the cube has no such setting; see `glac cubes get`"
            );
            draft.set(field, Some(Value::Null));
        }
        for (field, names) in [("env", &self.unset_env), ("secret_env", &self.unset_secret_env)] {
            object(draft.slot(field)).retain(|name, _| !names.contains(name));
        }
        if !self.unset_egress.is_empty() {
            draft.remove("egress.allow", &self.unset_egress);
            draft.remove("egress.deny", &self.unset_egress);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use glac_types::{CreateVersion, Request};

    use super::*;
    use crate::testing::parse;

    fn settings(fields: &Value) -> AppSettings {
        AppSettings::from_fields(fields.as_object().unwrap().clone()).unwrap()
    }

    fn changes(current: &AppSettings, line: &str) -> CreateVersion {
        let flags: CubeFlags = parse(&Vec::from_iter(line.split_whitespace()));
        flags.changes(current).unwrap().finish().unwrap()
    }

    #[test]
    fn every_setting_has_a_flag() {
        let line = "--image i --image-pull-secret p --command c --arg -a --user u --workdir /w \
            --port 80 --public false -e A=1 --secret-env S=s --vcpus 2 --memory 512M --disk 8G \
            --ready-path /up --sysctl vm.x=1 --stop-timeout 3 --egress-default deny --scale-min 1 \
            --max 2 --concurrency 3 --queue 4 --sleep-after-seconds 5 --sleep-hold-max-ms 6 \
            --delete-after-ms 7 --key-header K --delete-after-idle-ms 8 --checkpoint 9 \
            --drive d:/d:size=1G,sync --regions eu";
        let expected = json!({
            "image": "i", "image_pull_secret": "p", "command": ["c"], "args": ["-a"], "user": "u",
            "workdir": "/w", "port": 80, "public": false, "env": {"A": "1"}, "secret_env": {"S": "s"},
            "limits": {"vcpus": 2, "memory_bytes": 512 << 20, "disk_bytes": 8u64 << 30},
            "ready": {"path": "/up"}, "runtime": {"sysctls": {"vm.x": "1"}},
            "stop": {"grace_ms": 3000}, "egress": {"default": "deny"}, "delete_after_ms": 7,
            "scale": {
                "min": 1, "max": 2, "concurrency": 3, "queue": 4, "sleep_after_seconds": 5,
                "sleep_hold_max_ms": 6,
            },
            "keys": {"header": "K", "delete_after_idle_ms": 8}, "checkpoint": {"every_seconds": 9},
            "drive": {"name": "d", "path": "/d", "size_bytes": 1 << 30, "durability": "sync"},
            "regions": ["eu"],
        });
        let CreateVersion(fields) = changes(&AppSettings::default(), line);
        assert!(fields.keys().eq(json!(AppSettings::default()).as_object().unwrap().keys()));
        assert_eq!(settings(&fields.into()), settings(&expected));
    }

    #[test]
    fn a_flag_changes_only_the_part_that_it_names() {
        let current = settings(&json!({
            "image": "i", "port": 80, "user": "u", "args": ["a"], "env": {"A": "1", "B": "2"},
            "ready": {"port": 81, "timeout_ms": 9}, "runtime": {"dns": ["::1"], "tmpfs": ["/t"]},
            "keys": {"header": "K", "delete_after_idle_ms": 8}, "scale": {"queue": 4},
        }));
        assert_eq!(json!(changes(&current, "--max 2")), json!({"scale": {"max": 2}}));
        let everywhere = changes(&current, "--regions eu,ap --regions na");
        assert_eq!(json!(everywhere), json!({"regions": ["eu", "ap", "na"]}));
        assert!(parse::<CubeFlags>(&["--unset", "scale.mni"]).changes(&current).is_err());
        let line = "-e C=3 --unset-env A --unset user --unset runtime.dns --command c \
                    --ready-command true --key-path-segment 1";
        let expected = json!({
            "image": "i", "port": 80, "command": "c", "env": {"B": "2", "C": "3"},
            "ready": {"command": "true", "timeout_ms": 9}, "runtime": {"tmpfs": ["/t"]},
            "keys": {"path_segment": 1, "delete_after_idle_ms": 8}, "scale": {"queue": 4},
        });
        assert_eq!(changes(&current, line).applied_to(&current), Ok(settings(&expected)));
    }
}
