//! Checking and recording a new cube, a new version, a rollback or a deployment.

use std::sync::Arc;

use glac_types::{
    App, AppId, AppSettings, AppVersion, CreateApp, CreateDeployment, CreateVersion, DeployedApp,
    Deployment, DeploymentApp, DeploymentId, Error, ErrorCode, Rollback, TemplateId, of_app,
};

use super::apps::no_such_version;
use super::journal::Journal;
use super::record::{self, AppDetails, AppRow, DeploymentDetails, DeploymentRow, Step, Version};
use super::{Cube, Inner};
use crate::refusals::name_taken;
use crate::retries::{idempotency, key_raced};
use crate::store::{Batch, Idempotency, now};
use crate::templates::{TemplateDetails, TemplateRow};
use crate::{Caller, Control, to_the_end};

/// How many deployments may wait for one cube.
const MOST_PENDING: usize = 16;

/// A deployment that is being put together.
#[derive(Debug, Default)]
struct Draft {
    name: Option<String>,
    steps: Vec<Step>,
    apps: Vec<AppRow>,
    batch: Batch,
}

impl Control {
    /// Answers as soon as it is recorded. It is deployed meanwhile.
    pub async fn create_app(
        self: &Arc<Self>,
        caller: &Caller,
        request: CreateApp,
        key: Option<String>,
    ) -> Result<App, Error> {
        let (idempotency, owner) = (idempotency(key, "app", &request), caller.clone());
        let row = self.record(caller, idempotency, async move |control, mut draft| {
            let CreateApp { name, settings } = request;
            if control.store.original::<AppDetails>(&owner.project, &name).await?.is_some() {
                return Err(name_taken("cube", Some(&name)));
            }
            let settings = control.checked(&owner, settings).await?;
            draft.add_version(new_row(&owner, name, None), settings);
            Ok(draft)
        });
        self.get_app(caller, row.await?.details.steps[0].app.id.as_str(), false).await
    }

    /// Answers as soon as it is recorded, too.
    pub async fn create_version(
        self: &Arc<Self>,
        caller: &Caller,
        id: &str,
        request: CreateVersion,
        key: Option<String>,
    ) -> Result<AppVersion, Error> {
        let (cube, owner) = (self.cube(caller, id).await?, caller.clone());
        let idempotency = idempotency(key, "version", &(&cube.id, &request));
        let row = self.record(caller, idempotency, async move |control, mut draft| {
            let row = cube.row_to_change().await?;
            let settings = request.applied_to(&row.details.base().settings)?;
            draft.add_version(row, control.checked(&owner, settings).await?);
            Ok(draft)
        });
        let DeployedApp { id, version, .. } = row.await?.details.steps.swap_remove(0).app;
        self.get_version(caller, id.as_str(), &version.to_string(), false).await
    }

    /// Answers as soon as it is recorded, too.
    pub async fn create_deployment(
        self: &Arc<Self>,
        caller: &Caller,
        request: CreateDeployment,
        key: Option<String>,
    ) -> Result<Deployment, Error> {
        let (idempotency, owner) = (idempotency(key, "deployment", &request), caller.clone());
        let row = self.record(caller, idempotency, async move |control, mut draft| {
            draft.name = request.name;
            for (index, app) in request.apps.into_iter().enumerate() {
                control.add_to(&mut draft, &owner, app).await.map_err(of_app(index))?;
            }
            Ok(draft)
        });
        Ok(describe(row.await?))
    }

    /// Answers once that version is serving.
    pub async fn roll_back(
        self: &Arc<Self>,
        caller: &Caller,
        id: &str,
        request: Rollback,
        key: Option<String>,
    ) -> Result<App, Error> {
        let cube = self.cube(caller, id).await?;
        let (idempotency, target) =
            (idempotency(key, "rollback", &(&cube.id, request)), cube.clone());
        let row = self.record(caller, idempotency, async move |_, mut draft| {
            let row = target.row_to_change().await?;
            draft.add_step(&row, earlier_version(&target, &row.details, request)?, true);
            Ok(draft)
        });
        match self.get_deployment(caller, row.await?.id.as_str(), true).await?.failure {
            Some(failure) => Err(Error::new(ErrorCode::DeployFailed, failure)),
            None => Ok(self.describe_app(&cube)),
        }
    }

