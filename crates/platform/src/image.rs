//! Platform images: Debian and Ubuntu roots that `mmdebstrap` builds from the recipes in `recipes/`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;
use glac_image::ImageConfig;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::OnStep;
use crate::archive::{self, ARCHITECTURE, Archive, Distribution};
use crate::recipe::{Instructions, Recipe};
use crate::store::{Entry, Site, if_present, set_mode};
use crate::tool::{self, Tool};

/// A script trusts what the host does, so that it works behind a proxy that opens TLS.
const CERTIFICATES: &str = "/etc/ssl/certs/ca-certificates.crt";
const RUN_SCRIPT: &str = r#"chroot "$1" env -u RECIPE_SCRIPT -u RECIPE_FILES \
    SSL_CERT_FILE=/tmp/host.crt PIP_CERT=/tmp/host.crt sh -euc "$RECIPE_SCRIPT" && rm "$1/tmp/host.crt""#;

const ROOT_DISK: &str = "root.ext4";

/// How `mmdebstrap` announces its phases, and what they are called here.
const PHASES: &[(&str, &str)] = &[
    ("I: running apt-get update", "Reading the package lists"),
    ("I: downloading packages", "Downloading the essential packages"),
    ("I: installing essential packages", "Installing the essential packages"),
    ("I: installing remaining packages", "Installing the other packages"),
    ("I: running --customize-hook", "Configuring the system"),
];

/// A built platform image. Its disk is read-only and never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlatformImage {
    pub name: String,
    /// `sha256:` and a hash that covers the disk and the configuration.
    pub digest: String,
    pub config: ImageConfig,
    /// A sparse ext4 disk.
    pub root_disk: PathBuf,
    /// The space that the disk takes on the host, which is far less than its length.
    pub size_bytes: u64,
    pub built_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Details {
    config: ImageConfig,
    size_bytes: u64,
    built_at: Timestamp,
}

impl PlatformImage {
    pub(crate) fn from_entry(name: &str, Entry { id, dir, details }: Entry<Details>) -> Self {
        let Details { config, size_bytes, built_at } = details;
        let (digest, root_disk) = (format!("sha256:{id}"), dir.join(ROOT_DISK));
        Self { name: name.to_owned(), digest, config, root_disk, size_bytes, built_at }
    }
}

impl Recipe {
    pub(crate) fn build(&self, site: &Site, on_step: OnStep) -> Result<Details> {
        tool::check_host()?;
        let instructions = self.instructions()?;
        let tree = bootstrap(self.distribution, &instructions, &site.scratch, on_step)?;
        forget_host(self.distribution, &tree)?;

        on_step("Making the root disk");
        let disk = site.out.join(ROOT_DISK);
        glac_image::make_ext4(&tree, &disk)?;
        let size_bytes = fs::metadata(disk)?.blocks() * 512;
        let (env, workdir, cmd) = (instructions.env, Some("/root".into()), vec!["bash".into()]);
        let config = ImageConfig { env, workdir, cmd, ..ImageConfig::default() };
        Ok(Details { config, size_bytes, built_at: Timestamp::now() })
    }
}

/// Installs the packages and runs the script in a new tree under `scratch`.
fn bootstrap(
    distribution: &'static Distribution,
    instructions: &Instructions,
    scratch: &Path,
    on_step: OnStep,
) -> Result<PathBuf> {
    let sources = Archive::from_env(distribution)?.sources();
    let (tree, apt_conf) = (scratch.join("root"), scratch.join("apt.conf"));
    // A file, because a proxy's password must not show in the list of processes.
    fs::write(&apt_conf, archive::apt_settings()?)?;
    let files = scratch.join("files");
    write_files(&files, &instructions.files)?;
    Tool::new("mmdebstrap")
        .args(["--mode=root", "--format=directory", "--variant=minbase"])
        .args(["--architectures", ARCHITECTURE, "--include", &instructions.packages.join(",")])
        .arg("--aptopt")
        .arg(apt_conf)
        // The tree is thrown away after a crash, so flushing each of its files gains nothing.
        .arg("--dpkgopt=force-unsafe-io")
        .arg(format!(r#"--essential-hook=cp {CERTIFICATES} "$1/tmp/host.crt""#))
        .arg(r#"--essential-hook=cp -aT "$RECIPE_FILES" "$1/opt""#)
        .arg(format!("--customize-hook={RUN_SCRIPT}"))
        .env("RECIPE_FILES", files)
        .env("RECIPE_SCRIPT", &instructions.script)
        .arg(distribution.suite)
        .arg(&tree)
        .args(sources)
        .follow(|line| {
            let phase = PHASES.iter().find(|(start, _)| line.starts_with(start));
            if let Some(step) = phase.map(|(_, step)| *step).or(line.strip_prefix("==> ")) {
                on_step(step);
            }
        })
        .with_context(|| {
            format!("cannot install its packages (if a download failed, {})", distribution.remedy())
        })?;
    Ok(tree)
}

/// Makes the image's `/opt`, with the recipe's own files in `glac`.
fn write_files(opt: &Path, files: &[(&str, &str)]) -> Result<()> {
    fs::create_dir(opt)?;
    set_mode(opt, 0o755)?;
    for (name, content) in files {
        let path = opt.join("glac").join(name);
        fs::create_dir_all(path.parent().expect("it is in a folder"))?;
        fs::write(&path, content)?;
        for folder in path.ancestors().skip(1).take_while(|folder| *folder != opt) {
            set_mode(folder, 0o755)?;
        }
        set_mode(&path, if content.starts_with("#!") { 0o755 } else { 0o644 })?;
    }
    Ok(())
}

/// Removes what `mmdebstrap` copied from the host or was told about it. An image is handed to
/// guests, who must learn neither the host's name nor its resolver, proxy or mirror.
fn forget_host(distribution: &'static Distribution, tree: &Path) -> Result<()> {
    for settings in ["etc/apt/apt.conf.d/99mmdebstrap", "etc/dpkg/dpkg.cfg.d/99mmdebstrap"] {
        fs::remove_file(tree.join(settings))?;
    }
    let sources = Archive::new(distribution, None, None).sources().join("\n") + "\n";
    for (path, content) in [
        ("etc/apt/sources.list", sources.as_str()),
        ("etc/hostname", ""),
        ("etc/machine-id", ""),
        ("etc/resolv.conf", ""),
    ] {
        // Writing through a link that a package made would reach the host's own file.
        let path = tree.join(path);
        if_present(fs::remove_file(&path))?;
        fs::write(&path, content)?;
        set_mode(&path, 0o644)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::archive::DEBIAN;

    #[test]
    fn a_link_in_the_tree_is_replaced_and_not_followed() {
        let dir = tempfile::tempdir().unwrap();
        let (tree, outside) = (dir.path().join("tree"), dir.path().join("outside"));
        for settings in ["etc/apt/apt.conf.d", "etc/dpkg/dpkg.cfg.d"] {
            fs::create_dir_all(tree.join(settings)).unwrap();
            fs::write(tree.join(settings).join("99mmdebstrap"), "").unwrap();
        }
        fs::write(&outside, "nameserver").unwrap();
        fs::os::unix::fs::symlink(&outside, tree.join("etc/resolv.conf")).unwrap();

        forget_host(&DEBIAN, &tree).unwrap();
        assert_eq!(fs::read_to_string(outside).unwrap(), "nameserver");
        assert_eq!(fs::read_to_string(tree.join("etc/resolv.conf")).unwrap(), "");
    }
}
