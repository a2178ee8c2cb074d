//! Accounts and plans, which are the operator's to manage.

use std::sync::Arc;

use glac_types::{
    Account, AccountList, CreateAccount, CreatePlan, Error, ErrorCode, PageQuery, Plan, PlanList,
    UpdateAccount, UpdatePlan,
};

use crate::refusals::no_such;
use crate::retries::idempotency;
use crate::{Control, Operator, page, tenants};

/// That of an account which is given none.
const USUAL_PLAN: &str = "free";

impl Control {
    pub fn get_account(&self, _: &Operator, name: &str) -> Result<Account, Error> {
        let tenants = self.tenants.lock();
        Ok(describe(name, tenants.accounts.get(name).ok_or_else(|| no_such("account", name))?))
    }

    pub fn list_accounts(&self, _: &Operator, page: PageQuery) -> AccountList {
        let (accounts, next_cursor) = page::of_map(&self.tenants.lock().accounts, page, describe);
        AccountList { accounts, next_cursor }
    }

    pub async fn create_account(
        self: &Arc<Self>,
        operator: Operator,
        request: CreateAccount,
        idempotency_key: Option<String>,
    ) -> Result<Account, Error> {
        let idempotency = idempotency(idempotency_key, "account", &request);
        let (name, plan) = (request.name, request.plan.unwrap_or(USUAL_PLAN.into()));
        self.change_tenants(async move |control| {
            control.get_plan(&operator, &plan).map_err(|error| error.with_field("plan"))?;
            let by = &operator.0.project;
            let inserted =
                control.store.insert_account(by, (&name, &plan), idempotency.as_ref()).await?;
            let what = ("account", Some(&*name));
            if control.unless_new(inserted, &operator, idempotency, what).await?.is_none() {
                control.tenants.lock().accounts.entry(name.clone()).or_default().plan = plan;
            }
            control.get_account(&operator, &name)
        })
        .await
    }

    pub async fn update_account(
        self: &Arc<Self>,
        operator: Operator,
        name: String,
        update: UpdateAccount,
    ) -> Result<Account, Error> {
        self.change_tenants(async move |control| {
            let mut plan = control.get_account(&operator, &name)?.plan;
            update.plan.apply_or_default(&mut plan);
            control.get_plan(&operator, &plan).map_err(|error| error.with_field("plan"))?;
            control.store.update_account(&name, &plan).await?;
            control.tenants.lock().accounts.entry(name.clone()).or_default().plan = plan;
            control.enforce();
            control.get_account(&operator, &name)
        })
        .await
    }

    pub async fn delete_account(
        self: &Arc<Self>,
        operator: Operator,
        name: String,
    ) -> Result<(), Error> {
        self.change_tenants(async move |control| {
            control.get_account(&operator, &name)?;
            if let Some(it) = control.tenants.lock().projects.values().find(|it| it.account == name)
            {
                let message = format!("the account has the project {}; delete that first", it.name);
                return Err(Error::new(ErrorCode::InUse, message));
            }
            control.store.delete_account(&name).await?;
            control.tenants.lock().accounts.remove(&name);
            Ok(())
        })
        .await
    }

    pub fn get_plan(&self, _: &Operator, name: &str) -> Result<Plan, Error> {
        self.tenants.lock().plans.get(name).cloned().ok_or_else(|| no_such("plan", name))
    }

    pub fn list_plans(&self, _: &Operator, page: PageQuery) -> PlanList {
        let (plans, next_cursor) =
            page::of_map(&self.tenants.lock().plans, page, |_, it| it.clone());
        PlanList { plans, next_cursor }
    }

    pub async fn create_plan(
        self: &Arc<Self>,
        operator: Operator,
        request: CreatePlan,
        idempotency_key: Option<String>,
    ) -> Result<Plan, Error> {
        let (idempotency, plan) =
            (idempotency(idempotency_key, "plan", &request), Plan::from(request));
        self.change_tenants(async move |control| {
            let inserted =
                control.store.insert_plan(&operator.0.project, &plan, idempotency.as_ref());
            let what = ("plan", Some(&*plan.name));
            if control.unless_new(inserted.await?, &operator, idempotency, what).await?.is_none() {
                control.tenants.lock().plans.insert(plan.name.clone(), plan.clone());
            }
            control.get_plan(&operator, &plan.name)
        })
        .await
    }

    pub async fn update_plan(
        self: &Arc<Self>,
        operator: Operator,
        name: String,
        update: UpdatePlan,
    ) -> Result<Plan, Error> {
        self.change_tenants(async move |control| {
            let mut plan = control.get_plan(&operator, &name)?;
            update.apply(&mut plan);
            control.store.update_plan(&plan).await?;
            control.tenants.lock().plans.insert(name, plan.clone());
            control.enforce();
            Ok(plan)
        })
        .await
    }

    pub async fn delete_plan(
        self: &Arc<Self>,
        operator: Operator,
        name: String,
    ) -> Result<(), Error> {
        self.change_tenants(async move |control| {
            control.get_plan(&operator, &name)?;
            if let Some((it, _)) =
                control.tenants.lock().accounts.iter().find(|(_, it)| it.plan == name)
            {
                let message = format!("the account {it} has this plan; give it another first");
                return Err(Error::new(ErrorCode::InUse, message));
            }
            control.store.delete_plan(&name).await?;
            control.tenants.lock().plans.remove(&name);
            Ok(())
        })
        .await
    }
}

fn describe(name: &str, account: &tenants::Account) -> Account {
    Account { name: name.into(), plan: account.plan.clone(), running_instances: account.running() }
}
