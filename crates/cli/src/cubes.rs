//! `glac cubes`.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, bail};
use glac_client::Client;
use glac_types::{
    App, AppLog, AppMetrics, AppSettings, AppVersion, DeployStatus, ErrorCode, Rollback,
};

use crate::flags::CubeFlags;
use crate::progress::Stages;
use crate::show::{self, Format, Listing};

const POLL_EVERY: Duration = Duration::from_millis(250);

#[derive(Debug, clap::Subcommand)]
pub enum Cubes {
    /// Create a cube, or make a version with these settings changed; wait, and print its URL
    ///
    /// If it fails, the old version goes on serving. Ctrl-C leaves the deploy running.
    Deploy(Box<Deploy>),
    /// List cubes
    #[command(alias = "ls")]
    List(Listing),
    /// Show a cube
    Get(One),
    /// List a cube's versions
    Versions(One),
    /// Return to an earlier version, and print the cube's URL
    Rollback {
        #[command(flatten)]
        cube: One,
        /// Its number [default: the last good one before the one that is serving]
        #[arg(value_name = "VERSION")]
        number: Option<u32>,
        /// The same
        #[arg(long, conflicts_with = "number")]
        version: Option<u32>,
    },
    /// Print what a cube's instances wrote, its requests and its deploys
    Logs {
        #[command(flatten)]
        cube: One,
        /// Go on with new lines; with --json, one on each line
        #[arg(short, long)]
        follow: bool,
        /// Begin this many lines before the end
        #[arg(short = 'n', long, value_name = "LINES")]
        tail: Option<u32>,
    },
    /// Show counts of a cube's requests and instances, and its latencies
    Metrics(One),
    /// Delete cubes, with their instances; their drives stay
    #[command(alias = "rm")]
    Delete {
        /// Their ids or names
        #[arg(required = true, value_name = "CUBE")]
        cubes: Vec<String>,
    },
}

#[derive(Debug, clap::Args)]
pub struct One {
    /// The cube's id or name
    cube: String,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, clap::Args)]
pub struct Deploy {
    /// The cube's name: a-z, 0-9 and -
    name: String,
    /// Print its URL at once
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    flags: CubeFlags,
}

impl Cubes {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        match self {
            Self::Deploy(command) => command.run(client).await?,
            Self::List(listing) => list(listing, &client.apps().await?)?,
            Self::Get(One { cube, format }) => {
                format.print(&client.app(&cube).await?, show::details)?
            }
            Self::Versions(One { cube, format }) => {
                let header = ["VERSION", "STATUS", "CREATED", "IMAGE", "FAILURE"];
                format.list("versions", &client.versions(&cube).await?, header, version_row)?;
            }
            Self::Rollback { cube: One { cube, format }, number, version } => {
                let request = Rollback { version: number.or(version) };
                let app = client.roll_back(&cube, &request).await?;
                show::note(format_args!("{} is at version {}", app.name, show::word(app.version)));
                format.print(&app, address)?;
            }
            Self::Logs { cube: One { cube, format }, follow: false, tail } => {
                let logs = client.app_logs(&cube, tail).await?;
                match format.json {
                    true => show::json(&serde_json::json!({"logs": logs, "next_cursor": null}))?,
                    false => logs.iter().try_for_each(|line| show::line(log_line(line)))?,
                }
            }
            Self::Logs { cube: One { cube, format }, follow: true, tail } => {
                let mut logs = client.follow_app_logs(&cube, tail);
                while let Some(line) = logs.next().await? {
                    show::line(if format.json {
                        serde_json::to_string(&line)?
                    } else {
                        log_line(&line)
                    })?;
                }
            }
            Self::Metrics(One { cube, format }) => {
                format.print(&client.app_metrics(&cube).await?, metrics)?
            }
            Self::Delete { cubes } => {
                return Ok(show::delete_each(&cubes, async |it| client.delete_app(it).await).await);
            }
        }
        Ok(0)
    }
}

