//! Templates: an image booted once and captured, for instances to be copied from.
//!
//! A template's id is a hash of all that went into it, so the templates are a cache. An instance
//! holds its own links to a template's memory and disk, so one can be evicted at any time but the
//! instant that it is being copied.

mod build;
mod eviction;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use glac_net::{Place, Policy};
use glac_types::{Init, Limits, ProjectId, Runtime, TemplateId};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedRwLockReadGuard;

use self::build::Build;
pub use self::build::BuildReport;
pub use self::eviction::end_builds;
use crate::capture::Original;
use crate::error::Failure;
use crate::host::Host;
use crate::identity::Identity;
use crate::images::{ImageSource, RootImage};
use crate::locks::Locks;
use crate::pool::Stock;
use crate::service::Service;
use crate::shared::Shared;

const ABOUT: &str = "template.json";
/// Is there if the service had connections open, which no copy can have.
const TIED: &str = "tied";
pub(crate) const BUILDING: &str = "building";

/// All that a template is made of.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Recipe {
    pub project: ProjectId,
    pub image: ImageSource,
    pub limits: Limits,
    pub init: Option<Init>,
    /// The control plane's id for it, if it is a named one.
    pub name: Option<TemplateId>,
    pub startup: Option<Startup>,
}

/// What a template's service or units cannot be given once they run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Startup {
    pub service: Option<Service>,
    pub hostname: Option<String>,
    pub runtime: Runtime,
    /// Holds while they run in the template and in its spares.
    pub policy: Policy,
}

#[derive(Debug, Default)]
pub struct Templates {
    /// Held for writing to build or evict one, and for reading to copy it.
    pub locks: Locks,
    builds: Mutex<HashMap<TemplateId, Weak<Build>>>,
    /// The named ones that are wanted, and so are not evicted.
    pub names: Mutex<HashSet<TemplateId>>,
}

/// A template that stays while this is held.
#[derive(Debug)]
pub struct Template {
    pub id: TemplateId,
    pub original: Original,
    _held: OwnedRwLockReadGuard<()>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct About {
    /// The snapshot of the image that it booted.
    pub image: String,
    /// The kernel, agent and VMM that it booted on.
    platform: String,
    name: Option<TemplateId>,
}

impl Template {
    pub fn is_tied(&self) -> bool {
        self.original.dir.join(TIED).exists()
    }
}

impl Recipe {
    /// The id of the template that it gives, when its image is the one with this snapshot.
    pub(crate) fn template(&self, host: &Shared, image: &str) -> TemplateId {
        self.hash(&self.about(host, image))
    }

    /// The same on a host with this [platform](crate::Inventory::platform), if its image is known.
    pub fn template_on(&self, platform: &str) -> Option<TemplateId> {
        let (image, name) = (self.image.expected()?, self.name.clone());
        Some(self.hash(&About { image, platform: platform.into(), name }))
    }

    fn hash(&self, about: &About) -> TemplateId {
        let startup =
            self.startup.as_ref().map(|Startup { service, hostname, runtime, policy }| {
                let service =
                    service.as_ref().map(|it| (&it.command, &it.launch, &it.ready, &it.env));
                (service, hostname, runtime, policy)
            });
        let key = (&self.project, about, self.limits, self.init, startup);
        let key = serde_json::to_vec(&key).expect("a recipe is plain data");
        TemplateId::from_digest(blake3::hash(&key).as_bytes())
    }

    /// What a guest with this id is given before anyone has asked for something else.
    pub(crate) fn identity(&self, id: &str) -> Identity {
        match &self.startup {
            Some(it) => Identity::new(id, it.hostname.as_deref(), it.runtime.clone()),
            None => Identity::new(id, None, Runtime::default()),
        }
    }

    /// The place of a guest with this id, until someone asks for other rules. With no startup it may
    /// serve sandboxes of any rules, so the image's own programs are given no way out.
    pub(crate) fn place(&self, host: &Shared, id: &str) -> Arc<Place> {
        let place = host.network.place(id);
        place.want(0, self.startup.as_ref().map_or_else(Policy::sealed, |it| it.policy.clone()));
        place
    }

    fn about(&self, host: &Shared, image: &str) -> About {
        About { image: image.into(), platform: platform(host), name: self.name.clone() }
    }
}

impl Host {
    /// Spares a named template from eviction, until it is released.
    pub fn keep_template(&self, name: TemplateId) {
        self.shared.templates.names.lock().insert(name);
    }

