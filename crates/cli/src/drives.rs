//! `glac drives` and `glac volumes`.

use anyhow::Result;
use glac_client::Client;
use glac_types::{CreateDrive, Drive, Durability, ForkDrive, Region, UpdateDrive, Volume};

use crate::show::{self, Format, Listing};
use crate::values::{self, parse_size};

#[derive(Debug, clap::Subcommand)]
pub enum Drives {
    /// Create an empty drive, and print its id
    Create {
        #[command(flatten)]
        new: New,
        /// From 16M to 1T; only what is written takes space [default: 10G]
        #[arg(long, alias = "size-bytes", value_parser = parse_size)]
        size: Option<u64>,
        /// Where to keep it [default: the control plane's region]
        #[arg(long, value_name = "na|eu|ap")]
        region: Option<Region>,
    },
    /// List drives
    #[command(alias = "ls")]
    List(Listing),
    /// Show a drive
    Get(One),
    /// Enlarge a drive, mounted or not
    Update {
        #[command(flatten)]
        drive: One,
        /// Its new size, up to 1T
        #[arg(long, alias = "size-bytes", value_parser = parse_size)]
        size: u64,
    },
    /// Make a drive that holds what another does now, and print its id
    Fork {
        /// The id or name of the drive to copy
        drive: String,
        #[command(flatten)]
        new: New,
    },
    /// Delete drives, with all their data
    #[command(alias = "rm")]
    Delete {
        /// Their ids or names
        #[arg(required = true, value_name = "DRIVE")]
        drives: Vec<String>,
    },
}

#[derive(Debug, clap::Subcommand)]
pub enum Volumes {
    /// List volumes
    #[command(alias = "ls")]
    List(Listing),
    /// Show a volume
    Get(One),
    /// Delete volumes, with all their data
    #[command(alias = "rm")]
    Delete {
        /// Their ids or names
        #[arg(required = true, value_name = "VOLUME")]
        volumes: Vec<String>,
    },
}

#[derive(Debug, clap::Args)]
pub struct New {
    /// A name that works wherever the id does: a-z, 0-9 and -
    #[arg(value_name = "NAME")]
    named: Option<String>,
    /// The same
    #[arg(long, conflicts_with = "named")]
    name: Option<String>,
    /// With sync, an fsync returns only once the object store has the data [default: async, or the original's]
    #[arg(long, value_name = "async|sync", value_parser = values::word::<Durability>)]
    durability: Option<Durability>,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, clap::Args)]
pub struct One {
    /// Its id or name
    name: String,
    #[command(flatten)]
    format: Format,
}

impl Drives {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        let id = |drive: &Drive| drive.id.to_string();
        match self {
            Self::Create { new: New { named, name, durability, format }, size, region } => {
                let (name, durability) = (named.or(name), durability.unwrap_or_default());
                let request = CreateDrive { name, size_bytes: size, durability, region };
                format.print(&client.create_drive(&request).await?, id)?;
            }
            Self::Fork { drive, new: New { named, name, durability, format } } => {
                let request = ForkDrive { name: named.or(name), durability };
                format.print(&client.fork_drive(&drive, &request).await?, id)?;
            }
            Self::List(listing) => {
                let header = ["ID", "NAME", "SIZE", "STORED", "DURABILITY", "BEHIND", "SANDBOX"];
                let all = client.drives().await?;
                listing.print("drives", &all, |it| it.id.as_str(), header, drive_row)?;
            }
            Self::Get(One { name, format }) => {
                format.print(&client.drive(&name).await?, show::details)?
            }
            Self::Update { drive: One { name, format }, size } => {
                let update = UpdateDrive { size_bytes: Some(size) };
                format.print(&client.update_drive(&name, &update).await?, id)?;
            }
            Self::Delete { drives } => {
                let delete = async |name: &str| client.delete_drive(name).await;
                return Ok(show::delete_each(&drives, delete).await);
            }
        }
        Ok(0)
    }
}

impl Volumes {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        match self {
            Self::List(listing) => {
                let header = ["ID", "NAME", "SIZE", "STORED", "SANDBOX", "CREATED"];
                let all = client.volumes().await?;
                listing.print("volumes", &all, |it| it.id.as_str(), header, volume_row)?;
            }
            Self::Get(One { name, format }) => {
                format.print(&client.volume(&name).await?, show::details)?
            }
            Self::Delete { volumes } => {
                let delete = async |name: &str| client.delete_volume(name).await;
                return Ok(show::delete_each(&volumes, delete).await);
            }
        }
        Ok(0)
    }
}

fn drive_row(drive: &Drive) -> [String; 7] {
    let trouble = if drive.error.is_some() { " (failing)" } else { "" };
    [
        drive.id.to_string(),
        show::word(&drive.name),
        show::size(drive.size_bytes),
        show::size(drive.stored_bytes),
        show::word(drive.durability),
        format!("{:.0} s{trouble}", drive.behind_seconds.ceil()),
        show::word(&drive.sandbox),
    ]
}

fn volume_row(volume: &Volume) -> [String; 6] {
    [
        volume.id.to_string(),
        volume.name.clone(),
        show::size(volume.size_bytes),
        show::size(volume.stored_bytes),
        show::word(&volume.sandbox),
        show::ago(volume.created_at),
    ]
}
