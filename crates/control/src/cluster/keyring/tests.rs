use std::collections::BTreeMap;

use super::*;
use crate::store::tests::open;

const TOKEN: Key = [1; 32];
const NEW_TOKEN: Key = [2; 32];

/// A control plane's folder.
struct Site(tempfile::TempDir);

impl Site {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    async fn activate(&self, store: &Store, token: &Key) -> Result<(), String> {
        let shared = share_keys(store, token, self.0.path(), &self.file("admin.key")).await;
        shared.map_err(|error| format!("{error:#}"))
    }

    fn file(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    fn files(&self) -> BTreeMap<std::ffi::OsString, Vec<u8>> {
        let entries = std::fs::read_dir(&self.0).unwrap().map(Result::unwrap);
        entries.map(|entry| (entry.file_name(), std::fs::read(entry.path()).unwrap())).collect()
    }
}

async fn cluster_of_two(store: &Store) -> [Site; 2] {
    let sites = [Site::new(), Site::new()];
    for site in &sites {
        site.activate(store, &TOKEN).await.unwrap();
    }
    sites
}

#[tokio::test]
async fn a_new_folder_gets_all_three_keys_and_the_database_shows_none() {
    let (_dir, store, _) = open().await;
    let [first, second] = cluster_of_two(&store).await;
    assert_eq!((first.files().len(), first.files()), (3, second.files()));
    let stored = format!("{:?}", store.keyring().await.unwrap());
    assert!(first.files().values().all(|key| !stored.contains(&hex::encode(key))));
}

#[tokio::test]
async fn a_wrong_token_or_a_strangers_folder_is_refused_and_changes_nothing() {
    let ((_dir, store, _), (_other_dir, other, _)) = (open().await, open().await);
    let ([first, _], [stranger, _]) = (cluster_of_two(&store).await, cluster_of_two(&other).await);
    let (row, keys) = (store.keyring().await.unwrap(), store.all_keys().await.unwrap());
    std::fs::write(first.file("admin.key"), "short").unwrap();
    for (site, token, cause) in [
        (&Site::new(), &NEW_TOKEN, "the join token does not open"),
        (&stranger, &TOKEN, "secrets.key is not this cluster's"),
        (&first, &TOKEN, "too short to be a key"),
    ] {
        let before = site.files();
        let error = site.activate(&store, token).await.unwrap_err();
        assert!(error.contains(cause), "{error}");
        assert_eq!(site.files(), before);
    }
    assert_eq!((store.keyring().await.unwrap(), store.all_keys().await.unwrap()), (row, keys));
}

#[tokio::test]
async fn a_folder_with_the_keys_changes_the_token() {
    let (_dir, store, _) = open().await;
    let ([first, _], third) = (cluster_of_two(&store).await, Site::new());
    first.activate(&store, &NEW_TOKEN).await.unwrap();
    third.activate(&store, &TOKEN).await.unwrap_err();
    third.activate(&store, &NEW_TOKEN).await.unwrap();
    assert_eq!(third.files(), first.files());
}

#[tokio::test]
async fn a_standby_with_older_files_does_not_undo_a_replacement_even_under_a_new_token() {
    let (_dir, store, _) = open().await;
    let [first, second] = cluster_of_two(&store).await;
    std::fs::remove_file(first.file("admin.key")).unwrap();
    std::fs::remove_file(first.file(SSH_HOST_KEY)).unwrap();
    first.activate(&store, &TOKEN).await.unwrap();
    std::fs::write(first.file("admin.key"), "a key of the operator's own choice").unwrap();
    first.activate(&store, &TOKEN).await.unwrap();
    let (files, keys) = (first.files(), store.all_keys().await.unwrap());
    assert_ne!(second.files(), files);

    for site in [second, first] {
        site.activate(&store, &NEW_TOKEN).await.unwrap();
        assert_eq!(site.files(), files);
        assert_eq!(store.all_keys().await.unwrap(), keys);
    }
}
