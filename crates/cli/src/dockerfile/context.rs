//! The folder that a build copies from, and the archives that are made of it.
//!
//! An archive has no owners and no times, so that its hash changes only with what matters.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};

use super::ignore::{Ignore, pattern};
use crate::env_file::read_text;

#[derive(Debug)]
pub(crate) struct Context {
    root: PathBuf,
    ignore: Ignore,
    pub(crate) archives: Vec<Archive>,
}

#[derive(Debug)]
pub(crate) struct Archive {
    pub(crate) digest: String,
    pub(crate) file: File,
}

/// An archive that is being written.
struct Draft(BufWriter<File>, Sha256);

impl Context {
    pub(crate) fn open(dir: &Path, dockerfile: &Path) -> Result<Self> {
        let root = fs_err::canonicalize(dir)?;
        ensure!(root.is_dir(), "{} is not a folder; name a Dockerfile with --file", dir.display());
        let lists = [dockerfile.with_added_extension("dockerignore"), dir.join(".dockerignore")];
        let read = |path: &PathBuf| {
            Ignore::parse(&read_text(path)?).with_context(|| path.display().to_string())
        };
        let ignore = lists.iter().find(|path| path.exists()).map(read).transpose()?;
        Ok(Self { root, ignore: ignore.unwrap_or_default(), archives: Vec::new() })
    }

    /// The paths that these sources stand for. One with a wildcard may match nothing.
    pub(super) fn find(&self, sources: &[String]) -> Result<Vec<PathBuf>> {
        let mut all = Vec::new();
        for source in sources {
            let is_remote = source.contains("://") || source.starts_with("git@");
            ensure!(
                !is_remote,
                "a source that is not local is not supported; fetch {source} in a RUN"
            );
            let mut found = vec![PathBuf::new()];
            for part in Path::new(source).components() {
                match part {
                    Component::Normal(part) => {
                        found = self.below(&found, &part.to_string_lossy())?
                    }
                    Component::ParentDir => {
                        ensure!(
                            found.iter_mut().all(PathBuf::pop),
                            "{source} is outside the build's folder"
                        );
                    }
                    _ => {}
                }
            }
            let is_needed = !source.contains(['*', '?', '[']);
            ensure!(
                !is_needed || !found.is_empty(),
                "there is no {source} in {}",
                self.root.display()
            );
            found.retain(|path| self.shows(path));
            ensure!(!is_needed || !found.is_empty(), "{source} is left out by .dockerignore");
            all.extend(found);
        }
        Ok(all)
    }

    /// Makes an archive of files, and of what is in folders. Gives its digest.
    pub(super) fn pack(&mut self, paths: &[PathBuf]) -> Result<String> {
        let mut archive = Builder::new(Draft::new()?);
        for path in paths {
            let real = self.resolve(path)?;
            let name = path.file_name().filter(|_| !self.root.join(&real).is_dir());
            self.append(&mut archive, &real, name.unwrap_or(".".as_ref()).as_ref())?;
        }
        self.keep(archive.into_inner()?)
    }

    /// If the file is a tar archive, compressed or not, takes it as one. Gives its digest.
    pub(super) fn add_tar(&mut self, path: &Path) -> Result<Option<String>> {
        let real = self.root.join(self.resolve(path)?);
        if !real.is_file() {
            return Ok(None);
        }
        let (mut file, mut head) = (fs_err::File::open(real)?, Vec::new());
        (&mut file).take(6).read_to_end(&mut head)?;
        file.rewind()?;
        let mut content: Box<dyn Read> = match head[..] {
            [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(file)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::new(file)?),
            [0xfd, b'7', b'z', b'X', b'Z', 0] | [b'B', b'Z', b'h', _, b'1', b'A'] => bail!(
                "unpacking xz and bzip2 is not supported; COPY {} and unpack it in a RUN",
                path.display()
            ),
            _ => Box::new(file),
        };
        let mut first = [0; 512];
        if content.read_exact(&mut first).is_err() || !first[257..].starts_with(b"ustar") {
            return Ok(None);
        }
        let mut draft = Draft::new()?;
        io::copy(&mut first.chain(content), &mut draft)
            .with_context(|| path.display().to_string())?;
        self.keep(draft).map(Some)
    }

    fn below(&self, folders: &[PathBuf], part: &str) -> Result<Vec<PathBuf>> {
        let (mut found, pattern) = (Vec::new(), pattern(&part.replace("**", "*")));
        let is_match =
            |name: &str| name == part || pattern.as_ref().is_ok_and(|it| it.matches(name));
        for folder in folders.iter().filter(|it| self.root.join(it).is_dir()) {
            let inner = self.list(folder)?.into_iter();
            found.extend(
                inner.filter(|it| is_match(&it.file_name().unwrap_or_default().to_string_lossy())),
            );
        }
        Ok(found)
    }

    fn list(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let entries = fs_err::read_dir(self.root.join(folder))?;
        let mut paths: Vec<_> =
            entries.map(|it| Ok(folder.join(it?.file_name()))).collect::<Result<_>>()?;
        paths.sort();
        Ok(paths)
    }

    /// Whether it, or something in it, is not ignored.
    fn shows(&self, path: &Path) -> bool {
        let has_exception = || {
            let is_folder = self.root.join(path).symlink_metadata().is_ok_and(|it| it.is_dir());
            is_folder && self.list(path).is_ok_and(|inner| inner.iter().any(|it| self.shows(it)))
        };
        !self.ignore.hides(path) || (self.ignore.may_spare_within(path) && has_exception())
    }

    /// Where a source leads, which must be in the folder and not be ignored.
    fn resolve(&self, path: &Path) -> Result<PathBuf> {
        let real = fs_err::canonicalize(self.root.join(path))?;
        let inside = real.strip_prefix(&self.root).ok().filter(|it| self.shows(it));
        Ok(inside
            .with_context(|| format!("{} links to what the build cannot see", path.display()))?
            .into())
    }

    fn append(&self, archive: &mut Builder<Draft>, path: &Path, name: &Path) -> Result<()> {
        let real = self.root.join(path);
        let (metadata, mut header) = (fs_err::symlink_metadata(&real)?, Header::new_gnu());
        header.set_mode(metadata.mode() & 0o7777);
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(0);
        if metadata.is_symlink() {
            header.set_entry_type(EntryType::Symlink);
            archive.append_link(&mut header, name, fs_err::read_link(real)?)?;
        } else if metadata.is_file() {
            header.set_size(metadata.len());
            let mut content = fs_err::File::open(&real)?.take(metadata.len());
            archive.append_data(&mut header, name, &mut content)?;
            ensure!(content.limit() == 0, "{} shrank while it was read", real.display());
        } else if metadata.is_dir() {
            header.set_entry_type(EntryType::Directory);
            archive.append_data(&mut header, name, io::empty())?;
            for inner in self.list(path)?.iter().filter(|it| self.shows(it)) {
                self.append(archive, inner, &name.join(inner.strip_prefix(path)?))?;
            }
        }
        Ok(())
    }

    fn keep(&mut self, Draft(file, hasher): Draft) -> Result<String> {
        let digest = format!("sha256:{}", hex::encode(hasher.finalize()));
        self.archives.push(Archive { digest: digest.clone(), file: file.into_inner()? });
        Ok(digest)
    }
}

impl Draft {
    fn new() -> Result<Self> {
        let file = tempfile::tempfile().context("cannot make a temporary file")?;
        Ok(Self(BufWriter::new(file), Sha256::new()))
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|count| self.1.update(&bytes[..*count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
