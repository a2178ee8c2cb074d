//! `glac compose logs`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Arg, ArgAction, value_parser};
use futures_util::{TryStreamExt, future, stream};
use glac_client::Client;
use glac_compose::{Selection, plain_name};
use glac_types::{App, AppLog};

use super::cubes_of;
use crate::show;

#[derive(Debug, clap::Args)]
// In place of the other commands' `--file`, whose `-f` is taken here.
#[command(arg = Arg::new("file").long("file").value_name("FILE").action(ArgAction::Append)
    .value_parser(value_parser!(PathBuf)).help("A Compose file"))]
pub(super) struct Logs {
    /// Only these services
    #[arg(value_name = "SERVICE")]
    services: Vec<String>,
    /// Go on with new lines; but -f before a .yaml or .yml file names that file
    #[arg(short, long, action = ArgAction::Count)]
    follow: u8,
    /// Begin this many lines before the end of each service's log
    #[arg(short = 'n', long, value_name = "LINES")]
    tail: Option<u32>,
    /// Begin each line with its time
    #[arg(short, long)]
    timestamps: bool,
}

impl Logs {
    pub(super) async fn run(mut self, mut selection: Selection, client: &Client) -> Result<()> {
        let is_a_file = |word: &mut String| word.ends_with(".yaml") || word.ends_with(".yml");
        for file in self.services.extract_if(.., is_a_file) {
            selection.files.push(file.into());
            self.follow = self.follow.saturating_sub(1);
        }
        let apps = self.chosen(&glac_compose::project_name(&selection)?, client).await?;
        let width = apps.iter().map(|app| app.name.len()).max().unwrap_or_default();
        let print = |name: &str, AppLog { at, text, .. }: AppLog| {
            let time = if self.timestamps { format!("{at:.3} ") } else { String::new() };
            let text = show::printable_lines(&text);
            text.split('\n')
                .try_for_each(|line| show::line(format_args!("{name:width$} | {time}{line}")))
        };

        let (mut past, mut followers) = (Vec::new(), Vec::new());
        for App { id, name, .. } in &apps {
            let lines = client.app_logs(id.as_str(), self.tail).await?;
            // Once lines have been printed, the follower must miss none after them, whatever the tail.
            let follower =
                client.follow_app_logs(id.as_str(), self.tail.filter(|_| lines.is_empty()));
            let last = lines.last().map(place);
            followers.push(Box::pin(
                stream::try_unfold(follower, async |mut follower| {
                    anyhow::Ok(follower.next().await?.map(|line| (line, follower)))
                })
                .try_filter(move |line| future::ready(Some(place(line)) > last))
                .map_ok(move |line| (name, line)),
            ));
            past.extend(lines.into_iter().map(|line| (name, line)));
        }
        past.sort_by_key(|(_, line)| line.at);
        past.into_iter().try_for_each(|(name, line)| print(name, line))?;
        if self.follow > 0 {
            let lines = stream::select_all(followers);
            lines.try_for_each(|(name, line)| future::ready(print(name, line))).await?;
        }
        Ok(())
    }

    async fn chosen(&self, project: &str, client: &Client) -> Result<Vec<App>> {
        let mut apps = cubes_of(project, client).await?;
        ensure!(
            !apps.is_empty(),
            "the project {project} has no cubes; `glac compose up` makes them"
        );
        let wanted = Vec::from_iter(self.services.iter().map(|name| plain_name(name)));
        for name in &wanted {
            ensure!(apps.iter().any(|app| app.name == *name), "{project} has no service {name:?}");
        }
        apps.retain(|app| wanted.is_empty() || wanted.contains(&app.name));
        Ok(apps)
    }
}

/// Where a line is in its log. Ids are numbers, so a longer one is greater.
fn place(line: &AppLog) -> (usize, String) {
    (line.id.len(), line.id.clone())
}
