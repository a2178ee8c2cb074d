//! Named templates: a name for a sandbox's settings and for one digest of its image.
//!
//! What the host builds from those is a cache. If an upgrade or a changed secret outdates it, the
//! name stays and it is built again.

mod build;
mod steps;
mod versions;

use std::sync::Arc;

use glac_host::{Failure, RootImage, is_platform_name};
use glac_types::{
    CreateSandbox, CreateTemplate, Error, ErrorCode, ImageSource, MAX_PAGE, PageQuery, Template,
    TemplateId, TemplateList, TemplateStatus,
};
use serde::{Deserialize, Serialize};

use self::build::Build;
pub use self::build::Builder;
use self::steps::Construction;
use crate::refusals::name_taken;
use crate::retries::{idempotency, key_raced};
use crate::store::{Idempotency, Inserted, Kind, OriginalRow, now};
use crate::view::{image, limits};
use crate::{Caller, Control, page, to_the_end};

pub type TemplateRow = OriginalRow<TemplateDetails>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TemplateDetails {
    /// What its sandboxes inherit.
    pub settings: CreateSandbox,
    /// Set once it has been fetched, and kept for as long as the template is.
    pub image: Option<RootImage>,
    #[serde(default)]
    pub construction: Option<Construction>,
    /// The name that it takes over once it has been built.
    #[serde(default)]
    replaces: Option<String>,
    was_built: bool,
    /// Why its first build failed, which is final.
    pub failure: Option<Failure>,
    /// It is a cube's, whose service cannot be copied and is started in each instance.
    #[serde(default)]
    pub starts_anew: bool,
}

impl Kind for TemplateDetails {
    type Id = TemplateId;
    const NAME: &str = "template";
}

impl Control {
    /// Answers as soon as the template is recorded. It is built meanwhile.
    pub async fn create_template(
        self: &Arc<Self>,
        caller: &Caller,
        request: CreateTemplate,
        idempotency_key: Option<String>,
    ) -> Result<Template, Error> {
        let idempotency = idempotency(idempotency_key, "template", &request);
        to_the_end(self.clone().add_template(caller.clone(), request, idempotency)).await
    }

    /// With `wait`, answers once it is no longer being built.
    pub async fn get_template(
        &self,
        caller: &Caller,
        id: &str,
        wait: bool,
    ) -> Result<Template, Error> {
        let row: TemplateRow = self.original(&caller.project, id).await?;
        if wait
            && let Some(mut build) = self.build_of(&row.id).await
            && build.wait_for(|build| build.outcome.is_some()).await.is_err()
        {
            return Err(Error::not_found("the template has been deleted"));
        }
        Ok(self.describe_template(row).await)
    }

    pub async fn list_templates(
        &self,
        caller: &Caller,
        page: PageQuery,
    ) -> Result<TemplateList, Error> {
        let (size, mut cursor, mut rows) = (page.size(), page.cursor, Vec::new());
        loop {
            let page = PageQuery { cursor, limit: Some(MAX_PAGE) };
            let (more, next) = self.originals::<TemplateDetails>(&caller.project, page).await?;
            rows.extend(more.into_iter().filter(|row| row.details.settings.cube.is_none()));
            cursor = next;
            if cursor.is_none() || rows.len() > size {
                break;
            }
        }
        let next_cursor = page::cut(&mut rows, size, |last| page::after(last.created_at, &last.id));
        let mut templates = Vec::new();
        for row in rows {
            templates.push(self.describe_template(row).await);
        }
        Ok(TemplateList { templates, next_cursor })
    }

    /// The stages of its latest build, and what its steps and its service wrote.
    pub async fn template_log(&self, caller: &Caller, id: &str) -> Result<String, Error> {
        let row: TemplateRow = self.original(&caller.project, id).await?;
        let build = self.build_of(&row.id).await;
        match build
            .and_then(|build| Some(build.borrow().log()).filter(|_| build.borrow().has_news()))
        {
            Some(log) => Ok(log),
            None => Ok(self.store.original_log(row.id.as_str()).await?),
        }
    }

    /// Ends its build, if that is under way. Sandboxes that have started from it are not affected.
    pub async fn delete_template(self: &Arc<Self>, caller: &Caller, id: &str) -> Result<(), Error> {
        let (control, project, id) = (self.clone(), caller.project.clone(), id.to_owned());
        to_the_end(async move {
            let _naming = control.naming_images.lock().await;
            let row: TemplateRow = control.original(&project, &id).await?;
            if let Some(cube) = &row.details.settings.cube {
                let message =
                    format!("it is a version of the cube {:?}, and goes with that", cube.name);
                return Err(Error::new(ErrorCode::InUse, message));
            }
            control.reserve.with(|| control.store.delete_original(row.id.as_str())).await?;
            control.let_go_of(&row).await
        })
        .await
    }

    /// For whoever holds `naming_images`, and has deleted its row.
    async fn let_go_of(&self, row: &TemplateRow) -> Result<(), Error> {
        self.builds.lock().remove(&row.id);
        self.hosts.keep_template(&row.id, false);
        let TemplateDetails { settings, image: pinned, construction, .. } = &row.details;
        let is_own = construction.is_some() || !is_platform_name(image(settings));
        match pinned.as_ref().filter(|_| is_own) {
            Some(pinned) => self.release_image(&row.project, pinned).await,
            None => Ok(()),
        }
    }

