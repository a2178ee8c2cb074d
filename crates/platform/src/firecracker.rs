//! Firecracker's official release.
//!
//! ```text
//! URL/VERSION/firecracker-VERSION-x86_64.tgz              holds release-VERSION-x86_64/firecracker-VERSION-x86_64
//! URL/VERSION/firecracker-VERSION-x86_64.tgz.sha256.txt   a line of `sha256sum`
//! ```

use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;

use crate::store::{Key, Site};
use crate::{OnStep, digest};

const VERSION: &str = "v1.17.0";
const RELEASES: &str = "https://github.com/firecracker-microvm/firecracker/releases/download";
pub(crate) const PROGRAM: &str = "firecracker";

/// The archive is about 8 MiB.
const LARGEST: u64 = 256 << 20;

/// Where Firecracker is downloaded from.
#[derive(Debug, Clone)]
pub struct FirecrackerSource {
    pub url: String,
    /// The archive's SHA-256, in hex. Absent: the one that is published beside it.
    pub sha256: Option<String>,
}

impl FirecrackerSource {
    pub fn from_env() -> Self {
        let url = std::env::var("GLAC_FIRECRACKER_URL").unwrap_or_else(|_| RELEASES.into());
        Self { url, sha256: std::env::var("GLAC_FIRECRACKER_SHA256").ok() }
    }
}

pub(crate) fn key() -> Key {
    Key::new("firecracker", VERSION)
}

pub(crate) fn build(source: &FirecrackerSource, site: &Site, on_step: OnStep) -> Result<()> {
    let name = format!("firecracker-{VERSION}-x86_64");
    let url = format!("{}/{VERSION}/{name}.tgz", source.url.trim_end_matches('/'));
    on_step(&format!("Downloading {VERSION}"));
    let archive = download(&url)?;
    let listed = match &source.sha256 {
        Some(pinned) => pinned.clone(),
        None => String::from_utf8_lossy(&download(&format!("{url}.sha256.txt"))?).into(),
    };
    let (expected, actual) = (listed.split_whitespace().next(), digest::of_bytes(&archive));
    ensure!(
        expected.is_some_and(|expected| expected.eq_ignore_ascii_case(&actual)),
        "{url} has the checksum {actual}, and should have {:.64}",
        expected.unwrap_or("one listed beside it")
    );

    let inside = Path::new(&format!("release-{VERSION}-x86_64")).join(name);
    for entry in tar::Archive::new(GzDecoder::new(&archive[..])).entries()? {
        let entry = entry.with_context(|| format!("reading {url}"))?;
        if entry.header().entry_type().is_file() && entry.path()?.ends_with(&inside) {
            let program = site.out.join(PROGRAM);
            io::copy(&mut entry.take(LARGEST), &mut fs_err::File::create(&program)?)?;
            return Ok(crate::store::set_mode(&program, 0o755)?);
        }
    }
    bail!("{url} holds no {}", inside.display())
}

fn download(url: &str) -> Result<Vec<u8>> {
    let client = reqwest::blocking::Client::builder().connect_timeout(Duration::from_secs(15));
    let response = client.build()?.get(url).send()?.error_for_status()?;
    let mut bytes = Vec::new();
    response.take(LARGEST).read_to_end(&mut bytes).with_context(|| format!("reading {url}"))?;
    Ok(bytes)
}
