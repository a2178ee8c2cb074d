use std::sync::atomic::Ordering::SeqCst;

use glac_testkit::{Postgres, slowness};
use tokio::task::JoinHandle;

use super::*;
use crate::store::tests::{Relay, assert_standby, eventually, execute};

/// For a test that waits for one to run out.
fn short() -> Duration {
    Duration::from_secs(3) * slowness()
}

/// Longer than any test waits.
const LONG: Duration = Duration::from_hours(1);

async fn lead(url: &str, holder: &str, lease: Duration) -> Leadership {
    let turn = timeout(glac_testkit::patience(), Leadership::await_turn(url, holder, lease));
    turn.await.unwrap().unwrap()
}

fn stand_by(url: String, holder: &'static str, lease: Duration) -> JoinHandle<Leadership> {
    tokio::spawn(async move { lead(&url, holder, lease).await })
}

async fn beats(url: &str) -> i64 {
    let mut seat = Seat::open(&Server::at(url).unwrap()).await.unwrap();
    seat.read().await.unwrap().unwrap().beat
}

async fn projects(leadership: &Leadership) -> Vec<String> {
    let rows = leadership.store().all_projects().await.unwrap();
    rows.into_iter().map(|row| row.name).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_standby_waits_while_the_leader_beats_and_leads_only_once_that_has_let_go() {
    let (relay, direct) = Relay::new().await;
    let first = lead(&relay.url, "a", short()).await;
    let (second, before) = (stand_by(direct.clone(), "b", short()), beats(&direct).await);
    let outlasted = async || beats(&direct).await > before + 12;
    eventually("it has beaten for more than a lease", outlasted).await;
    assert!(first.is_held() && !second.is_finished());

    relay.is_silent.send_replace(true);
    let second = second.await.unwrap();
    assert!(!first.is_held() && second.is_held());
    assert_eq!((first.term(), second.term()), (1, 2));
    first.lost().await;

    relay.is_silent.send_replace(false);
    assert_standby(first.store().ensure_project("late").await);
    assert!(!first.is_held());
}

#[tokio::test]
async fn a_restart_leads_at_once_and_the_earlier_runs_writes_cannot_land() {
    let (relay, direct) = Relay::new().await;
    let first = lead(&relay.url, "a", LONG).await;
    let store = first.store();
    store.ensure_project("early").await.unwrap();

    relay.holds_commit.store(true, SeqCst);
    let late = tokio::spawn(async move { store.ensure_project("late").await });
    eventually("its commit is on its way", async || *relay.is_silent.borrow()).await;
    let second = lead(&direct, "a", LONG).await;
    relay.is_silent.send_replace(false);
    assert_standby(late.await.unwrap());
    assert_standby(first.store().ensure_project("later").await);
    first.lost().await;

    assert_eq!(projects(&second).await, ["early"]);
    second.store().ensure_project("new").await.unwrap();
    assert!(second.is_held() && second.term() == 2);
}

#[tokio::test]
async fn a_deposed_leader_that_connects_again_neither_writes_nor_disturbs_its_successor() {
    let url = Postgres::shared().fresh_url();
    let server = Server::at(&url).unwrap();
    let mut seat = Seat::open(&server).await.unwrap();
    assert_eq!(seat.read().await.unwrap(), None);
    let deposed = Arc::new(seat.take(None, "a").await.unwrap().unwrap());
    assert!(seat.take(None, "b").await.unwrap().is_none());
    let leader = lead(&url, "a", LONG).await;
    let error = Store::open_for(&deposed, &server).await.unwrap_err();
    assert!(format!("{error:#}").contains("has taken over"), "{error:#}");
    leader.store().ensure_project("default").await.unwrap();
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_ends_the_term_so_that_it_is_not_made_twice() {
    let (relay, direct) = Relay::new().await;
    let first = lead(&relay.url, "a", LONG).await;
    relay.cuts_commit.store(true, SeqCst);
    assert_standby(first.store().ensure_project("unsure").await);
    assert!(!first.is_held());
    assert_standby(first.store().ensure_project("again").await);
    assert_eq!(projects(&lead(&direct, "a", LONG).await).await, ["unsure"]);
}

#[tokio::test]
async fn a_database_that_has_gone_back_ends_the_term() {
    let url = Postgres::shared().fresh_url();
    let leader = lead(&url, "a", LONG).await;
    execute(&leader.store(), "UPDATE leadership SET beat = -9").await;
    timeout(glac_testkit::patience(), leader.lost()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_outlasts_a_restart_of_its_database_and_a_standby_leads_on_the_promoted_replica() {
    let primary = Postgres::start();
    let replica = primary.replica();
    let second = stand_by(replica.url(), "b", short());
    primary.stop();
    let first = stand_by(primary.url(), "a", LONG);
    primary.restart();
    let first = first.await.unwrap();

    primary.restart();
    let before = beats(&primary.url()).await;
    eventually("it beats again", async || beats(&primary.url()).await > before).await;
    first.store().ensure_project("kept").await.unwrap();
    assert!(first.is_held());

    replica.catch_up_with(&primary);
    primary.kill();
    assert!(!second.is_finished());
    let promoted_at = uptime();
    replica.promote();
    let second = second.await.unwrap();
    assert!(uptime() - promoted_at > short(), "time as a replica was counted");
    assert_eq!((projects(&second).await, second.term()), (vec!["kept".into()], 2));
}

#[tokio::test]
async fn what_waiting_cannot_mend_is_an_error_and_deposes_nobody() {
    let url = Postgres::shared().fresh_url();
    let leader = lead(&url, "a", LONG).await;
    let later = "INSERT INTO _sqlx_migrations VALUES (99, 'later', now(), TRUE, '', 0)";
    execute(&leader.store(), later).await;
    for (url, cause) in [
        ("localhost:5432".into(), "postgres://USER"),
        (url.replace(Postgres::PASSWORD, "wrong"), "password authentication failed"),
        (format!("{url}_missing"), "does not exist"),
        (url, "version 99"),
    ] {
        let error = Leadership::await_turn(&url, "a", LONG).await.unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
    leader.store().ensure_project("default").await.unwrap();
}
