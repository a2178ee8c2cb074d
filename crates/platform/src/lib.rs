//! Prepares the guest kernel, the initramfs, the platform images and Firecracker.
//!
//! All but the last come from package archives. They are kept in a [`Cache`] that all the servers
//! of a machine share. Preparing installs nothing on the host and leaves its apt state alone.
//! Every call blocks.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `GLAC_DEBIAN_MIRROR` | The archive to use in place of Debian's own |
//! | `GLAC_DEBIAN_SECURITY_MIRROR` | The security archive; by default, the above plus `-security` |
//! | `GLAC_UBUNTU_MIRROR`, `GLAC_UBUNTU_SECURITY_MIRROR` | The same for Ubuntu, whose two are one by default |
//! | `GLAC_FIRECRACKER_URL`, `GLAC_FIRECRACKER_SHA256` | See [`FirecrackerSource`] |
//! | `http_proxy`, `https_proxy`, `no_proxy` | Passed to apt, as are the host's apt proxy settings |

mod archive;
mod bzimage;
mod cpio;
mod digest;
mod firecracker;
mod image;
mod kernel;
mod modules;
mod recipe;
mod store;
mod tool;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use firecracker::FirecrackerSource;
pub use image::PlatformImage;
pub use kernel::Kernel;
pub use recipe::{BASE_IMAGE, DEFAULT_IMAGES, IMAGE_NAMES, SYSTEM_IMAGES, is_platform_name};
pub use tool::{MissingTool, missing_tools};

use recipe::Recipe;
use store::Store;

/// The guest agent: a static program that runs as PID 1.
pub static AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent"));

/// Hears of each step as it starts, in words for a person.
pub type OnStep<'a> = &'a (dyn Fn(&str) + Sync);

/// The folder that holds the prepared kernel, the platform images and Firecracker.
///
/// Any number of threads and processes may use one folder at once. What it hands out is complete,
/// read-only, and never changes under the same path.
#[derive(Clone, Debug)]
pub struct Cache {
    store: Store,
}

impl Cache {
    /// Names the folder. It is made when something is first prepared.
    pub fn new(dir: &Path) -> Self {
        Self { store: Store::new(dir) }
    }

    /// The guest kernel, if it has been prepared.
    pub fn kernel(&self) -> Result<Option<Kernel>> {
        Ok(self.store.get(&kernel::key())?.map(Kernel::from_entry))
    }

    /// A platform image, if it has been built from its present recipe.
    ///
    /// A name that is not in [`IMAGE_NAMES`] is an error.
    pub fn image(&self, name: &str) -> Result<Option<PlatformImage>> {
        let key = Recipe::named(name)?.key();
        Ok(self.store.get(&key)?.map(|entry| PlatformImage::from_entry(name, entry)))
    }

    /// Firecracker's program, if it has been downloaded.
    pub fn firecracker(&self) -> Result<Option<PathBuf>> {
        let entry = self.store.get::<()>(&firecracker::key())?;
        Ok(entry.map(|entry| entry.dir.join(firecracker::PROGRAM)))
    }

    /// Downloads Firecracker, unless that has been done.
    pub fn prepare_firecracker(
        &self,
        source: &FirecrackerSource,
        on_step: OnStep,
    ) -> Result<PathBuf> {
        let build = |site: &_| firecracker::build(source, site, on_step);
        let entry = self.store.get_or_build(&firecracker::key(), on_step, build);
        Ok(entry.context("cannot download Firecracker")?.dir.join(firecracker::PROGRAM))
    }

    /// Downloads and unpacks the guest kernel, unless that has been done.
    pub fn prepare_kernel(&self, on_step: OnStep) -> Result<Kernel> {
        self.store
            .get_or_build(&kernel::key(), on_step, |site| kernel::build(site, on_step))
            .map(Kernel::from_entry)
            .context("cannot prepare the guest kernel")
    }

    /// Builds a platform image, unless that has been done.
    pub fn prepare_image(&self, name: &str, on_step: OnStep) -> Result<PlatformImage> {
        let recipe = Recipe::named(name)?;
        self.store
            .get_or_build(&recipe.key(), on_step, |site| recipe.build(site, on_step))
            .map(|entry| PlatformImage::from_entry(name, entry))
            .with_context(|| format!("cannot build the image {name}"))
    }
}
