//! `glac images`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use glac_client::{Client, Upload};
use glac_types::{Image, PullImage};

use crate::progress::{self, Stages};
use crate::show::{self, Format};
use crate::stdio;

#[derive(Debug, clap::Subcommand)]
pub enum Images {
    /// List the images that the server holds
    #[command(alias = "ls")]
    List(Format),
    /// Fetch an image from its registry, ahead of its first sandbox
    Pull(Pull),
    /// Add an image from an OCI archive or the output of `docker save`
    Import(Import),
    /// Delete images
    #[command(alias = "rm")]
    Delete {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
}

#[derive(Debug, clap::Args)]
pub struct Pull {
    /// An OCI reference, such as python:3.13
    image: String,
    /// A secret that holds USERNAME:PASSWORD for the registry
    #[arg(long, value_name = "SECRET")]
    image_pull_secret: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, clap::Args)]
pub struct Import {
    /// The archive, or - for standard input
    file: PathBuf,
    /// What sandboxes will give as --image
    #[arg(long)]
    name: String,
    #[command(flatten)]
    format: Format,
}

impl Images {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        match self {
            Self::List(format) => {
                let header = ["NAME", "DIGEST", "SOURCE", "SIZE", "CREATED"];
                format.list("images", &client.images().await?, header, row)?;
            }
            Self::Pull(Pull { image, image_pull_secret, format }) => {
                let mut stages = Stages::new(&image);
                let request = PullImage { image, image_pull_secret };
                let image = client.pull_image(&request, move |now| stages.show(now)).await?;
                format.print(&image, summary)?;
            }
            Self::Import(Import { file, name, format }) => {
                format.print(&import(client, &file, &name).await?, summary)?;
            }
            Self::Delete { names } => {
                let delete = async |name: &str| client.delete_image(name).await;
                return Ok(show::delete_each(&names, delete).await);
            }
        }
        Ok(0)
    }
}

async fn import(client: &Client, path: &Path, name: &str) -> Result<Image> {
    let (archive, size) = if path.as_os_str() == "-" {
        ensure!(!io::stdin().is_terminal(), "pipe an archive in, or give its path");
        (Upload::stream(stdio::chunks(io::stdin())), None)
    } else {
        let file = fs_err::File::open(path)?;
        let metadata = file.metadata()?;
        ensure!(!metadata.is_dir(), "{} is a folder; pack it with tar first", path.display());
        match metadata.is_file() {
            true => (Upload::file(file.into()), Some(metadata.len())),
            false => (Upload::stream(stdio::chunks(file)), None),
        }
    };
    let bar = progress::transfer(&format!("Importing {name}"), size);
    let sending = bar.clone();
    let archive = archive.on_progress(move |sent| sending.set_position(sent));
    let image = client.import_image(name, archive).await;
    bar.finish_and_clear();
    image.with_context(|| format!("cannot import {}", path.display()))
}

fn summary(image: &Image) -> String {
    show::printable(&format!("{} {}", image.name, image.digest))
}

fn row(image: &Image) -> [String; 5] {
    [
        image.name.clone(),
        image.digest.chars().take("sha256:".len() + 12).collect(),
        show::word(image.source),
        show::size(image.size_bytes),
        show::ago(image.created_at),
    ]
}
