//! Fencing, names that change hands, and things that are shared.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use rustix::fs::{CWD, FileType, Mode};

use super::*;

/// Runs `action`, and has `check` answer each of its readings of the tenure, through a pipe.
fn at_each_check<T: Send>(
    host: &Fixture,
    action: impl FnOnce() -> T + Send,
    mut check: impl FnMut() -> Tenure,
) -> T {
    let (path, next, scratch) = (host.path("tenure.json"), host.path("next"), host.path("scratch"));
    let lay_pipe = || {
        rustix::fs::mknodat(CWD, &next, FileType::Fifo, Mode::RWXU, 0).unwrap();
        fs::rename(&next, &path).unwrap();
    };
    lay_pipe();
    thread::scope(|scope| {
        let action = scope.spawn(action);
        while !action.is_finished() {
            match fs::File::options().write(true).custom_flags(libc::O_NONBLOCK).open(&path) {
                Ok(mut pipe) => {
                    lay_pipe();
                    check().write(&scratch).unwrap();
                    pipe.write_all(&fs::read(scratch.join("tenure.json")).unwrap()).unwrap();
                }
                Err(_) => thread::yield_now(),
            }
        }
        host.run_out();
        action.join().unwrap()
    })
}

fn lasting(epoch: u64, is_valid: bool) -> Tenure {
    Tenure { epoch, until: if is_valid { Duration::MAX } else { Duration::ZERO } }
}

#[test]
fn a_head_has_its_epoch_in_its_key_and_outranks_those_from_before_the_store_was_shared() {
    let host = Fixture::with_bucket();
    host.drive("a", b"first");
    let keys = || files_in(&host.in_bucket("heads"));
    let key = || keys()[0].file_name().unwrap().to_str().unwrap().to_owned();
    assert!(key().len() == 20 && key().parse::<u64>().is_ok());
    host.grant(7);
    host.write("a", 0, b"later").unwrap();
    while keys().len() > 1 {
        thread::yield_now();
    }
    assert!(key().starts_with("00000000000000000007-"), "{}", key());
}

#[test]
fn no_head_is_put_or_deleted_without_a_tenure_and_both_are_once_it_is_back() {
    let region = Region::new();
    let (host, other) = (region.host(), region.host());
    ["a", "b"].iter().for_each(|name| host.drive(name, b"first"));
    host.run_out();
    assert!(host.write("a", 0, b"later").unwrap_err().is_unavailable());
    assert!(host.erase("b").unwrap_err().is_unavailable());
    assert!(host.store.take_over("a", &[]).unwrap_err().is_unavailable());
    assert!(["a", "b"].iter().all(|name| other.peek(name).unwrap() == b"first"));

    host.grant(2);
    host.store.catch_up_with_all().unwrap();
    region.settle();
    assert_eq!(other.peek("a").unwrap(), b"later");
    assert!(other.peek("b").unwrap_err().is_not_found());
}

#[test]
fn a_flush_is_not_acknowledged_if_the_tenure_runs_out_during_its_put() {
    let region = Region::new();
    let host = region.host();
    host.drive("a", b"first");
    let before = host.versions("a");
    let check = || lasting(1, host.versions("a") == before);
    let flushed = at_each_check(&host, || host.write("a", 0, b"later"), check);
    assert!(flushed.unwrap_err().is_unavailable());
    assert_eq!(host.versions("a").len(), 2, "it has arrived, and has retired nothing");
    assert!(host.store.standing("a").unwrap().behind.is_some());
}

#[test]
fn letting_go_stops_a_send_that_would_have_gone_on_under_the_next_epoch() {
    // The tenure is read before the objects are sent, and again for the head's key.
    for at_check in 0..2 {
        let region = Region::new();
        let host = region.host();
        host.drive("a", b"first");
        let (before, mut checks) = (host.versions("a"), 0..);
        let check = || {
            (checks.next() == Some(at_check)).then(|| host.store.let_go("a").unwrap());
            lasting(2, true)
        };
        assert!(at_each_check(&host, || host.write("a", 0, b"later"), check).is_err());
        assert!(host.versions("a") == before && !host.has_trace_of("a"));
    }
}

