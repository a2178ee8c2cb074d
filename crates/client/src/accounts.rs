//! Accounts and plans. These need the operator's key.

use glac_types::{
    Account, AccountList, CreateAccount, CreatePlan, Plan, PlanList, UpdateAccount, UpdatePlan,
};
use reqwest::Method;

use crate::{Client, Result};

impl Client {
    pub async fn create_account(&self, request: &CreateAccount) -> Result<Account> {
        self.create(&["accounts"], request).await
    }

    pub async fn accounts(&self) -> Result<Vec<Account>> {
        let request = self.request(Method::GET, &["accounts"])?;
        self.list(request, |page: AccountList| (page.accounts, page.next_cursor)).await
    }

    pub async fn update_account(&self, name: &str, update: &UpdateAccount) -> Result<Account> {
        self.patch(&["accounts", name], update).await
    }

    pub async fn delete_account(&self, name: &str) -> Result<()> {
        self.delete(&["accounts", name]).await
    }

    pub async fn create_plan(&self, request: &CreatePlan) -> Result<Plan> {
        self.create(&["plans"], request).await
    }

    pub async fn plans(&self) -> Result<Vec<Plan>> {
        let request = self.request(Method::GET, &["plans"])?;
        self.list(request, |page: PlanList| (page.plans, page.next_cursor)).await
    }

    pub async fn update_plan(&self, name: &str, update: &UpdatePlan) -> Result<Plan> {
        self.patch(&["plans", name], update).await
    }

    pub async fn delete_plan(&self, name: &str) -> Result<()> {
        self.delete(&["plans", name]).await
    }
}
