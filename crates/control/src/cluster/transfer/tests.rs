use std::time::Duration;

use glac_testkit::Postgres;

use super::*;
use crate::Leadership;
use crate::cluster::share_keys;
use crate::store::Store;
use crate::store::tests::{dump, execute, insert, open, open_at_version, row};

fn give_key(dir: &Path) {
    std::fs::write(dir.join("secrets.key"), glac_types::random_bytes()).unwrap();
}

async fn refusal(dir: &Path, url: &str) -> String {
    format!("{:#}", transfer(dir, url).await.unwrap_err())
}

#[tokio::test]
async fn every_row_arrives_as_it_was_and_the_source_is_not_changed() {
    let ((live, source, project), url) = (open().await, Postgres::shared().fresh_url());
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    give_key(dir);
    insert(&source, &row(&project, Some("web"))).await;
    source.put_secret(&project, "token", "sealed").await.unwrap();
    let rows = "DELETE FROM plans WHERE name = 'free'; UPDATE prices SET cpu_hour_usd = 2;
        INSERT INTO originals SELECT 'o', id, 'k', NULL, 'é' || char(0, 1), 1, hex(zeroblob(600000))
            FROM projects;
        INSERT INTO mounts SELECT 'o', id, NULL FROM sandboxes;
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1500)
            INSERT INTO events SELECT 'p', i, 't', i << 40, 's', '{}' FROM n";
    execute(&source, rows).await;
    // As a server leaves them, which has no orderly exit.
    let names = ["glac.db", "glac.db-wal"];
    for name in names {
        std::fs::copy(live.path().join(name), dir.join(name)).unwrap();
    }
    let files = || names.map(|name| std::fs::read(dir.join(name)).unwrap());
    let before = files();

    let Transferred { installation, rows } = transfer(dir, &url).await.unwrap();
    assert!(files() == before);
    assert_eq!((installation, rows["events"], rows["plans"]), (project, 1500, 1));
    let leader = Leadership::await_turn(&url, "a", Duration::from_hours(1)).await.unwrap();
    let target = leader.store();
    for table in rows.keys().filter(|table| *table != "keyring") {
        assert!(dump(&target, table).await == dump(&source, table).await, "{table} differs");
    }
    // References are enforced again.
    target.put_secret(&ProjectId::random(), "token", "sealed").await.unwrap_err();

    // The keys are in the folder, and only it can put them in the database.
    let new = tempfile::tempdir().unwrap();
    let share = async |dir: &Path| share_keys(&target, &[1; 32], dir, &dir.join("admin.key")).await;
    assert!(
        share(new.path()).await.unwrap_err().to_string().contains("that machine's data folder")
    );
    share(dir).await.unwrap();
    share(new.path()).await.unwrap();

    target.ensure_project("newer").await.unwrap();
    assert!(refusal(dir, &url).await.contains("has been transferred to it already"));
    assert_eq!(target.all_projects().await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_failed_transfer_can_be_repeated_and_an_earlier_schema_is_brought_up_to_date() {
    let (dir, url) = (tempfile::tempdir().unwrap(), Postgres::shared().fresh_url());
    assert!(refusal(dir.path(), &url).await.contains("nothing to transfer"));
    give_key(dir.path());
    let source = open_at_version(&dir.path().join("glac.db"), 3).await;
    let rows = "INSERT INTO projects VALUES ('prj-aaaaaaaaaaaaaaaaaaaa', 'default', 'default', 5, 30);
        INSERT INTO api_keys SELECT 'bbbbbbbbbbbbbbbbbbbbbb', id, 'operator', 'damaged' FROM projects";
    execute(&source, rows).await;
    assert!(refusal(dir.path(), &url).await.contains("copying api_keys"));

    execute(&source, "UPDATE api_keys SET created_at = 5").await;
    transfer(dir.path(), &url).await.unwrap();
    let keys = Store::open_postgres(&url).await.unwrap().all_keys().await.unwrap();
    assert_eq!(keys[0].id.as_str(), "key-bbbbbbbbbbbbbbbbbbbb");
}

#[tokio::test]
async fn a_database_that_is_anothers_is_refused_untouched() {
    let ((dir, _source, _), url) = (open().await, Postgres::shared().fresh_url());
    give_key(dir.path());
    let theirs = Store::open_postgres(&url).await.unwrap();
    assert!(refusal(dir.path(), &url).await.contains("a control plane has been started on it"));
    let id = theirs.ensure_project("default").await.unwrap();
    assert!(refusal(dir.path(), &url).await.contains(&format!("another installation, {id}")));
    assert_eq!(theirs.ensure_project("default").await.unwrap(), id);
}