    /// With `wait`, answers once it is over.
    pub async fn get_deployment(
        &self,
        caller: &Caller,
        id: &str,
        wait: bool,
    ) -> Result<Deployment, Error> {
        loop {
            let mut concluded = self.cubes.concluded.subscribe();
            let row: DeploymentRow =
                self.store.original(&caller.project, id).await?.ok_or_else(|| {
                    Error::not_found(format!(
                        "there is no deployment {id:?}; they are kept for a week"
                    ))
                })?;
            if !wait
                || !self.cubes.under_way.lock().contains(&row.id) && row.details.outcome.is_some()
            {
                return Ok(describe(row));
            }
            concluded.changed().await.expect("the sender is ours");
        }
    }

    /// Records what `fill` drafts and begins it, unless this request has been made before.
    async fn record<F: Future<Output = Result<Draft, Error>> + Send>(
        self: &Arc<Self>,
        caller: &Caller,
        idempotency: Option<Idempotency>,
        fill: impl FnOnce(Arc<Self>, Draft) -> F + Send + 'static,
    ) -> Result<DeploymentRow, Error> {
        let (control, caller) = (self.clone(), caller.clone());
        to_the_end(async move {
            let (_changing, project) = (control.cubes.changing.lock().await, &caller.project);
            let find = |ids: Vec<String>| {
                let control = &control;
                async move { control.original(project, &ids[0]).await }
            };
            if let Some(earlier) = control.made_earlier(&caller, idempotency.as_ref(), find).await?
            {
                return Ok(earlier);
            }
            control.tenants.lock().check_cap(project)?;
            let Draft { name, steps, apps, mut batch } =
                fill(control.clone(), Draft::default()).await?;
            let row = DeploymentRow {
                id: DeploymentId::random(),
                project: project.clone(),
                name: None,
                details: DeploymentDetails { name, steps, drives: Vec::new(), outcome: None },
                created_at: now(),
            };
            batch.put(&row);
            let made = idempotency.as_ref().map(|idempotency| (idempotency, row.id.as_str()));
            control
                .store
                .apply(project, &batch, made)
                .await?
                .then_some(())
                .ok_or_else(key_raced)?;
            let mut new = Vec::new();
            for app in apps {
                match control.cubes.get(&app.id) {
                    Some(cube) => cube.change(|inner| inner.row = app),
                    None => new.push(control.register(app, Journal::default())?),
                }
            }
            control.begin_rollout(row.clone());
            new.into_iter().for_each(|cube| drop(tokio::spawn(control.clone().keep(cube))));
            Ok(row)
        })
        .await
    }

    async fn add_to(
        &self,
        draft: &mut Draft,
        caller: &Caller,
        app: DeploymentApp,
    ) -> Result<(), Error> {
        let DeploymentApp { app: CreateApp { name, settings }, depends_on } = app;
        let settings = self.checked(caller, settings).await?;
        let stored = self.store.original::<AppDetails>(&caller.project, &name).await?;
        let cube = stored.and_then(|row| self.cubes.get(&row.id));
        match &cube {
            None => draft.add_version(new_row(caller, name, draft.name.clone()), settings),
            Some(cube) => {
                let row = cube.row_to_change().await?;
                if row.details.deployment != draft.name {
                    let theirs =
                        row.details.deployment.map_or("none".into(), |it| format!("{it:?}"));
                    let message = format!(
                        "the cube {name:?} exists already, and the deployment that it belongs to is \
                         {theirs}; choose another name, or delete it"
                    );
                    return Err(Error::new(ErrorCode::NameTaken, message).with_field("name"));
                }
                let is_settled = cube.inner.lock().pending.is_empty();
                match row.details.serving().filter(|_| is_settled) {
                    Some(serving) if self.is_current(cube, serving, &settings).await => {
                        draft.add_step(&row, serving.number, false);
                    }
                    _ => draft.add_version(row, settings),
                }
            }
        }
        let step = draft.steps.last_mut().expect("it has just been added");
        (step.after, step.is_on_trial) = (depends_on, cube.is_none());
        Ok(())
    }