#[test]
fn a_stale_hosts_late_put_retirement_and_removal_leave_the_new_owners_head() {
    let region = Region::new();
    let (stale, owner, third) = (region.host(), region.host(), region.host());
    stale.drive("a", b"first");
    owner.grant(2);
    owner.store.take_over("a", &[]).unwrap().unwrap();
    region.settle();
    let owners = owner.versions("a");

    // Its tenure is left valid, as it was when these requests set out.
    stale.write("a", 0, b"stale").unwrap();
    assert!(stale.versions("a").len() == 2 && stale.versions("a").ends_with(&owners));
    assert_eq!(third.peek("a").unwrap(), b"first");
    stale.erase("a").unwrap();
    assert_eq!(owner.versions("a"), owners);
    assert!(stale.store.take_over("a", &[]).unwrap_err().is_unavailable());
    assert!(owner.store.recall_disk("a").unwrap() && owner.content("a").unwrap() == b"first");
}

#[test]
fn a_first_head_that_arrives_after_its_name_was_taken_over_does_not_count() {
    let region = Region::new();
    let (stale, owner) = (region.host(), region.host());
    stale.drive("template", b"stale");
    owner.grant(2);
    assert_eq!(owner.store.take_over("a", &[]).unwrap(), None);

    let (bucket, image) = (stale.store.bucket().unwrap(), stale.store.commons.heads());
    let part = image.sent("template").unwrap().unwrap().parts.remove("template").unwrap();
    let head = head::Head::new([("a".into(), part)].into());
    bucket.put_head("a", Version::after(None, 1), head.encode().unwrap()).unwrap();
    assert!(!owner.store.recall_disk("a").unwrap());
    owner.erase("a").unwrap();
    assert_eq!(owner.versions("a"), []);
}

#[test]
fn taking_over_replaces_what_is_here_and_keeps_the_time_of_the_state() {
    let region = Region::new();
    let (mut first, second) = (region.host(), region.host());
    let began = std::time::SystemTime::now() - Duration::from_micros(1);
    first.drive("a", b"first");
    first.run_out();
    first.write("a", 0, b"never").unwrap_err();
    second.grant(2);
    let stored_at = second.store.take_over("a", &[]).unwrap().unwrap();
    assert!(stored_at >= began && second.store.recall_disk("a").unwrap());
    region.settle();
    second.store.catch_up("a").unwrap();
    second.run_out();
    second.store.let_go("a").unwrap();
    assert!(!second.has_trace_of("a"));

    first.reopen();
    first.grant(3);
    assert_eq!(first.store.take_over("a", &[]).unwrap(), Some(stored_at));
    assert!(first.store.recall_disk("a").unwrap() && first.content("a").unwrap() == b"first");
}

#[test]
fn the_highest_head_in_any_region_is_taken_over_whole() {
    let (eu, na, ap) = (Region::new(), Region::new(), Region::new());
    let (in_eu, in_na, in_ap) = (eu.host(), na.host(), ap.host());
    let mut content = noise(1, 3 * CHUNK_BYTES);
    in_eu.drive("a", &content);
    in_na.grant(2);
    let stored_at = in_na.store.take_over("a", &[eu.location(), ap.location()]).unwrap();
    assert!(stored_at.is_some() && in_na.store.recall_disk("a").unwrap());
    in_na.write("a", CHUNK, b"patch").unwrap();
    content[CHUNK_BYTES..][..5].copy_from_slice(b"patch");
    na.settle();

    in_ap.grant(3);
    let (gone, others) = (Region::new(), [eu.location(), na.location()]);
    let unanswered = in_ap.store.take_over("a", &[eu.location(), gone.location()]);
    assert!(unanswered.unwrap_err().is_unavailable() && in_ap.versions("a").is_empty());
    in_ap.store.take_over("a", &others).unwrap().unwrap();

    in_eu.store.forget_elsewhere("a", &[ap.location()]).unwrap();
    in_ap.store.forget_elsewhere("a", &others).unwrap();
    assert!(in_eu.versions("a").is_empty() && in_na.versions("a").is_empty());
    assert!(ap.host().peek("a").unwrap() == content);
}

