//! `glac events`.

use anyhow::Result;
use glac_client::Client;
use glac_types::Event;
use serde_json::Value;

use crate::show::{self, Format};

#[derive(Debug, clap::Args)]
pub struct Events {
    /// Only those after the event with this id
    #[arg(long, value_name = "ID")]
    after: Option<String>,
    /// Only those of this sandbox
    #[arg(long)]
    sandbox: Option<String>,
    /// Go on with new events as they happen; with --json, one on each line
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    format: Format,
}

impl Events {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        if !self.follow {
            let events = client.events(self.after, self.sandbox).await?;
            let header = ["ID", "TIME", "SANDBOX", "TYPE", "DETAILS"];
            return self.format.list("events", &events, header, row).map(|()| 0);
        }
        let mut events = client.follow_events(self.after, self.sandbox);
        loop {
            let event = events.next().await?;
            show::line(match self.format.json {
                true => serde_json::to_string(&event)?,
                false => show::printable(row(&event).join("  ").trim_end()),
            })?;
        }
    }
}

fn row(Event { id, kind, at, sandbox, data }: &Event) -> [String; 5] {
    let Ok(Value::Object(data)) = serde_json::to_value(data) else {
        unreachable!("it is a struct")
    };
    let mut data = Vec::from_iter(data);
    // A move reads best from its two hosts on.
    data.sort_by_key(|(name, _)| !["from", "to"].contains(&name.as_str()));
    let details = data.iter().map(|(name, value)| format!("{name}={}", show::word(value)));
    let details = Vec::from_iter(details).join(" ");
    [id.clone(), format!("{at:.3}"), sandbox.to_string(), kind.clone(), details]
}
