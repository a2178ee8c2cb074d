//! `glac templates build`.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use glac_client::{Client, Upload};
use glac_types::{
    CreateTemplate, ErrorCode, ImageSettings, ImageSource, PullImage, SCRATCH, Template,
    TemplateStatus,
};

use crate::dockerfile::{Archive, Context, Dockerfile};
use crate::flags::{CommonFlags, CreateFlags};
use crate::progress::{self, Stages};
use crate::show::{self, Format};
use crate::templates::hide_unusable;
use crate::{build_log, env_file, values};

#[derive(Debug, clap::Args)]
#[command(mut_args(hide_unusable), mut_arg("name", |it| it.required(true)), mut_arg("image", |it| it.hide(true)))]
pub struct Build {
    #[command(flatten)]
    recipe: Recipe,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    flags: CreateFlags,
}

/// What to build.
#[derive(Debug, clap::Args)]
pub(crate) struct Recipe {
    /// The folder that COPY and ADD read from
    pub dir: PathBuf,
    /// [default: DIR/Dockerfile]
    #[arg(short, long, value_name = "DOCKERFILE")]
    pub file: Option<PathBuf>,
    /// Give an ARG a value; NAME alone passes on its value from here
    #[arg(long, value_name = "NAME=VALUE", value_parser = values::variable)]
    pub build_arg: Vec<(String, String)>,
    /// Build this stage [default: the last]
    #[arg(long, value_name = "STAGE")]
    pub target: Option<String>,
    /// Run every step anew
    #[arg(long)]
    pub no_cache: bool,
    /// Pull the images that it starts from, even if the project has them
    #[arg(long)]
    pub pull: bool,
}

impl Build {
    pub(crate) async fn run(self, client: &Client) -> Result<()> {
        let mut draft = self.common.draft()?;
        self.flags.write(&mut draft);
        ensure!(
            !draft.has("image") && !draft.has("steps"),
            "the Dockerfile gives the image and steps"
        );
        let template = self.recipe.build(draft.finish()?, client).await?;
        self.format.print(&template, |template| template.id.to_string())
    }
}

impl Recipe {
    /// Gives `request` its image and steps, and waits until the template is ready.
    pub(crate) async fn build(
        self,
        mut request: CreateTemplate,
        client: &Client,
    ) -> Result<Template> {
        let path = self.file.unwrap_or_else(|| self.dir.join("Dockerfile"));
        let mut context = Context::open(&self.dir, &path)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let (text, args) = (env_file::read_text(&path)?, self.build_arg.into_iter().collect());
        let dockerfile = Dockerfile::parse(&name, &text, args, self.target.as_deref())?;
        let mut bases = HashMap::new();
        let secret = request.settings.image_pull_secret.take();
        let registries =
            BTreeSet::from_iter(dockerfile.images().into_iter().filter_map(registry_of));
        ensure!(
            secret.is_none() || registries.len() < 2,
            "--image-pull-secret is for one registry, and the images are from {registries:?}; fetch \
             the private ones with `glac images pull` first"
        );
        for image in dockerfile.images() {
            bases.insert(image, settings_of(client, image, secret.clone(), self.pull).await?);
        }
        let (image, build) = dockerfile.translate(&bases, &mut context)?;
        for archive in context.archives {
            upload(client, archive).await?;
        }
        (request.settings.image, request.build) = (Some(image), build);
        (request.build.replace, request.build.no_cache) = (true, self.no_cache);

        let mut template = client.create_template(&request).await?;
        match template.status {
            TemplateStatus::Ready => eprintln!("Nothing has changed."),
            _ => template = build_log::follow(client, &template.id, io::stderr()).await?,
        }
        if let Some(failure) = &template.failure {
            client.delete_template(template.id.as_str()).await?;
            bail!("the build failed ({}): {failure}", show::word(template.failure_code));
        }
        Ok(template)
    }
}

fn registry_of(image: &str) -> Option<&str> {
    match image.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => Some(host),
        Some(("glac", _)) => None,
        _ => Some("docker.io").filter(|_| image != SCRATCH),
    }
}

async fn settings_of(
    client: &Client,
    name: &str,
    image_pull_secret: Option<String>,
    pull: bool,
) -> Result<ImageSettings> {
    if name == SCRATCH {
        return Ok(ImageSettings::default());
    }
    match client.image(name).await {
        Ok(image) if !pull || image.source != ImageSource::Pulled => return Ok(image.config),
        Err(error) if error.code() != Some(ErrorCode::NotFound) => return Err(error.into()),
        _ => {}
    }
    let (request, mut stages) =
        (PullImage { image: name.into(), image_pull_secret }, Stages::new(name));
    let pulled = client.pull_image(&request, move |now| stages.show(now)).await;
    Ok(pulled.with_context(|| format!("cannot get the image {name}"))?.config)
}

async fn upload(client: &Client, Archive { digest, file }: Archive) -> Result<()> {
    if client.uploaded(&digest).await.is_err() {
        let bar = progress::transfer("Sending files", Some(file.metadata()?.len()));
        let archive = Upload::file(file).on_progress(move |sent| bar.set_position(sent));
        client.create_upload(archive).await?;
    }
    Ok(())
}
