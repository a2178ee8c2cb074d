//! `glac usage`, `glac prices` and `glac sandboxes metrics`.

use anyhow::Result;
use glac_client::Client;
use glac_types::{GroupBy, Moment, UsageQuery};

use crate::flags::Draft;
use crate::show::{self, Format};
use crate::values::Dollars;

#[derive(Debug, clap::Args)]
pub struct Usage {
    /// Another project than the key's own; this needs the operator's key
    project: Option<String>,
    /// A day in UTC such as 2030-01-31, or a time [default: the beginning of this month]
    #[arg(long, value_name = "TIME")]
    from: Option<Moment>,
    /// The same, and not included [default: now]
    #[arg(long, value_name = "TIME")]
    to: Option<Moment>,
    /// sandbox, product, day or label:KEY [default: product]
    #[arg(long, value_name = "GROUP")]
    group_by: Option<GroupBy>,
    #[command(flatten)]
    format: Format,
}

impl Usage {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        let query = UsageQuery { from: self.from, to: self.to, group_by: self.group_by };
        let report = client.usage(self.project.as_deref(), &query).await?;
        let header = ["GROUP", "CPU SECONDS", "MEMORY GIB-HOURS", "STATE GB-MONTHS", "COST"];
        self.format.print(&report, |report| {
            show::headed(header, &report.usage, |it| {
                [
                    show::clip(&it.group, 60),
                    format!("{:.1}", it.cpu_ms as f64 / 1e3),
                    format!("{:.4}", it.memory_mib_ms as f64 / 1024.0 / 3.6e6),
                    format!("{:.6}", it.state_gb_months),
                    show::dollars(it.cost_usd),
                ]
            })
        })?;
        Ok(0)
    }
}

#[derive(Debug, clap::Args)]
pub struct Prices {
    /// Set the price of an hour of CPU time
    #[arg(long, value_name = "DOLLARS")]
    cpu_hour_usd: Option<Dollars>,
    /// Set the price of a GiB of memory for an hour
    #[arg(long, value_name = "DOLLARS")]
    memory_gib_hour_usd: Option<Dollars>,
    /// Set the price of a GB of stored state for a month
    #[arg(long, value_name = "DOLLARS")]
    state_gb_month_usd: Option<Dollars>,
    #[command(flatten)]
    format: Format,
}

impl Prices {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        let mut draft = Draft::default();
        draft.set("cpu_hour_usd", self.cpu_hour_usd);
        draft.set("memory_gib_hour_usd", self.memory_gib_hour_usd);
        draft.set("state_gb_month_usd", self.state_gb_month_usd);
        let prices = match draft.is_empty() {
            true => client.prices().await?,
            false => client.update_prices(&draft.finish()?).await?,
        };
        self.format.print(&prices, show::details).map(|()| 0)
    }
}

pub(crate) async fn samples(client: &Client, sandbox: &str, format: Format) -> Result<()> {
    format.print(&client.sandbox_metrics(sandbox).await?, |metrics| {
        show::headed(["TIME", "CPU", "MEMORY", "DISK"], &metrics.samples, |it| {
            let (memory, disk) = (show::size(it.memory_bytes), show::size(it.disk_bytes));
            [format!("{:.0}", it.at), format!("{:.1}%", it.cpu_percent), memory, disk]
        })
    })
}
