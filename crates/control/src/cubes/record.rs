//! What is stored of a cube. Each of its versions has a template, which keeps the image.

use std::sync::Arc;

use glac_host::Failure;
use glac_types::{
    AppId, AppSettings, CreateSandbox, DeployStatus, DeployedApp, DeploymentId, DriveId, OfCube,
    Patch, Region, TemplateId, Timestamp,
};
use serde::{Deserialize, Serialize};

use super::scaler::Rules;
use crate::store::{Kind, OriginalRow};

/// Beyond these, the oldest that are not in use are forgotten.
const KEPT_VERSIONS: usize = 20;

pub type AppRow = OriginalRow<AppDetails>;
pub type DeploymentRow = OriginalRow<DeploymentDetails>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct AppDetails {
    /// The name of the deployment that it belongs to.
    pub deployment: Option<String>,
    pub serving: Option<u32>,
    /// Oldest first, and never empty once it is stored.
    pub versions: Vec<Arc<Version>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Version {
    pub number: u32,
    pub created_at: Timestamp,
    /// With all of `limits` filled in.
    pub settings: AppSettings,
    /// It is deleted if the version fails.
    pub template: TemplateId,
    pub image_digest: Option<String>,
    /// Of its first deploy, once that is over.
    pub outcome: Option<Result<(), Failure>>,
}

/// Every deploy and rollback is one of these, so that the next server can carry on with it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DeploymentDetails {
    pub name: Option<String>,
    pub steps: Vec<Step>,
    /// Those that it has made.
    pub drives: Vec<DriveId>,
    /// It is last, for the query that finds those which are over.
    pub outcome: Option<Result<(), Failure>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    pub app: DeployedApp,
    /// The names of the cubes that go first.
    pub after: Vec<String>,
    /// The cube goes if the deployment fails.
    pub is_on_trial: bool,
}

impl Kind for AppDetails {
    type Id = AppId;
    const NAME: &str = "cube";
}

impl Kind for DeploymentDetails {
    type Id = DeploymentId;
    const NAME: &str = "deployment";
}

pub fn status(outcome: Option<&Result<(), Failure>>) -> (DeployStatus, Option<Failure>) {
    match outcome {
        None => (DeployStatus::Deploying, None),
        Some(Ok(())) => (DeployStatus::Ready, None),
        Some(Err(failure)) => (DeployStatus::Failed, Some(failure.clone())),
    }
}

impl AppDetails {
    pub fn version(&self, number: u32) -> Option<&Arc<Version>> {
        self.versions.iter().find(|version| version.number == number)
    }

    pub fn serving(&self) -> Option<&Arc<Version>> {
        self.version(self.serving?)
    }

    pub fn latest(&self) -> &Arc<Version> {
        self.versions.last().expect("a cube is made with its first version")
    }

    /// The version whose settings are the cube's.
    pub fn shown(&self) -> &Arc<Version> {
        self.serving().unwrap_or(self.latest())
    }

    /// The version that a new one's changes are made to.
    pub fn base(&self) -> &Arc<Version> {
        self.versions.iter().rfind(|version| version.outcome.is_none()).unwrap_or(self.shown())
    }

    /// Notes how a deploy of a version has ended. One that has served stays ready.
    pub fn conclude(&mut self, number: u32, outcome: Result<(), Failure>, digest: Option<String>) {
        if outcome.is_ok() {
            self.serving = Some(number);
        }
        let is_new = |it: &&mut Arc<Version>| it.number == number && it.outcome.is_none();
        if let Some(version) = self.versions.iter_mut().find(is_new).map(Arc::make_mut) {
            (version.outcome, version.image_digest) = (Some(outcome), digest);
        }
    }

    /// Forgets the oldest versions, failed ones first. No deploy may be under way.
    pub fn prune(&mut self) {
        while self.versions.len() > KEPT_VERSIONS {
            let older = self.versions[..self.versions.len() - 1].iter().enumerate();
            let spare = older.filter(|(_, it)| Some(it.number) != self.serving);
            let first = spare.min_by_key(|(_, it)| it.outcome == Some(Ok(())));
            self.versions.remove(first.expect("only two are spared").0);
        }
    }

    pub fn templates(&self) -> impl Iterator<Item = &TemplateId> {
        let usable = self.versions.iter().filter(|it| !matches!(it.outcome, Some(Err(_))));
        usable.map(|version| &version.template)
    }
}

