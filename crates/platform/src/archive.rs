//! A distribution's package archive: where it is, how this host reaches it, and downloads from it.

use std::env::{self, VarError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fs_err as fs;

use crate::tool::Tool;

pub(crate) const ARCHITECTURE: &str = "amd64";

#[derive(Debug)]
pub(crate) struct Distribution {
    pub suite: &'static str,
    /// The only keys that its archive may be signed with, whichever mirror serves it.
    pub keyring: &'static str,
    pub keyring_package: &'static str,
    components: &'static str,
    official: &'static str,
    /// What the address of its security archive adds to that of the main one.
    security_suffix: &'static str,
    /// As in the names of its variables.
    name: &'static str,
}

/// Debian 12.
pub(crate) const DEBIAN: Distribution = Distribution {
    suite: "bookworm",
    keyring: "/usr/share/keyrings/debian-archive-keyring.gpg",
    keyring_package: "debian-archive-keyring",
    components: "main",
    official: "http://deb.debian.org/debian",
    security_suffix: "-security",
    name: "DEBIAN",
};

/// Ubuntu 24.04.
pub(crate) const UBUNTU: Distribution = Distribution {
    suite: "noble",
    keyring: "/usr/share/keyrings/ubuntu-archive-keyring.gpg",
    keyring_package: "ubuntu-keyring",
    components: "main universe",
    official: "http://archive.ubuntu.com/ubuntu",
    security_suffix: "",
    name: "UBUNTU",
};

/// The parts of the host's apt configuration that say how it reaches archives: its proxies, and
/// whether it takes dated snapshots. Its sources, keys, pins and hooks are not used.
const HOST_SETTINGS: &[&str] =
    &["Acquire::http", "Acquire::https", "Acquire::Check-Date", "Acquire::Check-Valid-Until"];
/// Without the second, apt takes an archive that it cannot reach for a warning.
const OWN_SETTINGS: &str = "Acquire::Retries \"3\";\nAPT::Update::Error-Mode \"any\";\n";

impl Distribution {
    /// What a person can do when a download fails.
    pub(crate) fn remedy(&self) -> String {
        format!("check the network, or set GLAC_{}_MIRROR to a mirror", self.name)
    }
}

#[derive(Debug)]
pub(crate) struct Archive {
    of: &'static Distribution,
    main: String,
    security: String,
}

impl Archive {
    pub(crate) fn from_env(of: &'static Distribution) -> Result<Self> {
        let Distribution { keyring, keyring_package, name, .. } = of;
        ensure!(Path::new(keyring).exists(), "{keyring} is missing; it is in {keyring_package}");
        let read = |which| {
            let variable = format!("GLAC_{name}_{which}");
            mirror(env::var(&variable)).with_context(|| format!("{variable} is not usable"))
        };
        Ok(Self::new(of, read("MIRROR")?, read("SECURITY_MIRROR")?))
    }

    pub(crate) fn new(
        of: &'static Distribution,
        main: Option<String>,
        security: Option<String>,
    ) -> Self {
        let main = main.unwrap_or_else(|| of.official.to_owned());
        Self { of, security: security.unwrap_or_else(|| main.clone() + of.security_suffix), main }
    }

    /// The lines of a `sources.list`.
    pub(crate) fn sources(&self) -> [String; 3] {
        let Distribution { suite, keyring, components, .. } = self.of;
        [(&self.main, ""), (&self.main, "-updates"), (&self.security, "-security")].map(
            |(url, part)| format!("deb [signed-by={keyring}] {url} {suite}{part} {components}"),
        )
    }
}

fn mirror(variable: Result<String, VarError>) -> Result<Option<String>> {
    let url = match variable {
        Err(VarError::NotPresent) => return Ok(None),
        Ok(url) if url.is_empty() => return Ok(None),
        url => url?,
    };
    ensure!(
        ["http://", "https://"].iter().any(|scheme| url.starts_with(scheme))
            && !url.contains(char::is_whitespace),
        "it must be one HTTP or HTTPS address, such as {}",
        DEBIAN.official
    );
    Ok(Some(url.trim_end_matches('/').to_owned()))
}

/// Settings for reaching an archive from this host, as `apt.conf` text. They may hold a password.
pub(crate) fn apt_settings() -> Result<String> {
    Ok(Tool::new("apt-config").arg("dump").args(HOST_SETTINGS).output()? + OWN_SETTINGS)
}

/// An apt that has all its configuration and state in one folder.
#[derive(Debug)]
pub(crate) struct Apt {
    root: PathBuf,
}

impl Apt {
    /// Makes the folder `root` and fetches the archive's indexes, checking their signatures.
    pub(crate) fn update(archive: &Archive, root: &Path) -> Result<Self> {
        for dir in ["etc/apt/apt.conf.d", "var/cache/apt", "var/lib/apt/lists/partial"] {
            fs::create_dir_all(root.join(dir))?;
        }
        fs::write(root.join("etc/apt/sources.list"), archive.sources().join("\n"))?;
        fs::write(root.join("status"), "")?;
        // apt's unprivileged user cannot enter a build's private folder.
        let config = format!(
            r#"{settings}
            Dir "{root}";
            Dir::State::status "{root}/status";
            APT::Architecture "{ARCHITECTURE}";
            APT::Architectures "{ARCHITECTURE}";
            APT::Sandbox::User "root";
            Acquire::Languages "none";
            "#,
            settings = apt_settings()?,
            root = root.display(),
        );
        fs::write(root.join("apt.conf"), config)?;

        let apt = Self { root: root.to_owned() };
        apt.tool("apt-get").arg("update").run()?;
        Ok(apt)
    }

    /// The package that the newest version of a metapackage stands for.
    pub(crate) fn target_of(&self, metapackage: &str) -> Result<String> {
        let listing = self.tool("apt-cache").args(["depends", metapackage]).output()?;
        let target = listing.lines().find_map(|line| line.trim().strip_prefix("Depends: "));
        Ok(target.with_context(|| format!("{metapackage} depends on nothing"))?.to_owned())
    }

    /// Downloads one package, without its dependencies, and returns its file.
    pub(crate) fn download(&self, package: &str) -> Result<PathBuf> {
        let dir = self.root.join(package);
        fs::create_dir(&dir)?;
        self.tool("apt-get").args(["download", package]).current_dir(&dir).run()?;
        Ok(fs::read_dir(dir)?.next().context("apt-get downloaded nothing")??.path())
    }

    fn tool(&self, program: &'static str) -> Tool {
        // apt reads this file first, so its `Dir` hides all of the host's configuration.
        Tool::new(program).env("APT_CONFIG", self.root.join("apt.conf"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_security_archive_lies_beside_a_mirror_unless_it_is_named() {
        let main = mirror(Ok("http://mirror.test/debian/".into())).unwrap();
        let [_, updates, security] = Archive::new(&DEBIAN, main.clone(), None).sources();
        assert!(updates.ends_with("] http://mirror.test/debian bookworm-updates main"));
        assert!(security.ends_with("] http://mirror.test/debian-security bookworm-security main"));

        let [.., security] =
            Archive::new(&DEBIAN, main, Some("https://other.test/s".into())).sources();
        assert!(security.ends_with("] https://other.test/s bookworm-security main"));
        let [.., security] = Archive::new(&UBUNTU, None, None).sources();
        assert!(security.ends_with(".com/ubuntu noble-security main universe"));
    }

    #[test]
    fn a_mirror_is_one_web_address_or_unset() {
        for text in ["mirror.test", "[trusted=yes] http://mirror.test", "http://mirror.test sid"] {
            assert!(mirror(Ok(text.into())).is_err(), "{text}");
        }
        assert_eq!(mirror(Ok(String::new())).unwrap(), None);
        assert_eq!(mirror(Err(VarError::NotPresent)).unwrap(), None);
    }

    #[test]
    fn an_archive_that_debian_did_not_sign_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        for part in ["", "-updates", "-security"] {
            let suite = dir.path().join(format!("mirror/dists/bookworm{part}"));
            fs::create_dir_all(&suite).unwrap();
            fs::write(suite.join("Release"), format!("Codename: bookworm{part}\n")).unwrap();
        }
        let url = format!("file://{}/mirror", dir.path().display());
        let archive = Archive::new(&DEBIAN, Some(url.clone()), Some(url));
        let error = Apt::update(&archive, &dir.path().join("apt")).unwrap_err();
        assert!(error.to_string().contains("is not signed"), "{error}");
    }
}
