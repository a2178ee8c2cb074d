//! Reading usage and samples, and setting prices.

use std::sync::Arc;

use glac_types::{
    Error, Moment, Prices, SandboxMetrics, UpdatePrices, Usage, UsageQuery, UsageReport,
};

use crate::ledger::{Amounts, Micros, micros_now, month_of};
use crate::store::UsageScope;
use crate::{Caller, Control, Operator, to_the_end};

impl Control {
    pub async fn usage(&self, caller: &Caller, query: UsageQuery) -> Result<UsageReport, Error> {
        let micros = |Moment(time)| time.as_microsecond();
        let from = query.from.map_or_else(|| month_of(micros_now()), micros);
        let scope = UsageScope {
            project: caller.project.clone(),
            time: from..query.to.map_or(Micros::MAX, micros),
            group_by: query.group_by.unwrap_or_default(),
        };
        if scope.time.is_empty() {
            return Ok(UsageReport { usage: Vec::new() });
        }
        self.read_meters(Some(&caller.project));
        let ledger = self.ledger.clone();
        let groups = to_the_end(async move { Ok(ledger.usage(&scope).await?) }).await?;
        Ok(UsageReport { usage: groups.into_iter().map(describe).collect() })
    }

    /// This wakes nothing.
    pub async fn sandbox_metrics(
        &self,
        caller: &Caller,
        id: &str,
    ) -> Result<SandboxMetrics, Error> {
        Ok(SandboxMetrics { samples: self.find(caller, id).await?.1.samples().await? })
    }

    pub fn prices(&self) -> Prices {
        self.ledger.prices()
    }

    pub async fn update_prices(
        self: &Arc<Self>,
        _: &Operator,
        update: UpdatePrices,
    ) -> Result<Prices, Error> {
        self.change_tenants(async move |control| {
            let mut prices = control.prices();
            update.apply(&mut prices);
            control.store.update_prices(prices).await?;
            control.read_meters(None);
            control.ledger.set_prices(prices);
            control.ledger.stirred.notify_one();
            Ok(prices)
        })
        .await
    }
}

fn describe((group, amounts): (String, Amounts)) -> Usage {
    let Amounts { cpu_ms, memory_mib_ms, state_gb_months, cost_usd } = amounts;
    let [cpu_ms, memory_mib_ms] = [cpu_ms, memory_mib_ms].map(|amount| amount.round() as u64);
    Usage { group, cpu_ms, memory_mib_ms, state_gb_months, cost_usd }
}
