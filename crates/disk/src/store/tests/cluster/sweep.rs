//! The joint sweep, against each way in which garbage can come back into use.

use super::*;

/// A region with one host that leads sweeps and one other, and a chunk that is garbage.
fn littered() -> (Region, Fixture, Fixture, Vec<u8>) {
    let (region, chunk) = (Region::new(), noise(1, CHUNK_BYTES));
    let (lead, other) = (region.host(), region.host());
    other.drive("old", &chunk);
    other.erase("old").unwrap();
    (region, lead, other, chunk)
}

fn condemn(hosts: &[&Fixture], batch: Vec<String>) -> Vec<String> {
    hosts.iter().fold(batch, |batch, host| host.store.condemn(&batch).unwrap())
}

fn finish(hosts: &[&Fixture], condemned: &[String]) {
    hosts[0].store.delete_condemned(condemned).unwrap();
    hosts.iter().for_each(|host| host.store.pardon().unwrap());
}

fn sweep(hosts: &[&Fixture]) {
    finish(hosts, &condemn(hosts, hosts[0].store.list_garbage().unwrap()));
}

#[test]
fn a_shared_store_is_swept_only_jointly_and_keeps_what_any_host_refers_to() {
    let (region, lead, other, chunk) = littered();
    let kept = noise(2, CHUNK_BYTES);
    lead.drive("a", &kept);
    other.store.copy("a", "private").unwrap();
    lead.erase("a").unwrap();
    lead.store.collect_everywhere().unwrap();
    assert!(region.has(&chunk));

    sweep(&[&lead, &other]);
    assert!(!region.has(&chunk) && other.content("private").unwrap() == kept);
    other.store.remove_disk("private").unwrap();
    sweep(&[&lead, &other]);
    assert_eq!(region.objects(), 0);
}

#[test]
fn a_condemned_chunk_that_is_written_again_waits_for_the_pardon_across_a_restart() {
    let (region, lead, mut other, chunk) = littered();
    other.drive("a", &[0; CHUNK_BYTES]);
    let condemned = condemn(&[&lead, &other], lead.store.list_garbage().unwrap());
    other.reopen();
    assert!(other.write("a", 0, &chunk).unwrap_err().is_unavailable());
    finish(&[&lead, &other], &condemned);
    assert!(!region.has(&chunk));
    other.store.catch_up("a").unwrap();
    region.settle();
    assert!(lead.peek("a").unwrap() == chunk);
}

#[test]
fn a_cached_page_does_not_vouch_for_a_chunk_of_an_earlier_batch() {
    let (_region, lead, other, chunk) = littered();
    let mut batch = lead.store.list_garbage().unwrap();
    batch.retain(|it| it.ends_with(&Digest::of(&chunk).to_string()));
    finish(&[&lead, &other], &condemn(&[&lead, &other], batch));
    other.drive("a", &chunk);
    assert!(lead.peek("a").unwrap() == chunk);
}

#[test]
fn a_head_that_came_after_the_listing_is_spared_though_no_host_has_it() {
    let (_region, lead, other, chunk) = littered();
    let garbage = lead.store.list_garbage().unwrap();
    other.drive("a", &chunk);
    other.store.let_go("a").unwrap();
    let condemned = condemn(&[&lead, &other], garbage.clone());
    assert_eq!(condemned, garbage);
    finish(&[&lead, &other], &condemned);
    assert!(lead.peek("a").unwrap() == chunk);
}

#[test]
fn a_host_adopts_no_head_that_reaches_what_it_has_condemned_and_caches_none_of_that() {
    let (region, lead, other, chunk) = littered();
    let mut batch = lead.store.list_garbage().unwrap();
    batch.retain(|it| it.ends_with(&Digest::of(&chunk).to_string()));
    let batch = lead.store.condemn(&batch).unwrap();
    other.drive("a", &chunk);
    assert!(lead.store.copy("a", "private").unwrap_err().is_unavailable());
    assert!(lead.store.take_over("a", &[]).unwrap_err().is_unavailable());
    other.erase("a").unwrap();
    finish(&[&lead, &other], &other.store.condemn(&batch).unwrap());
    assert!(!region.has(&chunk));
    lead.drive("b", &chunk);
    assert!(other.peek("b").unwrap() == chunk);
}

#[test]
fn a_pardon_does_not_free_what_a_sweep_that_failed_may_still_delete() {
    let (_region, lead, other, chunk) = littered();
    other.drive("a", &[0; CHUNK_BYTES]);
    condemn(&[&lead, &other], lead.store.list_garbage().unwrap());
    sweep(&[&lead, &other]);
    other.store.pardon().unwrap();
    assert!(other.write("a", 0, &chunk).unwrap_err().is_unavailable());
}

#[test]
fn nothing_is_deleted_late_or_without_a_tenure_or_after_a_restart_or_a_pardon() {
    let mishaps: [fn(&mut Fixture); 4] = [
        |it| it.store.lead.lock().as_mut().unwrap().deadline = Tenure::now(),
        |it| it.run_out(),
        |it| it.reopen(),
        |it| it.store.pardon().unwrap(),
    ];
    for (number, mishap) in mishaps.into_iter().enumerate() {
        let (region, mut lead, other, chunk) = littered();
        let condemned = condemn(&[&lead, &other], lead.store.list_garbage().unwrap());
        mishap(&mut lead);
        assert_eq!(lead.store.delete_condemned(&condemned).is_ok(), number == 3);
        assert!(region.has(&chunk));
    }
}

#[test]
fn a_batch_is_of_one_listing() {
    let (_region, lead, _other, chunk) = littered();
    let mixed = [(); 2].map(|()| lead.store.list_garbage().unwrap()).concat();
    for batch in [mixed, vec![Digest::of(&chunk).to_string()]] {
        assert!(lead.store.condemn(&batch).unwrap_err().to_string().contains("list of garbage"));
    }
}

#[test]
fn a_shared_head_that_one_host_has_removed_is_dropped_by_the_others() {
    let (region, lead, other, chunk) = littered();
    lead.import("root", &chunk).unwrap();
    lead.store.share("image", &["root".into()], None).unwrap();
    lead.store.catch_up("image").unwrap();
    lead.store.remove_snapshot("root").unwrap();
    other.erase("image").unwrap();
    sweep(&[&lead, &other]);
    assert!(region.objects() == 0 && !lead.has_trace_of("image"));
}