impl Version {
    pub fn rules(&self) -> Rules {
        let (scale, max) = (self.settings.scale, self.settings.most_instances() as usize);
        Rules { min: scale.min as usize, max, concurrency: scale.concurrency as usize }
    }

    /// The settings of its template.
    pub fn pattern(&self, app: &AppId, name: &str) -> CreateSandbox {
        let (app, name, port) = (app.clone(), name.into(), self.settings.port);
        let cube = Some(OfCube { app, name, version: self.number, port, key: None });
        CreateSandbox { cube, ..self.settings.of_an_instance() }
    }

    /// Where it has instances of its own. One with a drive is wherever that is.
    pub fn areas(&self) -> Vec<Area> {
        let named = self.settings.regions.iter().filter(|_| self.settings.drive.is_none());
        Some(Vec::from_iter(named.copied().map(Some)))
            .filter(|it| !it.is_empty())
            .unwrap_or(vec![None])
    }

    /// Those of one of its instances.
    pub fn instance(&self, app: &AppId, name: &str, role: &Role, area: Area) -> CreateSandbox {
        let AppSettings { scale, keys, drive, delete_after_ms, .. } = &self.settings;
        let mut settings = self.pattern(app, name);
        let after = scale.sleep_after_seconds;
        (settings.sleep_after_seconds, settings.delete_after_idle_ms) = match role {
            Role::Pinned => (Patch::Null, None),
            Role::Keyed(_) => {
                (Patch::Value(after), keys.as_ref().and_then(|it| it.delete_after_idle_ms))
            }
            Role::Extra if drive.is_some() => (Patch::Value(after), None),
            // Its time counts from its last use, and a sandbox's from its sleep.
            Role::Extra => {
                let after = after.min(delete_after_ms.div_ceil(1000) as u32);
                let asleep = delete_after_ms.saturating_sub(u64::from(after) * 1000);
                (Patch::Value(after), Some(asleep.max(1)))
            }
        };
        if let (Role::Keyed(key), Some(cube)) = (role, &mut settings.cube) {
            cube.key = Some(key.clone());
        }
        let (template, sleep_hold_max_ms) = (self.template.to_string(), scale.sleep_hold_max_ms);
        CreateSandbox {
            template: Some(template),
            region: area,
            sleep_hold_max_ms: Some(sleep_hold_max_ms),
            ..settings
        }
    }
}

/// The region that an instance was asked for in, if it was.
pub type Area = Option<Region>;

/// What an instance is to its cube.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Role {
    Pinned,
    Extra,
    Keyed(String),
}

/// The first label of a cube's host name. No two cubes have the same: it is parted at its first
/// `--`, and where that would mislead, or it is too long, it has none and ends in a hash.
pub fn label(name: &str, project: &str) -> String {
    let plain = format!("{name}--{project}");
    let is_a_label = plain.len() <= 63 && plain.trim_matches('-') == plain;
    if is_a_label && plain.find("--") == Some(name.len()) {
        return plain;
    }
    let mut words = Vec::from_iter(plain.split('-').filter(|it| !it.is_empty())).join("-");
    words.truncate(46);
    let hash = blake3::hash(format!("{name}/{project}").as_bytes()).to_hex();
    format!("{}-{hash:.16}", words.trim_end_matches('-')).trim_start_matches('-').into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn however_a_text_is_parted_into_names_each_has_a_label_of_its_own(text in "[a-]{4,9}|[ab-]{60,70}") {
            let partings = (1..text.len() - 2).filter(|at| text[*at..].starts_with("--"));
            let labels = Vec::from_iter(partings.map(|at| label(&text[..at], &text[at + 2..])));
            prop_assert_eq!(std::collections::HashSet::<_>::from_iter(&labels).len(), labels.len());
            prop_assert!(labels.iter().all(|it| it.len() <= 63 && it.trim_matches('-') == it));
        }
    }

    #[test]
    fn pruning_spares_the_serving_version_and_takes_failures_first() {
        let version = |number| Version {
            number,
            created_at: Timestamp::UNIX_EPOCH,
            settings: AppSettings::default(),
            template: TemplateId::random(),
            image_digest: None,
            outcome: Some(if [9, 22].contains(&number) {
                Err(Failure::to_start(""))
            } else {
                Ok(())
            }),
        };
        let versions = (1..=22).map(version).map(Arc::new).collect();
        let mut details = AppDetails { deployment: None, serving: Some(1), versions };
        details.prune();
        let gone = (1..=22).filter(|number| details.version(*number).is_none());
        assert_eq!(Vec::from_iter(gone), [2, 9]);
    }
}
