//! What only a database that is far away can do.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::join_all;
use sqlx::query_scalar;

use super::*;

async fn is_well(store: &Store) -> bool {
    let is_read = store.plans().await.is_ok() && store.report().await.is_ok();
    is_read && store.ensure_project("default").await.is_ok()
}

#[tokio::test]
async fn calls_get_standby_while_the_server_is_down_or_read_only_and_work_again_after() {
    let server = Postgres::start();
    let store = Store::open_postgres(&server.url()).await.unwrap();
    for end in [Postgres::kill, Postgres::stop] {
        assert!(is_well(&store).await);
        end(&server);
        for _ in 0..2 {
            assert_standby(store.plans().await);
            assert_standby(store.ensure_project("other").await);
            assert_standby(store.report().await);
        }
        server.restart();
    }

    assert!(is_well(&store).await);
    server.sql("ALTER SYSTEM SET default_transaction_read_only = on");
    server.sql("SELECT pg_reload_conf()");
    eventually("it is read-only", async || store.ensure_project("default").await.is_err()).await;
    assert_standby(store.ensure_project("other").await);
    assert_standby(store.plans().await);

    server.sql("ALTER SYSTEM RESET ALL");
    let certificate = server.offer_tls();
    assert!(is_well(&store).await);

    let url = format!("{}?sslmode=verify-full", server.url());
    let untrusted = Store::open_postgres(&url).await.unwrap_err();
    assert!(!is_outage(untrusted.as_ref()), "{untrusted:#}");
    assert!(format!("{untrusted:#}").contains("certificate"), "{untrusted:#}");
    let url = format!("{url}&sslrootcert={}", certificate.display());
    let store = Store::open_postgres(&url).await.unwrap();
    let is_encrypted = query_scalar("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()");
    assert!(matches!(is_encrypted.fetch_one(&store.writer).await, Ok(true)));
}

#[tokio::test]
async fn silence_gives_standby_to_all_that_wait_and_lands_no_write_but_slow_work_is_waited_for() {
    let (relay, direct) = Relay::new().await;
    let (store, other) = (Store::open_postgres(&relay.url), Store::open_postgres(&direct));
    let (store, other) = (store.await.unwrap(), other.await.unwrap());
    assert!(is_well(&store).await);

    relay.is_silent.send_replace(true);
    let (reads, writes, slow) = tokio::join!(
        join_all((0..50).map(|_| store.plans())),
        join_all((0..50).map(|_| store.ensure_project("late"))),
        other.readers.execute("SELECT pg_sleep(4.5)"),
    );
    reads.into_iter().for_each(assert_standby);
    writes.into_iter().for_each(assert_standby);
    slow.unwrap();

    relay.is_silent.send_replace(false);
    assert!(is_well(&store).await);
    assert_eq!(store.all_projects().await.unwrap().len(), 1);
}

#[tokio::test]
async fn reading_a_row_takes_one_round_trip() {
    let (relay, _) = Relay::new().await;
    let store = Store::open_postgres(&relay.url).await.unwrap();
    let project = store.ensure_project("default").await.unwrap();
    insert(&store, &row(&project, Some("web"))).await;
    store.sandbox(&project, "web").await.unwrap();

    relay.requests.store(0, SeqCst);
    for _ in 0..20 {
        assert!(store.sandbox(&project, "web").await.unwrap().is_some());
    }
    assert_eq!(relay.requests.load(SeqCst), 20);
}

#[tokio::test]
async fn a_call_that_is_abandoned_or_fails_leaves_nothing_for_the_next() {
    let (store, _) = open_postgres().await;
    let failing = "DELETE FROM prices; SELECT pg_sleep(0.1); SELECT 1 / 0";
    let abandoned = tokio::time::timeout(Duration::from_millis(20), store.writer.execute(failing));
    assert!(!matches!(abandoned.await, Ok(Ok(_))));
    store.ensure_project("other").await.unwrap();

    let mut transaction = store.writer.begin().await.unwrap();
    transaction.execute("DELETE FROM prices; SELECT 1 / 0").await.unwrap_err();
    transaction.commit().await.unwrap_err();
    store.ensure_project("third").await.unwrap();
    store.prices().await.unwrap();
}

#[tokio::test]
async fn every_text_column_is_sorted_by_its_bytes() {
    let (store, _) = open_postgres().await;
    let is_dictionary = query_scalar("SELECT 'a-c' > 'ab'").fetch_one(&store.readers);
    assert!(matches!(is_dictionary.await, Ok(true)));
    let others = query_scalar(
        "SELECT column_name::TEXT FROM information_schema.columns
         WHERE table_schema = 'public' AND table_name <> '_sqlx_migrations'
            AND data_type NOT IN ('bigint', 'double precision')
            AND collation_name IS DISTINCT FROM 'C'",
    );
    let others: Vec<String> = others.fetch_all(&store.readers).await.unwrap();
    assert_eq!(others, [""; 0]);
}

#[tokio::test]
async fn no_error_shows_the_password() {
    let address = Postgres::shared().address();
    for (url, cause) in [
        (format!("postgres://glac:hunter2@{address}/glac"), "password authentication failed"),
        (format!("postgres://glac@{address}/glac?password=hunter2"), "password authentication"),
        (format!("postgres://glac:hunter2@{address}/glac?sslmode=require"), "TLS"),
        (format!("postgres://glac:hunter2@{address}/glac?sslmode=odd"), "ssl_mode"),
        (format!("postgres://glac:a/hunter2@{address}/glac"), "percent-encoded"),
        (format!("postgres://glac:1@{address}/hunter2@{address}/glac"), "percent-encoded"),
        (format!("postgres://glac:1@{address}?hunter2@{address}/glac"), "percent-encoded"),
        (format!("postgres://glac:1@{address}#hunter2@{address}/glac"), "percent-encoded"),
        (format!("mysql://glac:hunter2@{address}/glac"), "postgres://USER"),
        ("password=hunter2".into(), "postgres://USER"),
    ] {
        let error = Store::open_postgres(&url).await.unwrap_err();
        let shown = format!("{error:#} {error:#?}");
        assert!(shown.contains(cause) && !shown.contains("hunter2"), "{shown}");
        assert!(!is_outage(error.as_ref()), "{shown}");
    }
    let (store, _) = open_postgres().await;
    assert!(!format!("{store:?}").contains(Postgres::PASSWORD));
}
