//! Projects: making and deleting them, and their own settings.

use std::sync::Arc;

use glac_types::{CreateProject, Error, ErrorCode, PageQuery, Project, ProjectList, UpdateProject};

use crate::refusals::no_such;
use crate::retries::idempotency;
use crate::store::ProjectRow;
use crate::tenants::FIRST;
use crate::{Caller, Control, Operator, page};

impl Control {
    /// The operator, acting for a project.
    pub fn member(&self, Operator(operator): &Operator, project: &str) -> Result<Caller, Error> {
        Ok(Caller { project: self.tenants.lock().project(project)?.id.clone(), ..operator.clone() })
    }

    pub fn get_project(&self, caller: &Caller) -> Result<Project, Error> {
        self.read_meters(Some(&caller.project));
        self.describe_project(caller.project.as_str())
    }

    pub fn list_projects(&self, _: &Operator, page: PageQuery) -> ProjectList {
        let (ids, next_cursor) =
            page::of_map(&self.tenants.lock().project_names, page, |_, id| id.clone());
        let projects = ids.iter().filter_map(|id| self.describe_project(id.as_str()).ok());
        ProjectList { projects: projects.collect(), next_cursor }
    }

    pub async fn create_project(
        self: &Arc<Self>,
        operator: Operator,
        request: CreateProject,
        idempotency_key: Option<String>,
    ) -> Result<Project, Error> {
        let idempotency = idempotency(idempotency_key, "project", &request);
        let row = ProjectRow::new(request.name, request.account.unwrap_or(FIRST.into()));
        self.change_tenants(async move |control| {
            if !control.tenants.lock().accounts.contains_key(&row.account) {
                return Err(no_such("account", &row.account).with_field("account"));
            }
            let inserted =
                control.store.insert_project(&operator.0.project, &row, idempotency.as_ref());
            let what = ("project", Some(&*row.name));
            let earlier = control.unless_new(inserted.await?, &operator, idempotency, what).await?;
            if earlier.is_none() {
                control.tenants.lock().put_project(row.clone());
            }
            control.describe_project(earlier.as_deref().unwrap_or(row.id.as_str()))
        })
        .await
    }

    pub async fn update_project(
        self: &Arc<Self>,
        caller: &Caller,
        update: UpdateProject,
    ) -> Result<Project, Error> {
        let caller = caller.clone();
        self.change_tenants(async move |control| {
            let mut row = control.tenants.lock().project(caller.project.as_str())?.clone();
            update.delete_after_idle_days.apply(&mut row.delete_after_idle_days);
            update.spend_cap_usd.apply(&mut row.spend_cap_usd);
            control.store.update_project(&row).await?;
            control.tenants.lock().put_project(row);
            control.read_meters(Some(&caller.project));
            control.enforce_caps();
            control.enforce();
            if !update.delete_after_idle_days.is_absent() {
                control.idle_limit_changed.send_replace(());
            }
            control.describe_project(caller.project.as_str())
        })
        .await
    }

    /// Its keys, secrets, usage and events go with it.
    pub async fn delete_project(self: &Arc<Self>, _: &Operator, id: String) -> Result<(), Error> {
        self.change_tenants(async move |control| {
            let row = control.tenants.lock().project(&id)?.clone();
            if row.name == FIRST {
                let message = "the operator's key belongs to this project, so it stays";
                return Err(Error::new(ErrorCode::InUse, message));
            }
            if !control.store.delete_project(&row.id).await? {
                let message = "the project has sandboxes, cubes, snapshots, templates, images, \
                               drives or volumes; delete those first";
                return Err(Error::new(ErrorCode::InUse, message));
            }
            control.tenants.lock().remove_project(&row);
            control.ledger.forget(&row.id);
            Ok(())
        })
        .await
    }

    fn describe_project(&self, id: &str) -> Result<Project, Error> {
        let tenants = self.tenants.lock();
        let row = tenants.project(id)?.clone();
        Ok(Project {
            plan: tenants.plan_of(&row.id)?.name.clone(),
            spent_usd: self.ledger.spent(&row.id),
            id: row.id,
            name: row.name,
            account: row.account,
            created_at: row.created_at,
            delete_after_idle_days: row.delete_after_idle_days,
            spend_cap_usd: row.spend_cap_usd,
        })
    }
}