    /// Whether a version has these settings, and the image that its name last meant here.
    async fn is_current(&self, cube: &Cube, version: &Version, settings: &AppSettings) -> bool {
        let source = self.image_source(&cube.project, &settings.image, None).await;
        let template =
            self.original::<TemplateDetails>(&cube.project, version.template.as_str()).await;
        let both = source.ok().zip(template.ok().and_then(|row| row.details.image));
        version.settings == *settings && both.is_some_and(|(source, image)| source.gives(&image))
    }

    /// Refuses what is bound to fail, and fills in the size.
    async fn checked(&self, caller: &Caller, settings: AppSettings) -> Result<AppSettings, Error> {
        let instance = self.complete(caller, settings.of_an_instance()).await?;
        self.origin(&caller.project, &instance).await.usable()?;
        Ok(AppSettings { limits: instance.limits, ..settings })
    }
}

impl Cube {
    /// For whoever holds `changing`.
    async fn row_to_change(&self) -> Result<AppRow, Error> {
        let read = |inner: &Inner| Some((inner.row.clone(), inner.pending.len()));
        let (row, pending) = self.until(read).await?;
        let message =
            format!("{:?} has {MOST_PENDING} deploys waiting; try again later", self.name);
        (pending < MOST_PENDING)
            .then_some(row)
            .ok_or_else(|| Error::new(ErrorCode::NoCapacity, message))
    }
}

impl Draft {
    fn add_version(&mut self, mut row: AppRow, settings: AppSettings) {
        let version = Version {
            number: row.details.versions.last().map_or(1, |latest| latest.number + 1),
            created_at: now(),
            settings,
            template: TemplateId::random(),
            image_digest: None,
            outcome: None,
        };
        let pattern = version.pattern(&row.id, row.name.as_deref().unwrap_or_default());
        self.batch.put(&TemplateRow {
            id: version.template.clone(),
            project: row.project.clone(),
            name: None,
            details: TemplateDetails::of_a_cube(pattern),
            created_at: version.created_at,
        });
        self.add_step(&row, version.number, true);
        row.details.versions.push(version.into());
        self.batch.put(&row);
        self.apps.push(row);
    }

    fn add_step(&mut self, row: &AppRow, version: u32, changed: bool) {
        let (id, name) = (row.id.clone(), row.name.clone().unwrap_or_default());
        let app = DeployedApp { id, name, version, changed };
        self.steps.push(Step { app, after: Vec::new(), is_on_trial: false });
    }
}

fn new_row(caller: &Caller, name: String, deployment: Option<String>) -> AppRow {
    AppRow {
        id: AppId::random(),
        project: caller.project.clone(),
        name: Some(name),
        details: AppDetails { deployment, ..AppDetails::default() },
        created_at: now(),
    }
}

fn earlier_version(cube: &Cube, details: &AppDetails, request: Rollback) -> Result<u32, Error> {
    let has_served = |version: &Version| version.outcome == Some(Ok(()));
    let Some(number) = request.version else {
        let mut earlier = details.versions.iter().filter(|it| Some(it.number) < details.serving);
        let version = earlier.rfind(|it| has_served(it)).map(|version| version.number);
        let why = "is needed, since no version before the one that is serving was ever ready";
        return version.ok_or_else(|| Error::invalid_field("version", why));
    };
    match details.version(number) {
        Some(version) if has_served(version) => Ok(number),
        Some(_) => Err(Error::invalid_field("version", format!("{number} has never been ready"))),
        None => Err(no_such_version(cube, &number.to_string()).with_field("version")),
    }
}

fn describe(DeploymentRow { id, details, created_at, .. }: DeploymentRow) -> Deployment {
    let (status, failure) = record::status(details.outcome.as_ref());
    Deployment {
        id,
        name: details.name,
        created_at,
        status,
        failure_code: failure.as_ref().map(|failure| failure.code),
        failure: failure.map(|failure| failure.message),
        apps: details.steps.into_iter().map(|step| step.app).collect(),
    }
}
