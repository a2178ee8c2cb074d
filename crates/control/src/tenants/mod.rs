//! Plans, accounts, projects and keys, as the database has them.
//!
//! Every call and every wake consults these, so they are kept in memory. Whoever changes one holds
//! [`Control::changing_tenants`](crate::Control), writes the database and then writes here.

mod rate;
mod seats;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Instant;

use glac_types::{ApiKeyId, Error, ErrorCode, Limits, Plan, ProjectId, SandboxId};

use self::rate::Pace;
pub use self::seats::{Bar, Claimant};
use self::seats::{Rules, Seats, size_bar};
use crate::Caller;
use crate::refusals::no_such;
use crate::store::{self, KeyRow, ProjectRow, Store};

/// The name of the first account, and of the operator's project.
pub const FIRST: &str = "default";

#[derive(Debug, Default)]
pub struct Tenants {
    pub plans: BTreeMap<String, Plan>,
    pub accounts: BTreeMap<String, Account>,
    pub projects: HashMap<ProjectId, ProjectRow>,
    pub project_names: BTreeMap<String, ProjectId>,
    /// The projects that are at their spending caps.
    pub capped: HashSet<ProjectId>,
    keys: HashMap<ApiKeyId, KeyRow>,
    key_hashes: HashMap<String, ApiKeyId>,
}

#[derive(Debug, Default)]
pub struct Account {
    pub plan: String,
    seats: Seats,
    /// Of keys, and of tokens. So those who were lent a token cannot shut out its lender.
    paces: [Pace; 2],
}

impl Account {
    pub fn running(&self) -> u32 {
        self.seats.count() as u32
    }
}

impl Tenants {
    pub async fn load(store: &Store) -> store::Result<Self> {
        let mut tenants = Self::default();
        tenants.plans.extend(store.plans().await?.into_iter().map(|it| (it.name.clone(), it)));
        for (name, plan) in store.accounts().await? {
            tenants.accounts.entry(name).or_default().plan = plan;
        }
        store.all_projects().await?.into_iter().for_each(|row| tenants.put_project(row));
        store.all_keys().await?.into_iter().for_each(|row| tenants.put_key(row));
        Ok(tenants)
    }

    pub fn put_project(&mut self, row: ProjectRow) {
        self.project_names.insert(row.name.clone(), row.id.clone());
        self.projects.insert(row.id.clone(), row);
    }

    pub fn remove_project(&mut self, row: &ProjectRow) {
        // Those of creates that are under way, and are about to fail.
        if let Ok((account, _)) = self.account_of(&row.id) {
            account.seats.clear_of(&row.id);
        }
        self.project_names.remove(&row.name);
        self.projects.remove(&row.id);
        self.capped.remove(&row.id);
        for (_, key) in self.keys.extract_if(|_, key| key.project == row.id) {
            self.key_hashes.remove(&key.hash);
        }
    }

    /// By its id or name.
    pub fn project(&self, word: &str) -> Result<&ProjectRow, Error> {
        let id = word.parse().ok().or_else(|| self.project_names.get(word).cloned());
        id.and_then(|id| self.projects.get(&id)).ok_or_else(|| no_such("project", word))
    }

    pub fn plan_of(&self, project: &ProjectId) -> Result<&Plan, Error> {
        Ok(&self.plans[&self.accounts[&self.project(project.as_str())?.account].plan])
    }

    pub fn put_key(&mut self, row: KeyRow) {
        self.key_hashes.insert(row.hash.clone(), row.id.clone());
        self.keys.insert(row.id.clone(), row);
    }

    pub fn remove_key(&mut self, row: &KeyRow) {
        self.key_hashes.remove(&row.hash);
        self.keys.remove(&row.id);
    }

    pub fn key(&self, id: &ApiKeyId) -> Option<&KeyRow> {
        self.keys.get(id)
    }

    pub fn key_with_hash(&self, hash: &str) -> Option<&KeyRow> {
        self.key(self.key_hashes.get(hash)?)
    }

    /// Counts a call against its account's rate.
    pub fn pace(&mut self, caller: &Caller, now: Instant) -> Result<(), Error> {
        let (account, rules) = self.account_of(&caller.project)?;
        let Plan { name, max_requests_per_second: Some(rate), .. } = rules.plan else {
            return Ok(());
        };
        if account.paces[usize::from(caller.only.is_some())].allows(*rate, now) {
            return Ok(());
        }
        let message = format!("the {name} plan allows {rate} calls a second; slow down");
        Err(Error::new(ErrorCode::RateLimited, message))
    }

    pub fn check_size(&self, project: &ProjectId, limits: Limits) -> Result<(), Error> {
        let plan = self.plan_of(project)?;
        size_bar(plan, limits).map_or(Ok(()), |bar| Err(refusal(bar, plan)))
    }

    pub fn check_cap(&self, project: &ProjectId) -> Result<(), Error> {
        let plan = self.plan_of(project)?;
        if self.capped.contains(project) { Err(refusal(Bar::SpendCap, plan)) } else { Ok(()) }
    }

    pub fn seat(&mut self, claimant: &Claimant) -> Result<(), Error> {
        let (account, rules) = self.account_of(&claimant.project)?;
        account.seats.take(claimant, rules).map_err(|bar| refusal(bar, rules.plan))
    }

    pub fn force_seat(&mut self, claimant: &Claimant) {
        if let Ok((account, rules)) = self.account_of(&claimant.project) {
            account.seats.force(claimant, rules);
        }
    }

    pub fn unseat(&mut self, claimant: &Claimant) {
        if let Ok((account, _)) = self.account_of(&claimant.project) {
            account.seats.leave(claimant);
        }
    }

    /// Holds all that run against their plans and caps as they are now, and says which must sleep.
    pub fn review(&mut self) -> Vec<(SandboxId, Bar)> {
        let Self { accounts, plans, capped, .. } = self;
        let review = |it: &mut Account| it.seats.review(Rules { plan: &plans[&it.plan], capped });
        accounts.values_mut().flat_map(review).collect()
    }

    fn account_of(&mut self, project: &ProjectId) -> Result<(&mut Account, Rules<'_>), Error> {
        let row = self.projects.get(project).ok_or_else(|| no_such("project", project.as_str()))?;
        let account = self.accounts.get_mut(&row.account).expect("a project's account stays");
        let rules = Rules { plan: &self.plans[&account.plan], capped: &self.capped };
        Ok((account, rules))
    }
}

fn refusal(bar: Bar, plan: &Plan) -> Error {
    let Plan { name, max_vcpus, max_memory_bytes, max_running_instances, .. } = plan;
    let too_large = |field| {
        let mib = max_memory_bytes >> 20;
        let message = format!(
            "the {name} plan allows at most {max_vcpus} vCPUs and {mib} MiB; ask for less, or for \
             a larger plan"
        );
        Error::new(ErrorCode::PlanSizeExceeded, message).with_field(field)
    };
    match bar {
        Bar::Vcpus => too_large("limits.vcpus"),
        Bar::Memory => too_large("limits.memory_bytes"),
        Bar::Count => {
            let most = max_running_instances.unwrap_or_default();
            let message = format!(
                "the {name} plan allows {most} running at once; put a sandbox to sleep, delete \
                 one, or ask for a larger plan"
            );
            Error::new(ErrorCode::PlanLimitReached, message)
        }
        Bar::SpendCap => {
            let message = "the project has reached its spending cap for this month; raise it with \
                           `glac project --spend-cap-usd`";
            Error::new(ErrorCode::SpendCapReached, message)
        }
    }
}