    pub fn release_template(&self, name: &TemplateId) {
        self.shared.templates.names.lock().remove(name);
        self.shared.garbage.notify_one();
    }

    /// Builds the template of a recipe whose image has been fetched, unless it is there already,
    /// and gives it a pool. Says whether its service had connections open, which its copies lose.
    pub async fn build_template(
        &self,
        recipe: Recipe,
        image: Arc<RootImage>,
        on_report: impl Fn(&BuildReport),
    ) -> Result<bool, Failure> {
        let template = Templates::get(&self.shared, &recipe, &image, on_report).await;
        let template = template.map_err(|error| Failure::of(&error))?;
        self.shared.share_template(&template).await;
        self.shared.pool.open(Stock { template: template.id.clone(), recipe, image });
        Ok(template.is_tied())
    }
}

impl Templates {
    /// The template of a recipe whose image has been fetched, built first if there is none.
    pub async fn get(
        host: &Arc<Shared>,
        recipe: &Recipe,
        image: &Arc<RootImage>,
        on_report: impl Fn(&BuildReport),
    ) -> anyhow::Result<Template> {
        let id = recipe.template(host, &image.snapshot);
        loop {
            if let Some(template) = Self::open(host, &id).await? {
                return Ok(template);
            }
            Build::join(host, &id, recipe, image).wait(&on_report).await?;
        }
    }

    /// Notes that it has been used.
    pub async fn open(host: &Shared, id: &TemplateId) -> anyhow::Result<Option<Template>> {
        let dir = host.layout.templates().join(id.as_str());
        // The lock of one that is being built would be long in coming.
        if !dir.exists() {
            return Ok(None);
        }
        let held = host.templates.locks.get(id.as_str()).read_owned().await;
        if !dir.exists() {
            return Ok(None);
        }
        fs_err::File::open(dir.join(ABOUT))?.set_modified(SystemTime::now())?;
        let original = Original { dir, disk: id.to_string(), mounts: 0 };
        Ok(Some(Template { id: id.clone(), original, _held: held }))
    }
}

pub fn platform(host: &Shared) -> String {
    format!("{} {}", host.kernel.id, host.vmm.fingerprint())
}

#[cfg(test)]
mod tests {
    use glac_types::{CommandLine, Error, Ready};

    use super::*;

    #[test]
    fn all_that_a_template_is_made_of_goes_into_its_id() {
        fn startup(recipe: &mut Recipe) -> &mut Startup {
            recipe.startup.as_mut().unwrap()
        }
        fn service(recipe: &mut Recipe) -> &mut Service {
            startup(recipe).service.as_mut().unwrap()
        }
        let recipe = Recipe {
            project: ProjectId::random(),
            image: ImageSource::Unavailable(Error::not_found("")),
            limits: Limits { vcpus: 1, memory_bytes: 1, disk_bytes: 1 },
            init: None,
            name: None,
            startup: Some(Startup {
                service: Some(Service {
                    command: None,
                    launch: None,
                    ready: None,
                    env: Ok([].into()),
                }),
                hostname: None,
                runtime: Runtime::default(),
                policy: Policy::default(),
            }),
        };
        let about = About { image: "a".into(), platform: "a".into(), name: None };
        let changes: [fn(&mut Recipe, &mut About); 16] = [
            |_, _| {},
            |_, it| it.image = "b".into(),
            |_, it| it.platform = "b".into(),
            |_, it| it.name = Some(TemplateId::random()),
            |it, _| it.project = ProjectId::random(),
            |it, _| it.limits.vcpus = 2,
            |it, _| it.limits.memory_bytes = 2,
            |it, _| it.startup = None,
            |it, _| it.init = Some(Init::Systemd),
            |it, _| service(it).command = Some(CommandLine::Line("b".into())),
            |it, _| service(it).launch = Some(Default::default()),
            |it, _| service(it).ready = Some(Ready::default()),
            |it, _| service(it).env = Ok([("A".into(), "b".into())].into()),
            |it, _| startup(it).hostname = Some("b".into()),
            |it, _| startup(it).policy.egress.deny = vec!["b.test".parse().unwrap()],
            |it, _| startup(it).runtime.shm_size_bytes = Some(1),
        ];
        let ids = changes.map(|change| {
            let (mut recipe, mut about) = (recipe.clone(), about.clone());
            change(&mut recipe, &mut about);
            recipe.hash(&about)
        });
        assert_eq!(ids[0], recipe.hash(&about));
        assert_eq!(HashSet::from(ids).len(), changes.len());
    }
}
