//! A sandbox's row, as its host is told it.

use std::collections::BTreeMap;

use glac_host::{InstanceSpec, Member, Policy, Service};
use glac_types::{CheckpointRequest, CreateSandbox, Error, ProjectId};

use crate::Control;
use crate::store::SandboxRow;
use crate::view::limits;

impl Control {
    pub(crate) async fn spec(&self, row: &SandboxRow) -> InstanceSpec {
        let SandboxRow { id, project, settings, generation, .. } = row;
        InstanceSpec {
            id: id.clone(),
            limits: limits(settings),
            init: settings.init,
            hostname: settings.hostname.clone(),
            runtime: settings.runtime.clone(),
            stop: settings.stop,
            service: self.service(project, settings).await,
            policy: policy(project, settings),
            sleep: settings.sleep_rules(),
            mounts: self.mounts_for_host(row).await,
            checkpoint_every: settings.checkpoint.value().map(CheckpointRequest::every),
            generation: *generation as u64,
            is_exclusive: !row.mounts.is_empty()
                || settings.cube.as_ref().is_some_and(|it| it.key.is_some()),
        }
    }

    pub(crate) async fn service(
        &self,
        project: &ProjectId,
        settings: &CreateSandbox,
    ) -> Option<Service> {
        if !settings.has_service() {
            return None;
        }
        let (command, ready) = (settings.start_command.clone(), settings.ready.clone());
        let launch = settings.launch.clone();
        Some(Service { command, launch, ready, env: self.environment(project, settings).await })
    }

    /// A sandbox's variables, with its secrets as they are now.
    pub(crate) async fn environment(
        &self,
        project: &ProjectId,
        settings: &CreateSandbox,
    ) -> Result<BTreeMap<String, String>, Error> {
        let mut env = self.secret_values(project, &settings.secret_env).await?;
        env.extend(settings.env.clone());
        Ok(env)
    }
}

pub fn policy(project: &ProjectId, settings: &CreateSandbox) -> Policy {
    let cube = settings.cube.as_ref().map(|cube| cube.name.clone());
    let member = || Member { project: project.clone(), name: settings.name.clone(), cube };
    Policy {
        egress: settings.egress.clone().unwrap_or_default(),
        public_ports: settings.public_ports.iter().flatten().copied().collect(),
        public_links: settings.public_links == Some(true),
        member: settings.is_on_project_network().then(member),
        forward: None,
    }
}

/// Nobody can reach a template, by port or by name.
pub fn policy_of_build(project: &ProjectId, settings: &CreateSandbox) -> Policy {
    policy(
        project,
        &CreateSandbox { name: None, public_ports: None, public_links: None, ..settings.clone() },
    )
}
