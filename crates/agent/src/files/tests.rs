use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::PathBuf;

use super::*;

struct Fixture {
    files: Arc<Files>,
    dir: tempfile::TempDir,
    user: Option<&'static str>,
}

impl Fixture {
    fn new(user: Option<&'static str>) -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::set_permissions(&dir, Permissions::from_mode(0o777)).unwrap();
        Self { files: Arc::new(Files::new(Pool::new().unwrap())), dir, user }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn place(&self, path: &str) -> Place {
        let workdir = self.dir.path().to_str().map(Into::into);
        Place { path: path.into(), user: self.user.map(Into::into), workdir }
    }

    fn existing(&self, name: &str, owner: u32, mode: u32) {
        fs::write(self.path(name), "old").unwrap();
        chown(self.path(name), Some(owner), Some(owner)).unwrap();
        fs::set_permissions(self.path(name), Permissions::from_mode(mode)).unwrap();
    }

    fn state(&self, name: &str) -> (String, u32, u32) {
        let found = fs::metadata(self.path(name)).unwrap();
        (fs::read_to_string(self.path(name)).unwrap(), found.uid(), found.mode() & 0o7777)
    }

    async fn upload(&self, path: &str) -> Result<Handle, Fault> {
        let open = OpenWrite { place: self.place(path), mode: None, in_place: false };
        let handle = self.files.open_write(open).await?.handle;
        self.files.write(Write { handle, offset: 0 }, "new".into()).await?;
        Ok(handle)
    }

    async fn put(&self, path: &str) -> Result<Entry, Fault> {
        self.files.commit(Commit { handle: self.upload(path).await? }).await
    }

    async fn get(&self, path: &str) -> Result<Bytes, Fault> {
        let Opened { handle, size } =
            self.files.open_read(OpenRead { place: self.place(path) }).await?;
        self.files.read(Read { handle, offset: 0, len: size as u32 }).await
    }
}

#[tokio::test]
async fn a_file_changes_only_on_commit_and_keeps_its_owner_and_mode() {
    let at = Fixture::new(None);
    at.existing("tool", 7, 0o4755);
    let handle = at.upload("tool").await.unwrap();
    assert_eq!(at.state("tool").0, "old");
    at.files.commit(Commit { handle }).await.unwrap();
    assert_eq!(at.state("tool"), ("new".into(), 7, 0o4755));
    assert_eq!(fs::read_dir(&at.dir).unwrap().count(), 1);
}

#[tokio::test]
async fn an_upload_ends_with_its_session_and_leaves_nothing() {
    let at = Fixture::new(None);
    let handle = at.upload("file").await.unwrap();
    at.files.close_all();
    assert_eq!(at.files.commit(Commit { handle }).await.unwrap_err().kind, FaultKind::NotFound);
    assert_eq!(fs::read_dir(&at.dir).unwrap().count(), 0);
}

#[tokio::test]
async fn an_upload_with_a_failed_write_cannot_be_committed() {
    let at = Fixture::new(None);
    let handle = at.upload("file").await.unwrap();
    let failure = at.files.write(Write { handle, offset: u64::MAX }, "x".into()).await.unwrap_err();
    assert_eq!(at.files.commit(Commit { handle }).await, Err(failure));
    assert!(!at.path("file").exists());
}

#[tokio::test]
async fn a_write_follows_a_dangling_link_and_makes_folders_as_the_user() {
    let at = Fixture::new(Some("1234:1234"));
    symlink("a/b/file", at.path("link")).unwrap();
    at.put("link").await.unwrap();
    assert_eq!(at.state("a/b/file"), ("new".into(), 1234, 0o644));
    assert_eq!(fs::metadata(at.path("a")).unwrap().uid(), 1234);
}

#[tokio::test]
async fn a_user_has_only_its_own_rights() {
    let at = Fixture::new(Some("1234:1234"));
    at.existing("private", 0, 0o600);
    assert_eq!(at.put("private").await.unwrap_err().kind, FaultKind::PermissionDenied);
    assert_eq!(at.get("private").await.unwrap_err().kind, FaultKind::PermissionDenied);
    at.existing("shared", 0, 0o4777);
    at.put("shared").await.unwrap();
    assert_eq!(at.state("shared"), ("new".into(), 0, 0o777));
}

#[tokio::test]
async fn a_fifo_is_refused_and_a_file_without_a_size_is_read_whole() {
    let at = Fixture::new(None);
    rustix::fs::mkfifoat(rustix::fs::CWD, at.path("fifo"), 0o600.into()).unwrap();
    assert_eq!(at.get("fifo").await.unwrap_err().kind, FaultKind::Invalid);
    assert_eq!(at.put("fifo").await.unwrap_err().kind, FaultKind::Invalid);
    assert_eq!(at.get("/proc/version").await.unwrap(), fs::read("/proc/version").unwrap());
}

#[tokio::test]
async fn removing_a_tree_spares_what_its_links_point_to() {
    let at = Fixture::new(None);
    at.put("keep/file").await.unwrap();
    fs::create_dir_all(at.path(&"d/".repeat(200))).unwrap();
    symlink(at.path("keep"), at.path("d/d/link")).unwrap();
    symlink(at.path("keep"), at.path("link")).unwrap();
    let remove = |path, recursive| at.files.remove(Remove { place: at.place(path), recursive });
    assert_eq!(remove("d", false).await.unwrap_err().kind, FaultKind::Invalid);
    assert_eq!(remove("keep/..", true).await.unwrap_err().kind, FaultKind::Invalid);
    remove("d", true).await.unwrap();
    remove("link/", true).await.unwrap();
    assert_eq!(fs::read_dir(&at.dir).unwrap().count(), 1);
    assert_eq!(at.state("keep/file").0, "new");
}

#[test]
fn a_copied_tree_keeps_links_owners_and_modes() {
    let at = Fixture::new(None);
    fs::create_dir_all(at.path("from/sub")).unwrap();
    at.existing("from/sub/file", 7, 0o2750);
    symlink("nowhere", at.path("from/link")).unwrap();
    tree::copy(&at.path("from"), &at.path("to")).unwrap();
    assert_eq!(at.state("to/sub/file"), ("old".into(), 7, 0o2750));
    assert_eq!(fs::read_link(at.path("to/link")).unwrap(), Path::new("nowhere"));
}

#[tokio::test]
async fn a_long_listing_comes_in_batches_and_survives_odd_names() {
    use std::os::unix::ffi::OsStrExt;
    let at = Fixture::new(None);
    fs::write(at.dir.path().join(std::ffi::OsStr::from_bytes(b"\xff")), "").unwrap();
    for n in 0..200 {
        fs::write(at.path(&format!("{n}{}", "\u{1}".repeat(200))), "").unwrap();
    }
    let handle = at.files.open_dir(OpenDir { place: at.place(".") }).await.unwrap().handle;
    let mut names = Vec::new();
    while let batch @ [_, ..] = &at.files.read_dir(ReadDir { handle }).await.unwrap()[..] {
        assert!(batch.len() < 100);
        names.extend(batch.iter().map(|entry| entry.name.clone()));
    }
    assert_eq!(names.len(), 201);
    assert!(names.contains(&"\u{fffd}".to_owned()));
}
