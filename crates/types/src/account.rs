//! Accounts and their plans. Both are known by name alone.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::check::{not_null, require, within};
use crate::{Error, MIN_MEMORY_BYTES, Patch, Request, validate_name};

/// The most that Firecracker gives one guest.
const MOST_VCPUS: u64 = 32;
const MOST_MEMORY_BYTES: u64 = 1 << 40;

/// Has a plan, and projects that share its limits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Account {
    pub name: String,
    pub plan: String,
    /// How many instances of its projects are starting or running.
    pub running_instances: u32,
}

/// One page of accounts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AccountList {
    pub accounts: Vec<Account>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}

/// An account to make.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateAccount {
    pub name: String,
    /// Default: `free`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
}

impl Request for CreateAccount {
    fn validate(&self) -> Result<(), Error> {
        validate_name("name", &self.name)
    }
}

/// Changes to an account.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UpdateAccount {
    /// Instances beyond the new plan are put to sleep.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = String)]
    pub plan: Patch<String>,
}

impl Request for UpdateAccount {
    fn validate(&self) -> Result<(), Error> {
        not_null("plan", &self.plan)
    }
}

/// What an account may use.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub name: String,
    /// Of one instance.
    pub max_vcpus: u32,
    /// Of one instance.
    pub max_memory_bytes: u64,
    /// Starting or running at once, over all the account's projects. Null: no limit.
    pub max_running_instances: Option<u32>,
    /// Calls to the API, over all the account's projects. Null: no limit.
    pub max_requests_per_second: Option<u32>,
}

/// One page of plans.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PlanList {
    pub plans: Vec<Plan>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}

/// A plan to make.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CreatePlan {
    pub name: String,
    /// From 1 to 32.
    pub max_vcpus: u32,
    /// A multiple of 2 MiB, from 128 MiB to 1 TiB.
    pub max_memory_bytes: u64,
    /// 0 keeps all of an account's instances asleep. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_running_instances: Option<u32>,
    /// Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_requests_per_second: Option<u32>,
}

impl From<CreatePlan> for Plan {
    fn from(it: CreatePlan) -> Self {
        Self {
            name: it.name,
            max_vcpus: it.max_vcpus,
            max_memory_bytes: it.max_memory_bytes,
            max_running_instances: it.max_running_instances,
            max_requests_per_second: it.max_requests_per_second,
        }
    }
}

impl Request for CreatePlan {
    fn validate(&self) -> Result<(), Error> {
        validate_name("name", &self.name)?;
        check_plan(Some(self.max_vcpus), Some(self.max_memory_bytes), self.max_requests_per_second)
    }
}

/// Changes to a plan. An absent key leaves its value alone, and null removes a limit. Instances
/// beyond the new plan are put to sleep.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UpdatePlan {
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = u32)]
    pub max_vcpus: Patch<u32>,
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = u64)]
    pub max_memory_bytes: Patch<u64>,
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<u32>)]
    pub max_running_instances: Patch<u32>,
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<u32>)]
    pub max_requests_per_second: Patch<u32>,
}

impl UpdatePlan {
    pub fn apply(self, plan: &mut Plan) {
        self.max_vcpus.apply_or_default(&mut plan.max_vcpus);
        self.max_memory_bytes.apply_or_default(&mut plan.max_memory_bytes);
        self.max_running_instances.apply(&mut plan.max_running_instances);
        self.max_requests_per_second.apply(&mut plan.max_requests_per_second);
    }
}

impl Request for UpdatePlan {
    fn validate(&self) -> Result<(), Error> {
        not_null("max_vcpus", &self.max_vcpus)?;
        not_null("max_memory_bytes", &self.max_memory_bytes)?;
        check_plan(
            self.max_vcpus.value().copied(),
            self.max_memory_bytes.value().copied(),
            self.max_requests_per_second.value().copied(),
        )
    }
}

fn check_plan(vcpus: Option<u32>, memory: Option<u64>, rate: Option<u32>) -> Result<(), Error> {
    within("max_vcpus", vcpus, 1..=MOST_VCPUS)?;
    within("max_memory_bytes", memory, MIN_MEMORY_BYTES..=MOST_MEMORY_BYTES)?;
    let is_even = memory.is_none_or(|bytes| bytes.is_multiple_of(2 << 20));
    require(is_even, "max_memory_bytes", || "must be a multiple of 2 MiB")?;
    within("max_requests_per_second", rate, 1..=1_000_000)
}
