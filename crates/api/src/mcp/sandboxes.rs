//! Tools for sandboxes as wholes.

use std::collections::BTreeMap;

use glac_types::{
    CheckpointRequest, CreateSandbox, CreateSnapshot, CreateToken, DriveMount, Error, ErrorCode,
    Fork, LimitsRequest, Patch, Region, Sandbox, SandboxQuery, Scope, UpdateSandbox, VolumeMount,
};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::schemars::{self, JsonSchema};
use rmcp::{tool, tool_router};
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;

use super::{Outcome, Tools, USUAL_WAIT, checked, excerpt};

/// So many of the longest lines are within the bound.
const PAGE: u32 = 30;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Create {
    /// Any OCI image, such as `python:3.13`. `glac/code` is the one for sandbox_run_code. Default:
    /// a Debian with bash, Python, curl and git.
    image: Option<String>,
    /// In place of an image, a template's name.
    template: Option<String>,
    /// In place of an image, a snapshot to carry on from.
    snapshot: Option<String>,
    /// 1 to 63 of a-z, 0-9 and -. It then works in place of the id.
    name: Option<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// Variables whose values are the project's secrets of these names.
    #[serde(default)]
    secret_env: BTreeMap<String, String>,
    /// Folders whose files outlive the sandbox, each with the name of a volume that is made on first
    /// use. One sandbox at a time has a volume.
    #[serde(default)]
    volumes: BTreeMap<String, String>,
    /// The same with drives that the project has.
    #[serde(default)]
    drives: BTreeMap<String, String>,
    vcpus: Option<u32>,
    memory_mib: Option<u32>,
    /// Delete it once it has slept for this long. Default: never.
    delete_after_idle_minutes: Option<u32>,
    /// `na`, `eu` or `ap`. Default: the server's choice.
    #[schemars(with = "Option<String>")]
    region: Option<Region>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    /// Where an earlier list stopped.
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Delete {
    /// The sandbox's id or name.
    sandbox: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Link {
    /// The sandbox's id or name.
    sandbox: String,
    port: u16,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TakeSnapshot {
    /// The sandbox's id or name.
    sandbox: String,
    /// A name for the snapshot.
    name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DeleteSnapshot {
    /// The snapshot's id or name.
    snapshot: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Copies {
    /// The sandbox's id or name.
    sandbox: String,
    /// From 1, the default, to 100.
    count: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Checkpoints {
    /// The sandbox's id or name.
    sandbox: String,
    /// From 1 to 600. Default: as it is, or 10.
    every_seconds: Option<u32>,
    /// False turns them off, and removes them. Default: true.
    enabled: Option<bool>,
}

#[tool_router(router = sandbox_tools, vis = "pub")]
impl Tools {
    /// Create a sandbox: a Linux microVM of your own, in which you are root. It sleeps when it is
    /// idle, wakes when it is used, and keeps its files and processes until it is deleted.
    #[tool(annotations(destructive_hint = false))]
    async fn sandbox_create(&self, Parameters(given): Parameters<Create>) -> Outcome {
        let Create { image, template, snapshot, name, env, secret_env, vcpus, .. } = given;
        let memory_bytes = given.memory_mib.map(|mib| u64::from(mib) << 20);
        let volume = |(path, name)| VolumeMount { name, path, copy: true, size_bytes: None };
        let drive = |(path, name)| DriveMount { name, path, read_only: false };
        let request = checked(CreateSandbox {
            volumes: given.volumes.into_iter().map(volume).collect(),
            drives: given.drives.into_iter().map(drive).collect(),
            image,
            template,
            snapshot,
            name,
            env,
            secret_env,
            limits: LimitsRequest { vcpus, memory_bytes, disk_bytes: None },
            delete_after_idle_ms: given.delete_after_idle_minutes.map(|it| u64::from(it) * 60_000),
            region: given.region,
            ..CreateSandbox::default()
        })?;
        let created = self.control.create_sandbox(&self.caller, request, None).await?;
        let started = self.control.get_sandbox(&self.caller, created.id.as_str(), true);
        let Ok(started) = timeout(USUAL_WAIT, started).await else {
            return Ok(summary(&created) + "\nIt is still starting. Calls to it wait for that.");
        };
        let started = started?;
        let Some(failure) = &started.failure else { return Ok(summary(&started)) };
        let message = format!("{} failed to start, so delete it: {failure}", started.id);
        Err(Error::new(ErrorCode::SandboxFailed, message).into())
    }

    /// List the project's sandboxes, oldest first.
    #[tool(annotations(read_only_hint = true))]
    async fn sandbox_list(&self, Parameters(List { cursor }): Parameters<List>) -> Outcome {
        let query = SandboxQuery { cursor, limit: Some(PAGE), ..SandboxQuery::default() };
        let page = self.control.list_sandboxes(&self.caller, query).await?;
        Ok(excerpt::page(page.sandboxes.iter().map(summary), page.next_cursor))
    }

    /// Delete a sandbox, with all of its files.
    #[tool]
    async fn sandbox_delete(&self, Parameters(Delete { sandbox }): Parameters<Delete>) -> Outcome {
        self.control.delete_sandbox(&self.caller, &sandbox).await?;
        Ok("Deleted.".into())
    }

    /// Get a URL at which a browser reaches an HTTP server in the sandbox. Unless the port is
    /// public, the URL holds a token that opens the sandbox's ports for an hour.
    #[tool(annotations(destructive_hint = false))]
    async fn sandbox_link(&self, Parameters(Link { sandbox, port }): Parameters<Link>) -> Outcome {
        let link = self.control.port_link(&self.caller, &sandbox, &port.to_string()).await?;
        if link.public {
            return Ok(link.url);
        }
        let request = CreateToken { scopes: vec![Scope::Ports], expires_in_seconds: None };
        let token = self.control.create_token(&self.caller, &sandbox, request).await?.token;
        Ok(format!("{}/?sandbox_token={token}", link.url))
    }

    /// Save a sandbox's memory, processes and disk as they are now, for sandbox_create to start
    /// from. The sandbox carries on.
    #[tool(annotations(destructive_hint = false))]
    async fn sandbox_snapshot(&self, Parameters(given): Parameters<TakeSnapshot>) -> Outcome {
        let request = checked(CreateSnapshot { name: given.name })?;
        let taken =
            self.control.create_snapshot(&self.caller, &given.sandbox, request, None).await?;
        Ok(json!({"id": taken.id, "name": taken.name}).to_string())
    }

    /// Delete a snapshot. Sandboxes that were made from it stay.
    #[tool]
    async fn snapshot_delete(&self, Parameters(given): Parameters<DeleteSnapshot>) -> Outcome {
        self.control.delete_snapshot(&self.caller, &given.snapshot).await?;
        Ok("Deleted.".into())
    }

    /// Have a sandbox's memory and disks copied every few seconds, so that its processes outlive a
    /// crash or the loss of its host. Call it again to see how the copies stand.
    #[tool(annotations(destructive_hint = false, idempotent_hint = true))]
    async fn sandbox_checkpoint(&self, Parameters(given): Parameters<Checkpoints>) -> Outcome {
        let now = self.control.get_sandbox(&self.caller, &given.sandbox, false).await?.checkpoint;
        let every_seconds = given.every_seconds.or(now.map(|now| now.every_seconds));
        let checkpoint = match given.enabled {
            Some(false) => Patch::Null,
            _ => Patch::Value(CheckpointRequest { every_seconds }),
        };
        let update = checked(UpdateSandbox { checkpoint, ..UpdateSandbox::default() })?;
        let updated = self.control.update_sandbox(&self.caller, &given.sandbox, update).await?;
        Ok(updated.checkpoint.map_or("Checkpoints are off.".into(), |it| json!(it).to_string()))
    }

    /// Make independent copies of a sandbox, with its files, running processes and variables, to
    /// try several things at once. Gives their ids.
    #[tool(annotations(destructive_hint = false))]
    async fn sandbox_fork(&self, Parameters(given): Parameters<Copies>) -> Outcome {
        let request = checked(Fork { count: given.count })?;
        let forks = self.control.fork_sandbox(&self.caller, &given.sandbox, request, None).await?;
        Ok(json!(Vec::from_iter(forks.sandboxes.iter().map(|copy| &copy.id))).to_string())
    }
}

fn summary(Sandbox { id, name, status, image, created_at, .. }: &Sandbox) -> String {
    json!({"id": id, "name": name, "status": status, "image": image, "created_at": created_at})
        .to_string()
}
