use glac_types::{CreateSandbox, ProjectId, SandboxId};

use super::*;

pub async fn open() -> (tempfile::TempDir, Store, ProjectId) {
    let dir = tempfile::Builder::new().prefix("odd ?name#%41 ").tempdir().unwrap();
    let store = Store::open_sqlite(&dir.path().join("glac.db")).await.unwrap();
    assert!(dir.path().join("glac.db").exists());
    let project = store.ensure_project("default").await.unwrap();
    (dir, store, project)
}

fn row(project: &ProjectId, name: Option<&str>) -> SandboxRow {
    let settings = CreateSandbox { name: name.map(Into::into), ..CreateSandbox::default() };
    let (id, project) = (SandboxId::random(), project.clone());
    SandboxRow {
        id,
        project,
        generation: 1,
        settings,
        created_at: now(),
        forked_from: None,
        mounts: Vec::new(),
    }
}

async fn insert(store: &Store, row: &SandboxRow) -> Inserted {
    store.insert_sandboxes(std::slice::from_ref(row), Life::Kept, None).await.unwrap().unwrap()
}

#[tokio::test]
async fn a_name_is_unique_in_its_project_until_its_sandbox_is_deleted() {
    let (_dir, store, project) = open().await;
    let other = store.ensure_project("other").await.unwrap();
    let first = row(&project, Some("web"));
    assert_eq!(insert(&store, &first).await, Inserted::Yes);
    assert_eq!(insert(&store, &row(&project, Some("web"))).await, Inserted::NameTaken);
    assert_eq!(insert(&store, &row(&other, Some("web"))).await, Inserted::Yes);
    store.mark_deleted(&first.id).await.unwrap();
    assert_eq!(insert(&store, &row(&project, Some("web"))).await, Inserted::Yes);
}

#[tokio::test]
async fn one_project_sees_nothing_of_another() {
    let (_dir, store, project) = open().await;
    let other = store.ensure_project("other").await.unwrap();
    let theirs = row(&other, Some("web"));
    insert(&store, &theirs).await;
    store.put_secret(&other, "token", "sealed").await.unwrap();

    assert_eq!(store.sandbox(&other, "web").await.unwrap(), Some(theirs.clone()));
    assert_eq!(store.sandbox(&project, "web").await.unwrap(), None);
    assert_eq!(store.sandbox(&project, theirs.id.as_str()).await.unwrap(), None);
    assert_eq!(store.sandboxes(&project, &Default::default(), 9).await.unwrap(), []);
    assert_eq!(store.sealed_secret(&project, "token").await.unwrap(), None);
    assert!(!store.delete_secret(&project, "token").await.unwrap());
}

#[tokio::test]
async fn an_update_of_an_old_generation_changes_nothing_and_cannot_undo_a_deletion() {
    let (_dir, store, project) = open().await;
    let mut sandbox = row(&project, None);
    insert(&store, &sandbox).await;
    sandbox.settings.name = Some("web".into());
    assert_eq!(store.update_sandbox(&sandbox).await.unwrap(), Updated::Yes);
    assert_eq!(store.update_sandbox(&sandbox).await.unwrap(), Updated::Stale);

    let current = store.sandbox(&project, "web").await.unwrap().unwrap();
    store.mark_deleted(&current.id).await.unwrap();
    assert_eq!(store.update_sandbox(&current).await.unwrap(), Updated::Stale);
    assert_eq!(store.sandbox(&project, "web").await.unwrap(), None);
}

#[tokio::test]
async fn a_refused_create_does_not_use_up_its_idempotency_key() {
    let (_dir, store, project) = open().await;
    let key = Idempotency { key: "k".into(), request_hash: "h".into() };
    let with_key = async |row: SandboxRow| {
        store.insert_sandboxes(&[row], Life::Kept, Some(&key)).await.unwrap()
    };
    insert(&store, &row(&project, Some("web"))).await;
    assert_eq!(with_key(row(&project, Some("web"))).await.unwrap(), Inserted::NameTaken);
    assert_eq!(with_key(row(&project, None)).await.unwrap(), Inserted::Yes);
    assert_eq!(with_key(row(&project, None)).await.unwrap(), Inserted::KeyTaken);
}

#[tokio::test]
async fn a_new_operator_key_replaces_the_old() {
    let (_dir, store, project) = open().await;
    for hash in ["old", "new", "new"] {
        store.set_operator_key(&project, hash).await.unwrap();
    }
    let [key] = &store.all_keys().await.unwrap()[..] else { panic!("not one key") };
    assert_eq!((&*key.hash, &key.project, key.is_operator), ("new", &project, true));
}

#[tokio::test]
async fn a_database_from_before_plans_had_limits_keeps_its_projects_and_keys() {
    let (dir, project, hash) = (tempfile::tempdir().unwrap(), ProjectId::random(), "0a".repeat(32));
    let path = dir.path().join("glac.db");
    sqlx::any::install_default_drivers();
    let old = AnyPool::connect(&format!("sqlite:{}?mode=rwc", path.display())).await.unwrap();
    migrate(&old, &MIGRATIONS[..3]).await.unwrap();
    let rows = format!(
        "INSERT INTO projects VALUES ('{project}', 'default', 'default', 5, 30);
         INSERT INTO api_keys VALUES ('{hash}', '{project}', 'operator', 5)"
    );
    old.execute(sqlx::AssertSqlSafe(rows)).await.unwrap();
    old.close().await;

    let store = Store::open_sqlite(&path).await.unwrap();
    let (projects, keys) = (store.all_projects().await.unwrap(), store.all_keys().await.unwrap());
    assert_eq!((&projects[0].id, projects[0].delete_after_idle_days), (&project, Some(30)));
    assert_eq!((&keys[0].hash, keys[0].is_operator), (&hash, true));
}

#[tokio::test]
async fn a_database_from_a_later_version_is_refused_untouched() {
    let (dir, store, _) = open().await;
    let later =
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
        VALUES (99, 'later', TRUE, x'00', 0)";
    store.writer.execute(later).await.unwrap();
    let error = Store::open_sqlite(&dir.path().join("glac.db")).await.unwrap_err();
    assert!(format!("{error:#}").contains("version 99"), "{error:#}");
}
