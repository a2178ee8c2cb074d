//! One suite, which runs every statement of the store on both databases.

mod hosts;
mod ledger;
mod postgres;
mod records;
mod relay;
mod tenants;

use glac_testkit::Postgres;
use glac_types::{CreateSandbox, ProjectId, SandboxId};
pub use relay::Relay;

use super::*;

/// Makes two tests of each function, which is given a store and the project `default`.
macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn on_sqlite() {
                let (_dir, store, project) = $crate::store::tests::open().await;
                super::$test(store, project).await;
            }

            #[tokio::test]
            async fn on_postgres() {
                let (store, project) = $crate::store::tests::open_postgres().await;
                super::$test(store, project).await;
            }
        }
    )+};
}
pub(crate) use on_both;

/// Waits for a condition.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = std::time::Instant::now() + glac_testkit::patience();
    while !holds().await {
        assert!(std::time::Instant::now() < deadline, "it never happened that {what}");
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
}

#[track_caller]
pub fn assert_standby<T: std::fmt::Debug>(outcome: Result<T>) {
    let error = outcome.unwrap_err();
    let cause = format!("{error:?}");
    assert_eq!(Error::from(error).code, ErrorCode::Standby, "{cause}");
}

pub async fn open_postgres() -> (Store, ProjectId) {
    let store = Store::open_postgres(&Postgres::shared().fresh_url()).await.unwrap();
    let project = store.ensure_project("default").await.unwrap();
    (store, project)
}

/// Every row of a table, in a form that is the same on both databases.
pub async fn dump(store: &Store, table: &str) -> Vec<String> {
    let rows = sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}")));
    let rows = rows.fetch_all(&store.readers).await.unwrap();
    let show = |row: &AnyRow| {
        let values = row.values.iter().map(|value| match &value.kind {
            sqlx_core::any::AnyValueKind::Null(_) => "NULL".into(),
            value => format!("{value:?}"),
        });
        Vec::from_iter(values).join(" ")
    };
    let mut rows = Vec::from_iter(rows.iter().map(show));
    rows.sort();
    rows
}

pub async fn execute(store: &Store, sql: &'static str) {
    store.writer.execute(sql).await.unwrap();
}

/// A SQLite database as an earlier Glac made it.
pub async fn open_at_version(path: &Path, version: usize) -> Store {
    sqlx::any::install_default_drivers();
    let pool = sqlx::AnyPool::connect(&sqlite_url(path, "rwc")).await.unwrap();
    migrate(&mut pool.acquire().await.unwrap(), &MIGRATIONS[..version]).await.unwrap();
    let pool = Pool::Sqlite(pool);
    Store { readers: pool.clone(), writer: pool.clone(), reporters: pool }
}

pub async fn open() -> (tempfile::TempDir, Store, ProjectId) {
    let dir = tempfile::Builder::new().prefix("odd ?name#%41 ").tempdir().unwrap();
    let store = Store::open_sqlite(&dir.path().join("glac.db")).await.unwrap();
    assert!(dir.path().join("glac.db").exists());
    let project = store.ensure_project("default").await.unwrap();
    (dir, store, project)
}

pub fn row(project: &ProjectId, name: Option<&str>) -> SandboxRow {
    let settings = CreateSandbox { name: name.map(Into::into), ..CreateSandbox::default() };
    let (id, project) = (SandboxId::random(), project.clone());
    SandboxRow {
        id,
        project,
        generation: 1,
        settings,
        created_at: now(),
        forked_from: None,
        host: String::new(),
        moved: None,
        mounts: Vec::new(),
    }
}

pub async fn insert(store: &Store, row: &SandboxRow) -> Inserted {
    store.insert_sandboxes(std::slice::from_ref(row), Life::Kept, None).await.unwrap().unwrap()
}

on_both!(
    a_name_is_unique_in_its_project_until_its_sandbox_is_deleted,
    one_project_sees_nothing_of_another,
    an_update_of_an_old_generation_changes_nothing_and_cannot_undo_a_deletion,
    a_refused_create_does_not_use_up_its_idempotency_key,
    a_new_operator_key_replaces_the_old,
);

async fn a_name_is_unique_in_its_project_until_its_sandbox_is_deleted(
    store: Store,
    project: ProjectId,
) {
    let other = store.ensure_project("other").await.unwrap();
    let first = row(&project, Some("web"));
    assert_eq!(insert(&store, &first).await, Inserted::Yes);
    assert_eq!(insert(&store, &row(&project, Some("web"))).await, Inserted::NameTaken);
    assert_eq!(insert(&store, &row(&other, Some("web"))).await, Inserted::Yes);
    store.mark_deleted(&first.id).await.unwrap();
    assert_eq!(insert(&store, &row(&project, Some("web"))).await, Inserted::Yes);
}

async fn one_project_sees_nothing_of_another(store: Store, project: ProjectId) {
    let other = store.ensure_project("other").await.unwrap();
    let theirs = row(&other, Some("web"));
    insert(&store, &theirs).await;
    store.put_secret(&other, "token", "sealed").await.unwrap();

    assert_eq!(store.sandbox(&other, "web").await.unwrap(), Some(theirs.clone()));
    assert_eq!(store.sandbox(&project, "web").await.unwrap(), None);
    assert_eq!(store.sandbox(&project, theirs.id.as_str()).await.unwrap(), None);
    assert_eq!(store.sandboxes(&project, &Default::default(), 9, false).await.unwrap(), []);
    assert_eq!(store.sealed_secret(&project, "token").await.unwrap(), None);
    assert!(!store.delete_secret(&project, "token").await.unwrap());
}

async fn an_update_of_an_old_generation_changes_nothing_and_cannot_undo_a_deletion(
    store: Store,
    project: ProjectId,
) {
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

async fn a_refused_create_does_not_use_up_its_idempotency_key(store: Store, project: ProjectId) {
    let key = Idempotency { key: "k".into(), request_hash: "h".into() };
    let with_key = async |row: SandboxRow| {
        store.insert_sandboxes(&[row], Life::Kept, Some(&key)).await.unwrap()
    };
    insert(&store, &row(&project, Some("web"))).await;
    assert_eq!(with_key(row(&project, Some("web"))).await.unwrap(), Inserted::NameTaken);
    assert_eq!(with_key(row(&project, None)).await.unwrap(), Inserted::Yes);
    assert_eq!(with_key(row(&project, None)).await.unwrap(), Inserted::KeyTaken);
}

async fn a_new_operator_key_replaces_the_old(store: Store, project: ProjectId) {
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
    let old = open_at_version(&path, 3).await;
    let rows = format!(
        "INSERT INTO projects VALUES ('{project}', 'default', 'default', 5, 30);
         INSERT INTO api_keys VALUES ('{hash}', '{project}', 'operator', 5)"
    );
    old.writer.execute(AssertSqlSafe(rows)).await.unwrap();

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
