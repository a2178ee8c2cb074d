//! `glac compose up`.

use anyhow::{Context, Result, bail};
use glac_client::Client;
use glac_compose::Project;
use glac_types::{CreateTemplate, DeployedApp, Deployment};

use super::cubes_of;
use crate::build::Recipe;
use crate::cubes;
use crate::show::{self, Format};

#[derive(Debug, clap::Args)]
pub(super) struct Up {
    /// Delete the project's cubes that the file no longer has
    #[arg(long)]
    remove_orphans: bool,
    #[command(flatten)]
    format: Format,
    // It always does what these ask of Docker.
    #[arg(short = 'd', long = "detach", hide = true)]
    _detach: bool,
    #[arg(long = "build", hide = true)]
    _build: bool,
    #[arg(long = "wait", hide = true)]
    _wait: bool,
}

impl Up {
    pub(super) async fn run(self, project: Project, client: &Client) -> Result<()> {
        find_external_drives(&project, client).await?;
        for (image, build) in &project.builds {
            show::note(format_args!("building {image}"));
            let built = build_image(image, build.clone(), client).await;
            built.with_context(|| format!("cannot build {image}"))?;
        }
        let deployment = deploy(&project, client).await?;

        let mut apps = cubes_of(&project.name, client).await?;
        let is_orphan = |name: &String| {
            deployment.apps.iter().all(|it| it.name != *name) && !project.left_out.contains(name)
        };
        for orphan in Vec::from_iter(apps.extract_if(.., |app| is_orphan(&app.name))) {
            if self.remove_orphans {
                client.delete_app(orphan.id.as_str()).await?;
                show::note(format_args!("deleted {}", orphan.name));
            } else {
                show::note(format_args!(
                    "warning: the file no longer has the cube {}; --remove-orphans deletes it",
                    orphan.name
                ));
            }
        }
        self.format.print(&deployment, |_| {
            show::headed(["NAME", "ADDRESS"], &apps, |app| [app.name.clone(), cubes::address(app)])
        })
    }
}

/// The server would make one that is missing, and the service would start with no data.
async fn find_external_drives(project: &Project, client: &Client) -> Result<()> {
    let used = project.deployment.apps.iter().filter_map(|it| it.app.settings.drive.as_ref());
    for name in used.map(|drive| &drive.name) {
        if project.volumes.iter().any(|it| it.is_external && it.drive == *name) {
            client.drive(name).await.with_context(|| {
                format!("the external volume needs a drive; `glac drives create {name}` makes one")
            })?;
        }
    }
    Ok(())
}

async fn build_image(image: &str, build: glac_compose::Build, client: &Client) -> Result<()> {
    let glac_compose::Build { context, dockerfile, args, target, no_cache, pull } = build;
    let recipe = Recipe {
        dir: context,
        file: Some(dockerfile),
        build_arg: args.into_iter().collect(),
        target,
        no_cache,
        pull,
    };
    let mut request = CreateTemplate::default();
    request.settings.name = Some(image.into());
    recipe.build(request, client).await.map(drop)
}

async fn deploy(project: &Project, client: &Client) -> Result<Deployment> {
    let Deployment { id, apps, .. } = client.create_deployment(&project.deployment).await?;
    for DeployedApp { name, version, changed, .. } in &apps {
        show::note(match changed {
            true => format!("deploying version {version} of {name}"),
            false => format!("{name} has not changed"),
        });
    }
    let changed = apps.iter().filter(|app| app.changed);
    let watched = Vec::from_iter(changed.map(|app| (app.id.as_str(), app.version)));
    let deployment = tokio::select! {
        deployment = client.deployment(id.as_str(), true) => deployment?,
        never = cubes::show_progress(client, &watched) => match never {},
    };
    if let Some(failure) = &deployment.failure {
        let code = show::word(deployment.failure_code);
        bail!("the deployment failed ({code}), and every cube is as it was: {failure}");
    }
    Ok(deployment)
}