    /// Gives a template that has been built its names: its image's, and the one that it takes over.
    async fn christen(self: Arc<Self>, row: TemplateRow) -> Result<(), Error> {
        let TemplateDetails { image, construction, replaces, .. } = &row.details;
        if let (Some(name), Some(image), Some(_)) =
            (row.name.as_ref().or(replaces.as_ref()), image, construction)
        {
            self.name_image(&row.project, name, ImageSource::Built, image.clone()).await?;
        }
        let Some(name) = replaces else { return Ok(()) };
        let _naming = self.naming_images.lock().await;
        // It may have been deleted meanwhile.
        self.original::<TemplateDetails>(&row.project, row.id.as_str()).await?;
        let old: Option<TemplateRow> = self.store.original(&row.project, name).await?;
        self.store.rename_original(&row, name).await?;
        match old.filter(|old| old.id != row.id) {
            Some(old) => self.let_go_of(&old).await,
            None => Ok(()),
        }
    }

    async fn add_template(
        self: Arc<Self>,
        caller: Caller,
        CreateTemplate { settings, build }: CreateTemplate,
        idempotency: Option<Idempotency>,
    ) -> Result<Template, Error> {
        let find = |ids: Vec<String>| {
            let (control, caller) = (&self, &caller);
            async move { control.get_template(caller, &ids[0], false).await }
        };
        let earlier = || self.made_earlier(&caller, idempotency.as_ref(), find);
        if let Some(earlier) = earlier().await? {
            return Ok(earlier);
        }
        let mut settings = self.complete(&caller, settings).await?;
        self.origin(&caller.project, &settings).await.usable()?;
        let (name, replace) = (settings.name.take(), build.replace);
        let old: Option<TemplateRow> = match name.as_deref().filter(|_| replace) {
            Some(name) => self.store.original(&caller.project, name).await?,
            None => None,
        };
        let construction = Construction::of(build, old.as_ref());
        if let Some(construction) = &construction {
            self.check_construction(&caller.project, name.as_deref(), &settings, construction)
                .await?;
            self.make_way(&caller.project, name.as_deref().filter(|_| replace)).await?;
            if let Some(old) = old
                && self.is_up_to_date(&old, &settings, construction).await?
            {
                // Its image may have lost its name since.
                self.clone().christen(old.clone()).await?;
                return Ok(self.describe_template(old).await);
            }
        }
        self.tenants.lock().check_cap(&caller.project)?;
        // Its build is not counted as running, but is not begun where a sandbox would not be.
        let workshop = self.hosts.workshop(&caller.project).await?;
        drop(workshop.book(limits(&settings).memory_bytes, None, false).await?);

        let (name, replaces) = if replace { (None, name) } else { (name, None) };
        let details = TemplateDetails { settings, construction, replaces, ..Default::default() };
        let row = TemplateRow {
            id: TemplateId::random(),
            project: caller.project.clone(),
            name,
            details,
            created_at: now(),
        };
        // Nobody may delete it between its row and its build.
        let naming = self.naming_images.lock().await;
        let inserted = self.store.insert_original(&row, idempotency.as_ref()).await?;
        if inserted == Inserted::Yes {
            self.build(row.clone());
        }
        drop(naming);
        match inserted {
            Inserted::Yes => Ok(self.describe_template(row).await),
            Inserted::NameTaken => Err(name_taken("template", row.name.as_deref())),
            Inserted::KeyTaken => earlier().await?.ok_or_else(key_raced),
        }
    }

    async fn describe_template(&self, row: TemplateRow) -> Template {
        let TemplateDetails { settings, image: pinned, failure, replaces, .. } = row.details;
        let (progress, image_digest, outcome) =
            self.build_of(&row.id).await.map_or_else(Default::default, |build| {
                let Build { progress, image, outcome, .. } = &*build.borrow();
                (*progress, image.as_ref().map(|image| image.digest.clone()), outcome.clone())
            });
        let (status, failure) = match failure.map(Err).or(outcome) {
            None => (TemplateStatus::Building, None),
            Some(Ok(())) => (TemplateStatus::Ready, None),
            Some(Err(failure)) => (TemplateStatus::Failed, Some(failure)),
        };
        Template {
            pooled: self.hosts.pooled(&row.id) as u32,
            image: image(&settings).into(),
            limits: limits(&settings),
            project_network: settings.is_on_project_network(),
            public_ports: settings.public_ports.unwrap_or_default(),
            egress: settings.egress.unwrap_or_default().effective(),
            id: row.id,
            // It may have been given that since its row was read.
            name: row.name.or(replaces.filter(|_| status == TemplateStatus::Ready)),
            created_at: row.created_at,
            status,
            progress: progress.filter(|_| status == TemplateStatus::Building),
            failure_code: failure.as_ref().map(|failure| failure.code),
            failure: failure.map(|failure| failure.message),
            image_digest: pinned.map(|image| image.digest).or(image_digest),
            image_pull_secret: settings.image_pull_secret,
            env: settings.env,
            secret_env: settings.secret_env,
            metadata: settings.metadata,
            hostname: settings.hostname,
            stop: settings.stop,
            runtime: settings.runtime,
            start_command: settings.start_command,
            start: settings.start,
            ready: settings.ready,
            init: settings.init,
            note: settings.note,
        }
    }
}
