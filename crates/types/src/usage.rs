//! What instances have used, and what that costs.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::check::{self, excerpt, not_null, require};
use crate::{Error, Patch, Query, Request};

/// Which usage to add up.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    /// A time, or a day such as 2030-01-31, which begins at midnight UTC. Default: the beginning of
    /// this month.
    #[param(value_type = Option<String>)]
    pub from: Option<Moment>,
    /// The same, and not included. Default: now.
    #[param(value_type = Option<String>)]
    pub to: Option<Moment>,
    /// `sandbox`, `product`, `day` or `label:KEY`. Default: `product`.
    #[param(value_type = Option<String>)]
    pub group_by: Option<GroupBy>,
}

impl Query for UsageQuery {
    fn validate(&self) -> Result<(), Error> {
        let is_in_order = self.from.zip(self.to).is_none_or(|(from, to)| from.0 <= to.0);
        require(is_in_order, "to", || "is before `from`")
    }
}

/// A time, which may be written as a day.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Moment(pub Timestamp);

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The + of an offset that was not escaped in a query arrives as a space.
        let time = text.parse().or_else(|_| text.replace(' ', "+").parse());
        time.or_else(|_| format!("{text}T00:00:00Z").parse()).map(Self).map_err(|_| {
            format!("{} is no time; give 2030-01-31 or 2030-01-31T12:00:00Z", excerpt(text))
        })
    }
}

impl TryFrom<String> for Moment {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum GroupBy {
    Sandbox,
    #[default]
    Product,
    Day,
    Label(String),
}

impl FromStr for GroupBy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, text.strip_prefix("label:")) {
            ("sandbox", _) => Ok(Self::Sandbox),
            ("product", _) => Ok(Self::Product),
            ("day", _) => Ok(Self::Day),
            (_, Some(key)) if !key.is_empty() => Ok(Self::Label(key.into())),
            _ => Err(format!("{} is none of sandbox, product, day and label:KEY", excerpt(text))),
        }
    }
}

impl TryFrom<String> for GroupBy {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for GroupBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sandbox => f.write_str("sandbox"),
            Self::Product => f.write_str("product"),
            Self::Day => f.write_str("day"),
            Self::Label(key) => write!(f, "label:{key}"),
        }
    }
}

impl From<GroupBy> for String {
    fn from(group_by: GroupBy) -> Self {
        group_by.to_string()
    }
}

/// Each group that used something, in order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UsageReport {
    pub usage: Vec<Usage>,
}

/// What one group used.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// A sandbox's id, a product, a day in UTC or a label's value.
    pub group: String,
    pub cpu_ms: u64,
    /// Reserved memory, rounded up to 128 MiB, while running or paused.
    pub memory_mib_ms: u64,
    /// Bytes kept while saved or on disk. A GB is 10^9 bytes, and a month 730 hours.
    pub state_gb_months: f64,
    /// At the prices that held when it was used.
    pub cost_usd: f64,
}

/// The operator's prices.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Prices {
    /// For an hour of CPU time.
    pub cpu_hour_usd: f64,
    pub memory_gib_hour_usd: f64,
    pub state_gb_month_usd: f64,
}

/// New prices, which hold from now on. An absent key leaves its value alone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UpdatePrices {
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = f64)]
    pub cpu_hour_usd: Patch<f64>,
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = f64)]
    pub memory_gib_hour_usd: Patch<f64>,
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = f64)]
    pub state_gb_month_usd: Patch<f64>,
}

impl UpdatePrices {
    pub fn apply(self, prices: &mut Prices) {
        self.cpu_hour_usd.apply_or_default(&mut prices.cpu_hour_usd);
        self.memory_gib_hour_usd.apply_or_default(&mut prices.memory_gib_hour_usd);
        self.state_gb_month_usd.apply_or_default(&mut prices.state_gb_month_usd);
    }
}

impl Request for UpdatePrices {
    fn validate(&self) -> Result<(), Error> {
        for (field, price) in [
            ("cpu_hour_usd", &self.cpu_hour_usd),
            ("memory_gib_hour_usd", &self.memory_gib_hour_usd),
            ("state_gb_month_usd", &self.state_gb_month_usd),
        ] {
            not_null(field, price)?;
            check::dollars(field, price.value().copied())?;
        }
        Ok(())
    }
}

/// A sandbox's recent samples, oldest first. The last is of now.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SandboxMetrics {
    pub samples: Vec<Sample>,
}

/// What a sandbox takes of its host.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Sample {
    pub at: Timestamp,
    /// Of one core, since the sample before.
    pub cpu_percent: f64,
    /// The host's memory that it shares with no other sandbox.
    pub memory_bytes: u64,
    /// What it has written to its disk, on top of what it was made from.
    pub disk_bytes: u64,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse_query;

    #[test]
    fn a_time_may_be_a_day_or_have_an_unescaped_offset() {
        let midnight = Some(Moment("2030-01-31T00:00:00Z".parse().unwrap()));
        for from in ["2030-01-31", "2030-01-31T02:00:00+02:00", "2030-01-31T02:00:00%2B02:00"] {
            assert_eq!(parse_query::<UsageQuery>(&format!("from={from}")).unwrap().from, midnight);
        }
        for (query, field) in [
            ("from=2030-01-31T02:00:00", "from"),
            ("from=2030-01-31&to=2030-01-30", "to"),
            ("group_by=label:", "group_by"),
        ] {
            assert_eq!(parse_query::<UsageQuery>(query).unwrap_err().field.unwrap(), field);
        }
    }
}
