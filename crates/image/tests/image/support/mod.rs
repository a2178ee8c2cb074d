pub mod disk;
pub mod images;
pub mod mock;

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::stream;
use glac_image::{Blobs, Credentials, Error, ErrorKind, Image, Launcher, OnProgress};
use tempfile::TempDir;

use self::disk::Disk;
use self::images::TestImage;

/// Runs before the test harness, while there is one thread, so this binary is its own unpacker.
#[used]
// SAFETY: the loader calls each function in this section once, and std is usable by then.
#[unsafe(link_section = ".init_array")]
static UNPACKER: extern "C" fn() = {
    extern "C" fn unpack_if_asked() {
        if std::env::args().nth(1).as_deref() == Some("--unpack") {
            std::process::exit((glac_image::unpack_main() != ExitCode::SUCCESS).into());
        }
    }
    unpack_if_asked
};

pub fn launcher() -> Launcher {
    Launcher { program: std::env::current_exe().unwrap(), args: vec!["--unpack".into()] }
}

pub fn quiet() -> OnProgress {
    Arc::new(|_, _| {})
}

/// A layer cache and its scratch space.
pub struct Host {
    pub dir: TempDir,
    pub blobs: Blobs,
}

impl Host {
    pub fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let blobs = Blobs::open(&dir.path().join("cache")).unwrap();
        Self { dir, blobs }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// How many entries the folder `name` has.
    pub fn count(&self, name: &str) -> usize {
        self.path(name).read_dir().unwrap().count()
    }

    pub fn cached_and_partial(&self) -> (usize, usize) {
        (self.count("cache/v1/layers"), self.count("cache/v1/partial"))
    }

    pub async fn pull(&self, reference: &str, login: Option<&str>) -> Result<Image, Error> {
        let login: Option<Credentials> = login.map(|login| login.parse().unwrap());
        let remote = glac_image::resolve(&reference.parse()?, login.as_ref()).await?;
        self.blobs.pull(remote, quiet()).await
    }

    pub async fn import(&self, archive: &[u8]) -> Result<Image, Error> {
        // The first chunk is shorter than a magic number.
        let (first, rest) = archive.split_at(archive.len().min(1));
        let chunks: Vec<_> = [first].into_iter().chain(rest.chunks(50_001)).collect();
        let chunks: Vec<_> = chunks.into_iter().map(|c| Ok(Bytes::copy_from_slice(c))).collect();
        self.blobs.import(stream::iter(chunks)).await
    }

    /// Builds a disk, which has passed `e2fsck` by the time it is returned.
    pub async fn build(&self, image: &Image) -> Result<Disk, Error> {
        let (out, scratch) = (self.path("root.ext4"), self.path("scratch"));
        let built = self.blobs.build_root_disk(image, &out, &scratch, &launcher(), quiet()).await;
        assert_eq!(self.count("scratch"), 0);
        built.map(|()| Disk::checked(out))
    }

    /// Pulls an image of these uncompressed layers, and builds it.
    pub async fn unpack(&self, layers: &[Vec<u8>]) -> Result<Disk, Error> {
        let registry = mock::Registry::plain(TestImage::new(layers)).await;
        self.build(&self.pull(&registry.reference(), None).await?).await
    }
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

/// Runs a shell script in `dir`, and returns its output.
#[track_caller]
pub fn sh(dir: impl AsRef<std::path::Path>, script: &str) -> Vec<u8> {
    let output = Command::new("sh").args(["-ec", script]).current_dir(dir).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

pub async fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
