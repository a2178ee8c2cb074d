//! The JSON documents that describe an image, in their OCI and Docker forms alike.
//!
//! An index lists a manifest for each platform. A manifest lists a config and the layers, by the
//! digests of their stored bytes. The config says how to run the image, and lists the layers
//! again by the digests of their uncompressed bytes (diff IDs).

use std::collections::{BTreeMap, BTreeSet};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};

use crate::error::{Error, Result, quoted};
use crate::image::{Image, ImageConfig, Layer};
use crate::{digest, limits};

pub const MEDIA_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

/// How many indexes may lead to a manifest.
pub const MAX_NESTING: usize = 4;

/// This machine's architecture, and the variants that every guest runs, the safest first.
#[cfg(target_arch = "x86_64")]
const PLATFORM: (&str, &[&str]) = ("amd64", &["", "v1", "v2"]);
#[cfg(target_arch = "aarch64")]
const PLATFORM: (&str, &[&str]) = ("arm64", &["", "v8"]);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Descriptor {
    media_type: String,
    pub digest: String,
    pub size: u64,
    platform: Option<Platform>,
    #[serde(deserialize_with = "nullable")]
    annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Platform {
    os: String,
    architecture: String,
    variant: String,
}

#[derive(Debug)]
pub struct Manifest {
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
}

/// Where a manifest or an index leads.
#[derive(Debug)]
pub enum Step {
    /// To the document with this digest.
    Follow(String),
    Found(Box<Manifest>),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Document {
    schema_version: u32,
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    #[serde(deserialize_with = "nullable")]
    layers: Vec<Descriptor>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfigFile {
    os: String,
    architecture: String,
    #[serde(deserialize_with = "nullable")]
    config: RunConfig,
    rootfs: RootFs,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RootFs {
    #[serde(deserialize_with = "nullable")]
    diff_ids: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct RunConfig {
    env: Option<Vec<String>>,
    working_dir: Option<String>,
    user: Option<String>,
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
    stop_signal: Option<String>,
    exposed_ports: Option<BTreeMap<String, IgnoredAny>>,
    shell: Option<Vec<String>>,
    on_build: Option<Vec<String>>,
    labels: Option<BTreeMap<String, String>>,
}

/// Go writes an empty list or map as `null`.
pub fn nullable<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub fn parse<T: DeserializeOwned>(what: &str, json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| {
        let why = quoted(error.to_string());
        Error::invalid(format!("the image's {what} is malformed ({why}); build the image again"))
    })
}

pub fn too_large() -> Error {
    Error::invalid("a manifest or config is larger than 4 MiB, which is the limit; make it smaller")
}

pub fn too_nested() -> Error {
    Error::invalid(format!("indexes are nested over {MAX_NESTING} deep; name the image by digest"))
}

/// Reads a manifest or an index. The shape decides which, as registries mislabel them.
pub fn step(json: &[u8]) -> Result<Step> {
    match parse("manifest", json)? {
        Document { manifests: Some(manifests), .. } => choose(&manifests).map(Step::Follow),
        Document { config: Some(config), layers, .. } => {
            let manifest = Manifest { config, layers };
            manifest.check()?;
            Ok(Step::Found(Box::new(manifest)))
        }
        Document { schema_version: 1, .. } => Err(Error::invalid(
            "the image has a schema 1 manifest, which is obsolete; push it again with a current tool",
        )),
        _ => Err(Error::invalid("the manifest describes no image; build the image again")),
    }
}

/// The digest of the entry of an index that this machine can run.
fn choose(entries: &[Descriptor]) -> Result<String> {
    let (architecture, variants) = PLATFORM;
    let platforms = || entries.iter().filter_map(|entry| Some((entry, entry.platform.as_ref()?)));
    let best = platforms()
        .filter(|(_, platform)| platform.os == "linux" && platform.architecture == architecture)
        .filter_map(|(entry, p)| Some((entry, variants.iter().position(|v| *v == p.variant)?)))
        .min_by_key(|(_, rank)| *rank);
    let unlabelled: BTreeSet<_> = entries
        .iter()
        .filter(|entry| entry.platform.is_none())
        .filter(|entry| !entry.annotations.contains_key("io.containerd.manifest.subject"))
        .map(|entry| &entry.digest)
        .collect();

    let chosen = match (best, unlabelled.first()) {
        (Some((entry, _)), _) => &entry.digest,
        (None, Some(only)) if unlabelled.len() == 1 => only,
        (None, Some(_)) => return Err(several_images(unlabelled.len())),
        (None, None) => {
            let names: BTreeSet<_> = platforms()
                .filter(|(_, platform)| platform.os != "unknown")
                .map(|(_, p)| format!("{}/{}/{}", p.os, p.architecture, p.variant))
                .collect();
            let names: Vec<_> = names.iter().map(|name| name.trim_end_matches('/')).collect();
            return Err(wrong_platform(&names.join(", ")));
        }
    };
    digest::hex(chosen)?;
    Ok(chosen.clone())
}

pub fn several_images(count: usize) -> Error {
    Error::invalid(format!("there are {count} images where one is expected; save exactly one"))
}

fn wrong_platform(has: &str) -> Error {
    let (has, wanted) = (quoted(has), PLATFORM.0);
    Error::invalid(format!("the image is for {has}; build it for linux/{wanted}"))
}

impl Manifest {
    fn check(&self) -> Result<()> {
        let not_an_image = |media_type: &str| {
            let found = quoted(media_type);
            Error::invalid(format!("the manifest lists {found}; use a plain container image"))
        };
        let kind = self.config.media_type.as_str();
        if !matches!(
            kind,
            "" | "application/octet-stream"
                | "application/vnd.oci.image.config.v1+json"
                | "application/vnd.docker.container.image.v1+json"
        ) {
            return Err(not_an_image(kind));
        }
        digest::hex(&self.config.digest)?;
        if self.config.size > limits::MAX_DOCUMENT_BYTES {
            return Err(too_large());
        }
        for Descriptor { media_type, digest, .. } in &self.layers {
            digest::hex(digest)?;
            if !["tar", "gzip", "zstd"].iter().any(|end| media_type.ends_with(end)) {
                return Err(not_an_image(media_type));
            }
        }
        limits::check_layers(self.layers.iter().map(|layer| layer.size)).map(drop)
    }

    /// Joins this manifest, whose own digest is `digest`, with its config.
    pub fn image(&self, digest: String, config: &[u8]) -> Result<Image> {
        digest::check("the config's digest", &self.config.digest, &digest::of(config))?;
        let blobs = self.layers.iter().map(|layer| (layer.digest.clone(), layer.size));
        image(digest, config, blobs.collect())
    }
}

/// Joins a config with the digests and sizes of its layers.
pub fn image(digest: String, config: &[u8], blobs: Vec<(String, u64)>) -> Result<Image> {
    let ConfigFile { os, architecture, config, rootfs } = parse("config", config)?;
    if !["", "linux"].contains(&&*os) || !["", PLATFORM.0].contains(&&*architecture) {
        return Err(wrong_platform(&format!("{os}/{architecture}")));
    }
    if rootfs.diff_ids.len() != blobs.len() {
        return Err(Error::invalid(format!(
            "the image has {} layers but its config lists {}; build it again",
            blobs.len(),
            rootfs.diff_ids.len()
        )));
    }
    rootfs.diff_ids.iter().try_for_each(|diff_id| digest::hex(diff_id).map(drop))?;
    let size_bytes = limits::check_layers(blobs.iter().map(|(_, size)| *size))?;
    let layers = (blobs.into_iter().zip(rootfs.diff_ids))
        .map(|((digest, size_bytes), diff_id)| Layer { digest, diff_id, size_bytes })
        .collect();

    let set = |value: Option<String>| value.filter(|value| !value.is_empty());
    let config = ImageConfig {
        env: (config.env.iter().flatten())
            .filter_map(|pair| pair.split_once('='))
            .filter(|(name, _)| !name.is_empty())
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
        workdir: set(config.working_dir),
        user: set(config.user),
        entrypoint: config.entrypoint.unwrap_or_default(),
        cmd: config.cmd.unwrap_or_default(),
        stop_signal: set(config.stop_signal),
        exposed_ports: config.exposed_ports.unwrap_or_default().into_keys().collect(),
        shell: config.shell.unwrap_or_default(),
        on_build: config.on_build.unwrap_or_default(),
        labels: config.labels.unwrap_or_default(),
    };
    Ok(Image { digest, config, layers, size_bytes })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Chooses among `os/architecture/variant` entries, each of which has its name's digest.
    fn chosen(platforms: &[&str]) -> Result<String> {
        let entry = |name: &&str| {
            let mut parts = name.split('/').chain([""]);
            let [os, architecture, variant] = std::array::from_fn(|_| parts.next());
            let platform = json!({"os": os, "architecture": architecture, "variant": variant});
            json!({"digest": digest::of(name.as_bytes()), "platform": platform})
        };
        let index = json!({"manifests": platforms.iter().map(entry).collect::<Vec<_>>()});
        match step(index.to_string().as_bytes())? {
            Step::Follow(digest) => Ok(digest),
            Step::Found(manifest) => panic!("an index was read as {manifest:?}"),
        }
    }

    #[test]
    fn a_manifest_is_chosen_by_platform_and_never_by_position() {
        let all =
            ["unknown/unknown", "linux/arm64", "windows/amd64", "linux/amd64/v3", "linux/amd64"];
        let ours = format!("linux/{}", PLATFORM.0);
        assert_eq!(chosen(&all).unwrap(), digest::of(ours.as_bytes()));
    }

    #[test]
    fn with_no_match_the_platforms_on_offer_are_named() {
        let error = chosen(&["unknown/unknown", "linux/s390x", "linux/arm/v7"]).unwrap_err();
        assert!(error.to_string().contains("\"linux/arm/v7, linux/s390x\""), "{error}");
    }

    #[test]
    fn what_cannot_be_run_is_refused_from_its_manifest() {
        let blob =
            |kind, size: u64| json!({"mediaType": kind, "digest": digest::of(b""), "size": size});
        let with = |layers: Vec<_>| json!({"config": blob("", 2), "layers": layers});
        for (document, cause) in [
            (with(vec![blob("tar", 1); 257]), "limit is 256"),
            (with(vec![blob("tar", 5 << 30); 2]), "8 GiB"),
            (with(vec![blob("application/vnd.in-toto+json", 1)]), "in-toto"),
            (with(vec![json!({"digest": "sha256:../x"})]), "not a supported digest"),
            (json!({"config": blob("application/vnd.cncf.helm.config.v1+json", 2)}), "helm"),
            (json!({"config": blob("", 5 << 20)}), "4 MiB"),
            (json!({"schemaVersion": 1}), "schema 1"),
            (json!("text"), "malformed"),
        ] {
            let error = step(document.to_string().as_bytes()).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn null_and_empty_settings_are_absent() {
        let config = json!({"config": {"Env": ["A=1", "B", "A=x=y"], "User": "", "Cmd": null}});
        let image = image(String::new(), config.to_string().as_bytes(), vec![]).unwrap();
        let env = [("A".into(), "x=y".into())].into();
        assert_eq!(image.config, ImageConfig { env, ..ImageConfig::default() });
    }

    #[test]
    fn a_config_for_another_platform_is_refused() {
        let config = br#"{"os": "linux", "architecture": "s390x"}"#;
        let error = image(String::new(), config, vec![]).unwrap_err();
        assert!(error.to_string().contains("linux/s390x"));
    }
}
