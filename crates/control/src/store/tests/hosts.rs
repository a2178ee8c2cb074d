//! Hosts, and what is on each.

use std::net::Ipv4Addr;
use std::time::Duration;

use glac_cluster::lease::Lease;
use glac_host::{Move, MoveReason};
use glac_types::Region;

use super::*;

on_both!(
    a_host_is_rewritten_under_its_name_until_it_is_deleted,
    the_epoch_rises_even_faster_than_the_clock,
    the_first_host_inherits_the_sandboxes_and_a_move_takes_one_away,
    homes_and_addresses_go_when_what_they_are_of_has,
);

async fn a_host_is_rewritten_under_its_name_until_it_is_deleted(store: Store, _: ProjectId) {
    let mut host = HostRow {
        name: "h1".into(),
        region: Region::Eu,
        identity: None,
        sealed_store: None,
        overlay: "127.0.0.1:4790".parse().unwrap(),
        lease: Lease::new(Duration::from_secs(15)),
        standing: Standing::Active,
    };
    store.put_host(&host).await.unwrap();
    host.standing = Standing::Lost;
    store.put_host(&host).await.unwrap();
    assert_eq!(store.hosts().await.unwrap(), [host]);
    store.delete_host("h1").await.unwrap();
    assert_eq!(store.hosts().await.unwrap(), []);
}

async fn the_epoch_rises_even_faster_than_the_clock(store: Store, _: ProjectId) {
    let (before, first) = (now().as_millisecond() as u64, store.raise_epoch().await.unwrap());
    assert!(first >= before);
    execute(&store, "UPDATE epoch SET epoch = epoch + 1000000000").await;
    assert_eq!(store.raise_epoch().await.unwrap(), first + 1_000_000_001);
}

async fn the_first_host_inherits_the_sandboxes_and_a_move_takes_one_away(
    store: Store,
    project: ProjectId,
) {
    let (moving, deleted) = (row(&project, None), row(&project, None));
    insert(&store, &moving).await;
    insert(&store, &deleted).await;
    store.mark_deleted(&deleted.id).await.unwrap();
    store.bequeath("h1").await.unwrap();
    let (from, to, earlier) = ("h1".into(), "h2".into(), vec![Region::Na]);
    let how = Move { reason: MoveReason::Drain, from, to, epoch: 7, earlier };
    store.move_sandbox(&moving.id, &how).await.unwrap();

    assert_eq!(store.sandboxes_on("h1").await.unwrap(), [deleted.id]);
    assert_eq!(store.count_sandboxes_by_host().await.unwrap(), [("h2".into(), 1)].into());
    let (moved, _) = store.any_sandbox(&moving.id).await.unwrap().unwrap();
    assert_eq!((&*moved.host, moved.moved), ("h2", Some(how)));
}

async fn homes_and_addresses_go_when_what_they_are_of_has(store: Store, project: ProjectId) {
    let home = Home { host: "h1".into(), pending: Some(vec![Region::Ap]) };
    for disk in ["drv-unmade", "drv-deleted"] {
        store.set_home(disk, &Home { host: "h0".into(), pending: None }).await.unwrap();
        store.set_home(disk, &home).await.unwrap();
    }
    store.delete_home("drv-deleted").await.unwrap();
    assert_eq!(store.disks_on("h1").await.unwrap(), ["drv-unmade"]);
    assert_eq!(store.home("drv-unmade").await.unwrap(), Some(home));
    store.tidy_homes().await.unwrap();
    assert_eq!(store.home("drv-unmade").await.unwrap(), None);

    let (member, address) = (row(&project, None), Ipv4Addr::new(200, 186, 0, 1));
    insert(&store, &member).await;
    store.put_address(member.id.as_str(), address).await.unwrap();
    store.put_address("sbx-gone", Ipv4Addr::new(10, 186, 0, 2)).await.unwrap();
    assert_eq!(store.addresses().await.unwrap(), [(member.id.to_string(), address)].into());
    store.delete_address(member.id.as_str()).await.unwrap();
    assert!(store.addresses().await.unwrap().is_empty());
}