#[test]
fn only_another_store_of_the_same_installation_is_elsewhere() {
    let (own, foreign, stranger) = (Region::new(), Region::new(), Fixture::new());
    let host = own.host();
    host.drive("a", b"first");
    stranger.store.tie(Some(foreign.location()), "them").unwrap();
    for (region, cause) in [(&own, "own object store"), (&foreign, "another installation")] {
        let said = host.store.forget_elsewhere("a", &[region.location()]).unwrap_err().to_string();
        assert!(said.contains(cause), "{said}");
    }
    assert_eq!(host.versions("a").len(), 1);
}

#[test]
fn another_hosts_disk_is_copied_and_measured_as_it_is_now_and_can_be_removed() {
    let region = Region::new();
    let (owner, other) = (region.host(), region.host());
    owner.grant(2);
    owner.drive("a", &[0; 2 * CHUNK_BYTES]);
    for chunks in 1..=2 {
        let content = noise(chunks, usize::from(chunks) * CHUNK_BYTES);
        owner.write("a", 0, &content).unwrap();
        region.settle();
        assert!(other.peek("a").unwrap().starts_with(&content));
        assert_eq!(other.store.standing("a").unwrap().bytes, content.len() as u64);
        assert!(!other.has_trace_of("a"));
    }
    assert!(other.erase("a").unwrap_err().is_unavailable(), "it has yet to hear of that epoch");
    other.grant(2);
    other.store.catch_up("a").unwrap();
    assert_eq!(other.versions("a"), []);
}

#[test]
fn what_is_shared_is_recalled_in_any_region_with_its_holes() {
    let (eu, na, gone) = (Region::new(), Region::new(), Region::new());
    let (maker, dir, content) = (eu.host(), TempDir::new().unwrap(), noise(1, 2 * CHUNK_BYTES));
    maker.import("root", &content).unwrap();
    let memory = fs::File::create(dir.path().join("memory")).unwrap();
    (0..8).for_each(|n| memory.write_all_at(&noise(n, 5000), u64::from(n) * 2 * CHUNK).unwrap());
    maker.store.share("template", &["root".into()], Some(dir.path())).unwrap();
    maker.store.catch_up("template").unwrap();
    maker.store.share("template", &["missing".into()], None).unwrap();
    assert!(!maker.store.commons.backlog.names().contains(&"template".into()));

    let far = na.host();
    assert!(!far.store.recall_shared("template", None, &[]).unwrap());
    let unanswered = far.store.recall_shared("template", None, &[gone.location()]);
    assert!(unanswered.unwrap_err().is_unavailable());
    let others = [gone.location(), eu.location()];
    for (host, elsewhere) in [(eu.host(), &others[..1]), (far, &others), (na.host(), &[])] {
        let files = host.path("files");
        assert!(host.store.recall_shared("template", Some(&files), elsewhere).unwrap());
        let [original, copy] = [dir.path(), &files].map(|dir| dir.join("memory"));
        assert!(fs::read(original).unwrap() == fs::read(&copy).unwrap());
        assert_eq!(copy.metadata().unwrap().blocks() * 512, 8 * 2 * BLOCK);
        host.store.create("a", "root").unwrap();
        assert!(host.content("a").unwrap() == content);
    }
}

#[test]
fn of_two_hosts_that_share_one_name_each_keeps_its_own_and_a_third_gets_one() {
    let region = Region::new();
    let hosts = [region.host(), region.host(), region.host()];
    hosts[0].grant(2);
    for (host, content) in hosts.iter().zip([b"one", b"two"]) {
        host.import("root", content).unwrap();
        host.store.share("image", &["root".into()], None).unwrap();
        host.store.catch_up("image").unwrap();
    }
    for (host, content) in hosts.iter().zip([b"one", b"two", b"one"]) {
        assert!(host.store.recall_shared("image", None, &[]).unwrap());
        host.store.create("a", "root").unwrap();
        assert_eq!(host.content("a").unwrap(), content);
    }
}
