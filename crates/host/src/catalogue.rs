//! The platform images that there are.

use glac_platform::{Cache, DEFAULT_IMAGES, IMAGE_NAMES, PlatformImage, SYSTEM_IMAGES};
use glac_types::{Error, ErrorCode, Image, Init};

use crate::error::internal;
use crate::images::{ImageSource, describe_config};

#[derive(Debug)]
pub enum Catalogue {
    /// This machine's, as they are at each call.
    Cached(Cache),
    /// Those that other hosts have.
    Reported(Vec<PlatformImage>),
}

impl Catalogue {
    pub fn all(&self) -> anyhow::Result<Vec<PlatformImage>> {
        IMAGE_NAMES.iter().filter_map(|name| self.find(name).transpose()).collect()
    }

    pub fn describe(&self) -> Result<Vec<Image>, Error> {
        let describe = |image: PlatformImage| Image {
            config: describe_config(&image.config),
            name: image.name,
            digest: image.digest,
            source: glac_types::ImageSource::Platform,
            size_bytes: image.size_bytes,
            created_at: image.built_at,
        };
        Ok(self.all().map_err(internal)?.into_iter().map(describe).collect())
    }

    /// The image of a sandbox that names none. If none has been built, the one that should be.
    pub fn default_name(&self, init: Option<Init>) -> &'static str {
        let names = init.map_or(DEFAULT_IMAGES, |Init::Systemd| SYSTEM_IMAGES);
        names.into_iter().find(|it| matches!(self.find(it), Ok(Some(_)))).unwrap_or(names[0])
    }

    /// One as a source, or how to build it.
    pub fn source(&self, name: &str) -> Result<ImageSource, Error> {
        let invalid = |message| Error::new(ErrorCode::InvalidImage, message).with_field("image");
        if !IMAGE_NAMES.contains(&name) {
            let names = IMAGE_NAMES.join(", ");
            return Err(invalid(format!("{name} is not available; `glac setup` builds {names}")));
        }
        self.find(name).map_err(internal)?.map(ImageSource::Platform).ok_or_else(|| {
            invalid(format!("{name} has not been built; run `glac setup {name}` on the host"))
        })
    }

    fn find(&self, name: &str) -> anyhow::Result<Option<PlatformImage>> {
        match self {
            Self::Cached(cache) => cache.image(name),
            Self::Reported(all) => Ok(all.iter().find(|image| image.name == name).cloned()),
        }
    }
}
