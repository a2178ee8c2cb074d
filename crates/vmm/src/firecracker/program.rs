//! A Firecracker binary: whether it will do, and what it needs in order to run.

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail, ensure};

use crate::choice::ask;

/// Earlier ones can lose the connection to the agent for good at a snapshot.
const OLDEST: Version = Version { numbers: [1, 17, 0], is_release: false };

/// The first with `discard` and `sync_snapshot_files`. Others refuse fields that they do not know.
const FIRST_WITH_DISCARD: Version = Version { numbers: [1, 17, 0], is_release: true };

const HANG_AFTER_A_PAUSE: [[u32; 3]; 2] = [[1, 16, 0], [1, 16, 1]];

/// Changes whenever the guest is given different devices, which old captures would not fit.
const LAYOUT: u32 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    numbers: [u32; 3],
    /// One with a suffix such as `-dev` comes before the release of the same numbers.
    is_release: bool,
}

impl Version {
    fn parse(banner: &str) -> Option<Self> {
        let version = banner.strip_prefix("Firecracker v")?;
        let numbers = version.split(['-', '+']).next()?.split('.').map(|it| it.parse().ok());
        let numbers = numbers.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Self { numbers, is_release: !version.contains("-dev") && !version.contains("-rc") })
    }
}

#[derive(Debug)]
pub struct Firecracker {
    pub program: PathBuf,
    /// None for an official release, which is static.
    pub(super) libraries: Vec<PathBuf>,
    banner: String,
    version: Version,
    snapshot_format: String,
}

impl fmt::Display for Firecracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.banner, self.program.display())
    }
}

impl Firecracker {
    pub fn at(program: &Path) -> anyhow::Result<Self> {
        let program = fs_err::canonicalize(program)?;
        let (banner, path) = (ask(&program, "--version")?, program.display());
        let version = Version::parse(&banner)
            .with_context(|| format!("{path} is not Firecracker: it calls itself {banner:?}"))?;
        if HANG_AFTER_A_PAUSE.contains(&version.numbers) {
            bail!("{banner} ({path}) cuts guests off after a pause; install v1.17.0 or later");
        }
        ensure!(version >= OLDEST, "{banner} ({path}) is too old; install v1.17.0 or later");
        ensure!(
            fs_err::metadata(&program)?.mode() & 0o001 != 0,
            "{path} runs as a different user for each sandbox; let it with `chmod a+x`"
        );
        let snapshot_format = ask(&program, "--snapshot-version")?;
        Ok(Self { libraries: libraries(&program)?, program, banner, version, snapshot_format })
    }

    /// Names the Firecrackers that can load one another's device state.
    pub fn series(&self) -> String {
        let [major, minor, _] = self.version.numbers;
        // The format's number is raised once for a release, and its content goes on changing.
        let stage = if self.version.is_release { "" } else { "-dev" };
        let format = &self.snapshot_format;
        format!("Firecracker {major}.{minor}{stage} (snapshots {format}, layout {LAYOUT})")
    }

    pub(super) fn has_discard(&self) -> bool {
        self.version >= FIRST_WITH_DISCARD
    }
}

fn libraries(program: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let listed = Command::new("ldd").arg(program).env_remove("LD_PRELOAD").output();
    let listed = String::from_utf8(listed.context("running ldd")?.stdout)?;
    let paths = listed.lines().filter_map(|line| line[line.find('/')?..].rsplit_once(" (0x"));
    Ok(paths.map(|(path, _)| path.into()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_development_build_comes_just_before_its_release() {
        let versions = ["1.9.1", "1.16.2", "1.17.0-dev", "1.17.0", "1.17.0+dirty", "1.18.0-dev"];
        let versions = versions.map(|it| Version::parse(&format!("Firecracker v{it}")).unwrap());
        assert!(versions.is_sorted());
        assert_eq!([versions[2], versions[3]], [OLDEST, FIRST_WITH_DISCARD]);
        assert_eq!(Version::parse("Firecracker v1.17"), None);
    }
}
