//! Keeps things that are built once and then shared, so that each is either whole or absent.
//!
//! ```text
//! v1/NAME/lock                  held by the one builder of NAME; readers take no lock
//! v1/NAME/work/                 builds under way, or left by a crash; the next builder clears it
//! v1/NAME/RECIPE/manifest.json  the entry's id, its files' lengths, and what its builder noted
//! v1/NAME/RECIPE/ID/            its files
//! ```
//!
//! `RECIPE` is from a hash of the instructions, so changed instructions find nothing, and servers
//! of different versions do not undo each other's work. `ID` is from a hash of the result, so a
//! path never comes to mean other bytes, even if the cache is deleted and filled again. An entry
//! is flushed in `work` and then appears by one rename.

use std::collections::BTreeMap;
use std::fs::{Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err::{self as fs, File};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{OnStep, digest};

const LAYOUT: &str = "v1";
const MANIFEST: &str = "manifest.json";
/// How many of a hash's hex digits go into a path.
const SHORT: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct Store {
    root: PathBuf,
}

/// Names a thing and the instructions that make it.
#[derive(Debug)]
pub(crate) struct Key {
    name: String,
    recipe: String,
}

impl Key {
    pub(crate) fn new(name: &str, instructions: &str) -> Self {
        let recipe = digest::of_bytes(instructions.as_bytes())[..SHORT].to_owned();
        Self { name: name.replace('/', "-"), recipe }
    }
}

/// Two empty folders for a builder. Only root can reach them.
#[derive(Debug)]
pub(crate) struct Site {
    /// For the regular files that make up the entry.
    pub(crate) out: PathBuf,
    /// For anything else. It is deleted afterwards.
    pub(crate) scratch: PathBuf,
}

#[derive(Debug)]
pub(crate) struct Entry<T> {
    /// A SHA-256, in hex, that covers the files and `details`.
    pub(crate) id: String,
    /// Where the files are.
    pub(crate) dir: PathBuf,
    pub(crate) details: T,
}

#[derive(Serialize, Deserialize)]
struct Manifest<T> {
    id: String,
    lengths: BTreeMap<String, u64>,
    details: T,
}

impl Store {
    pub(crate) fn new(dir: &Path) -> Self {
        Self { root: dir.join(LAYOUT) }
    }

    /// Finds an entry. One that has been damaged counts as absent, so that building mends it.
    pub(crate) fn get<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<Entry<T>>> {
        let entry = self.home(key)?.join(&key.recipe);
        let Some(json) = if_present(fs::read(entry.join(MANIFEST)))? else { return Ok(None) };
        let Ok(Manifest { id, lengths, details }) = serde_json::from_slice(&json) else {
            return Ok(None);
        };
        let Some(dir) = id.get(..SHORT).map(|short| entry.join(short)) else { return Ok(None) };
        for (name, length) in lengths {
            if if_present(fs::metadata(dir.join(name)))?.is_none_or(|file| file.len() != length) {
                return Ok(None);
            }
        }
        Ok(Some(Entry { id, dir, details }))
    }

    /// Finds an entry, or waits for whoever is building it, or builds it.
    pub(crate) fn get_or_build<T: Serialize + DeserializeOwned>(
        &self,
        key: &Key,
        on_step: OnStep,
        build: impl FnOnce(&Site) -> Result<T>,
    ) -> Result<Entry<T>> {
        if let Some(entry) = self.get(key)? {
            return Ok(entry);
        }
        let home = self.home(key)?;
        make_shared_folder(&home)?;
        let _lock = lock(&home.join("lock"), on_step)?;
        if let Some(entry) = self.get(key)? {
            return Ok(entry);
        }

        let work = home.join("work");
        if_present(fs::remove_dir_all(&work))?;
        fs::create_dir(&work)?;
        set_mode(&work, 0o700)?;
        // A name of its own keeps this build clear of anything that a dying one still writes.
        let attempt = tempfile::tempdir_in(&work)?;
        let site =
            Site { out: attempt.path().join("out"), scratch: attempt.path().join("scratch") };
        fs::create_dir(&site.out)?;
        fs::create_dir(&site.scratch)?;
        let details = build(&site)?;

        on_step("Saving to the cache");
        fs::remove_dir_all(&site.scratch)?;
        let (sealed, entry) = (attempt.path().join("entry"), home.join(&key.recipe));
        seal(&site.out, details, &sealed)?;
        if_present(fs::remove_dir_all(&entry))?;
        fs::rename(sealed, entry)?;
        flush(&home)?;
        self.get(key)?.context("the new entry has vanished from the cache")
    }

    /// Absolute, because tools and VMMs run in other folders.
    fn home(&self, key: &Key) -> Result<PathBuf> {
        Ok(std::path::absolute(self.root.join(&key.name))?)
    }
}

/// The kernel releases the lock when the file closes, however its holder ends.
fn lock(path: &Path, on_step: OnStep) -> Result<File> {
    let file = File::create(path)?;
    set_mode(path, 0o600)?;
    match file.file().try_lock() {
        Ok(()) => Ok(()),
        Err(TryLockError::WouldBlock) => {
            on_step("Waiting for another setup to finish");
            file.file().lock()
        }
        Err(TryLockError::Error(error)) => Err(error),
    }
    .with_context(|| format!("cannot lock {}", path.display()))?;
    Ok(file)
}

/// Makes `entry` out of the files in `out`: read-only, described by a manifest, and on disk.
fn seal(out: &Path, details: impl Serialize, entry: &Path) -> Result<()> {
    let (mut lengths, mut digests) = (BTreeMap::new(), BTreeMap::new());
    for file in fs::read_dir(out)? {
        let file = file?;
        let name = file.file_name().to_string_lossy().into_owned();
        lengths.insert(name.clone(), file.metadata()?.len());
        digests.insert(name, digest::of_file(&file.path())?);
        let is_program = file.metadata()?.permissions().mode() & 0o100 != 0;
        settle(&file.path(), if is_program { 0o555 } else { 0o444 })?;
    }
    settle(out, 0o755)?;

    let id = digest::of_bytes(&serde_json::to_vec(&(digests, &details))?);
    fs::create_dir(entry)?;
    fs::rename(out, entry.join(&id[..SHORT]))?;
    let manifest = entry.join(MANIFEST);
    fs::write(&manifest, serde_json::to_vec_pretty(&Manifest { id, lengths, details })?)?;
    settle(&manifest, 0o444)?;
    Ok(settle(entry, 0o755)?)
}

/// Makes a folder and its missing parents readable by all whatever the umask, as VMMs are not root.
fn make_shared_folder(dir: &Path) -> io::Result<()> {
    let missing: Vec<_> = dir.ancestors().take_while(|dir| !dir.exists()).collect();
    fs::create_dir_all(dir)?;
    missing.into_iter().try_for_each(|dir| set_mode(dir, 0o755))
}

fn settle(path: &Path, mode: u32) -> io::Result<()> {
    set_mode(path, mode)?;
    flush(path)
}

pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

fn flush(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Turns "not found" into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    fn key() -> Key {
        Key::new("glac/thing", "recipe")
    }

    fn write(site: &Site, content: &str) -> Result<u32> {
        fs::write(site.scratch.join("temporary"), "junk")?;
        fs::write(site.out.join("file"), content)?;
        Ok(7)
    }

    fn build(store: &Store, key: &Key, content: &str) -> Entry<u32> {
        store.get_or_build(key, &|_| {}, |site| write(site, content)).unwrap()
    }

    fn content(entry: &Entry<u32>) -> String {
        fs::read_to_string(entry.dir.join("file")).unwrap()
    }

    fn work_is_empty(store: &Store) -> bool {
        fs::read_dir(store.root.join("glac-thing/work")).unwrap().next().is_none()
    }

    #[test]
    fn an_entry_is_built_once_and_is_read_only() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::new(&dir.path().join("new/cache"));
        assert!(store.get::<u32>(&key()).unwrap().is_none());
        let first = build(&store, &key(), "first");
        let again = build(&store, &key(), "second");

        assert_eq!((&again.id, again.details, content(&again)), (&first.id, 7, "first".into()));
        assert_eq!(first.dir.join("file").metadata().unwrap().permissions().mode(), 0o100_444);
        assert!(work_is_empty(&store));
    }

    #[test]
    fn a_changed_recipe_is_built_beside_the_old_one() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::new(dir.path());
        let old = build(&store, &key(), "old");
        let new = build(&store, &Key::new("glac/thing", "changed"), "new");
        assert_eq!([content(&old), content(&new)], ["old", "new"]);
    }

    #[test]
    fn a_failed_build_leaves_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::new(dir.path());
        let fail = |site: &Site| write(site, "half").and(Err::<u32, _>(anyhow::anyhow!("broken")));
        assert_eq!(store.get_or_build(&key(), &|_| {}, fail).unwrap_err().to_string(), "broken");
        assert!(store.get::<u32>(&key()).unwrap().is_none());
        assert!(work_is_empty(&store));
    }

    #[test]
    fn the_next_build_clears_what_a_killed_one_left() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::new(dir.path());
        fs::create_dir_all(store.root.join("glac-thing/work/killed/out")).unwrap();
        assert_eq!(content(&build(&store, &key(), "whole")), "whole");
        assert!(work_is_empty(&store));
    }

    #[test]
    fn a_damaged_entry_is_built_again_under_another_path() {
        let damages: [fn(&Path) -> io::Result<()>; 3] = [
            |dir| fs::remove_file(dir.join("file")),
            |dir| fs::write(dir.join("file"), ""),
            |dir| fs::write(dir.with_file_name(MANIFEST), "{"),
        ];
        for damage in damages {
            let dir = tempfile::tempdir().unwrap();
            let store = Store::new(dir.path());
            let old = build(&store, &key(), "old");
            damage(&old.dir).unwrap();
            assert!(store.get::<u32>(&key()).unwrap().is_none());
            assert_eq!(content(&build(&store, &key(), "new")), "new");
            assert!(!old.dir.exists());
        }
    }

    #[test]
    fn a_second_builder_waits_and_takes_the_result_of_the_first() {
        let dir = tempfile::tempdir().unwrap();
        let store = &Store::new(dir.path());
        let (steps, heard) = mpsc::channel();
        let on_step = |step: &str| steps.send(step.to_owned()).unwrap();
        let second = || store.get_or_build(&key(), &on_step, |site| write(site, "second"));
        std::thread::scope(|scope| {
            let mut waiter = None;
            let first = |site: &Site| {
                waiter = Some(scope.spawn(second));
                assert_eq!(heard.recv()?, "Waiting for another setup to finish");
                write(site, "first")
            };
            store.get_or_build(&key(), &|_| {}, first).unwrap();
            assert_eq!(content(&waiter.unwrap().join().unwrap().unwrap()), "first");
        });
    }
}