impl Deploy {
    async fn run(self, client: &Client) -> Result<()> {
        let (App { id, name, .. }, number) = match client.app(&self.name).await {
            Ok(app) => {
                let changes = self.flags.changes(&app.settings)?.finish()?;
                let version = client.create_version(app.id.as_str(), &changes).await?;
                (app, version.number)
            }
            Err(error) if error.code() == Some(ErrorCode::NotFound) => {
                let mut draft = self.flags.changes(&AppSettings::default())?;
                draft.set("name", Some(self.name));
                (client.create_app(&draft.finish()?).await?, 1)
            }
            Err(error) => return Err(error.into()),
        };
        show::note(format_args!("deploying version {number} of {name}"));
        if !self.no_wait {
            let watched = [(id.as_str(), number)];
            let version = tokio::select! {
                version = client.version(id.as_str(), number, true) => version?,
                never = show_progress(client, &watched) => match never {},
            };
            if let Some(failure) = version.failure {
                let code = show::word(version.failure_code);
                bail!("version {number} of {name} failed ({code}): {failure}");
            }
        }
        self.format.print(&client.app(id.as_str()).await?, address)
    }
}

/// Draws how far the first of these versions that is at work has come, until it is dropped.
pub(crate) async fn show_progress(client: &Client, versions: &[(&str, u32)]) -> Infallible {
    loop {
        for (cube, number) in versions {
            let mut bar = None;
            // A failure is told by whoever waits for the outcome.
            while let Ok(AppVersion { progress: Some(progress), settings, .. }) =
                client.version(cube, *number, false).await
            {
                bar.get_or_insert_with(|| Stages::new(&settings.image)).show(progress);
                tokio::time::sleep(POLL_EVERY).await;
            }
        }
        tokio::time::sleep(POLL_EVERY).await;
    }
}

pub(crate) fn list(listing: Listing, apps: &[App]) -> Result<()> {
    let header = ["NAME", "STATUS", "VERSION", "AWAKE", "ASLEEP", "IMAGE", "ADDRESS"];
    listing.print("apps", apps, |app| app.id.as_str(), header, row)
}

fn row(app: &App) -> [String; 7] {
    [
        app.name.clone(),
        show::word(app.status),
        show::word(app.version),
        (app.instances.starting + app.instances.running).to_string(),
        app.instances.sleeping.to_string(),
        app.settings.image.clone(),
        address(app),
    ]
}

/// Its URL or, if it is private, where it is on the project network.
pub(crate) fn address(app: &App) -> String {
    let port = app.settings.port.map(|port| format!(":{port}")).unwrap_or_default();
    app.url.clone().unwrap_or_else(|| format!("{}.internal{port}", app.name))
}

fn version_row(version: &AppVersion) -> [String; 5] {
    let is_serving = version.serving && version.status == DeployStatus::Ready;
    let failure = version.failure.as_deref().and_then(|text| text.lines().next());
    [
        version.number.to_string(),
        if is_serving { "serving".into() } else { show::word(version.status) },
        show::ago(version.created_at),
        version.settings.image.clone(),
        show::clip(failure.unwrap_or_default(), 100),
    ]
}

fn log_line(AppLog { at, source, instance, text, .. }: &AppLog) -> String {
    let (instance, source) = (show::word(instance), show::word(source));
    format!("{at:.3}  {instance:24}  {source:8}  {}", show::printable_lines(text))
}

fn metrics(metrics: &AppMetrics) -> String {
    let mut totals = serde_json::json!(metrics);
    totals["minutes"].take();
    let minutes = show::headed(["MINUTE", "REQUESTS", "ERRORS"], &metrics.minutes, |it| {
        [format!("{:.0}", it.at), it.requests.to_string(), it.errors.to_string()]
    });
    format!("{}\n\n{minutes}", show::details(&totals))
}
