//! Servers that share object stores.

use std::os::unix::fs::FileExt;
use std::time::{Duration, SystemTime};

use glac_disk::{Location, Replication, Tenure};

use crate::fixture::{MIB, Mount, Server, noise, read};

fn grant(server: &Server, epoch: u64) {
    Tenure { epoch, until: Tenure::now() + Duration::from_hours(1) }.write(&server.dir).unwrap();
}

async fn host_in(region: &Mount) -> (Server, Location) {
    let (server, url) = (Server::start().await, region.path().to_str().unwrap().into());
    let location = Location { url, variables: [].into(), cache_bytes: 1 << 30 };
    grant(&server, 1);
    server.disks.tie(Some(location.clone()), "us").await.unwrap();
    (server, location)
}

pub async fn a_drive_and_its_image_move_to_another_region_and_are_swept_from_the_first() {
    let (regions, began) = ([Mount::tmpfs(64), Mount::tmpfs(64)], SystemTime::now());
    let ((old, first), (new, _)) = (host_in(&regions[0]).await, host_in(&regions[1]).await);
    let (image, elsewhere) = (noise(1, MIB), [first]);
    let drive = old.first_disk(&image, MIB).await;
    old.disks.share("image", &["base".into()], None).await.unwrap();
    old.disks.catch_up("image").await.unwrap();
    old.disks.replicate("a", Replication::Sync).await.unwrap();
    drive.write_all_at(b"flushed", 0).unwrap();
    drive.sync_all().unwrap();
    old.disks.let_go("a").await.unwrap();
    assert!(drive.write_all_at(b"late", 0).and_then(|()| drive.sync_all()).is_err());

    grant(&new, 2);
    assert!(new.disks.take_over("a", &elsewhere).await.unwrap() > Some(began));
    assert!(new.disks.recall_disk("a").await.unwrap());
    assert!(new.disks.recall_shared("image", None, &elsewhere).await.unwrap());
    for name in ["a", "image"] {
        new.disks.forget_elsewhere(name, &elsewhere).await.unwrap();
    }
    old.disks.remove_snapshot("base").await.unwrap();
    let garbage = old.disks.list_garbage().await.unwrap();
    assert!(!garbage.is_empty() && old.disks.condemn(&garbage).await.unwrap() == garbage);
    old.disks.delete_condemned(&garbage).await.unwrap();
    old.disks.pardon().await.unwrap();
    assert!(old.disks.list_garbage().await.unwrap().is_empty());

    new.disks.create("b", "base").await.unwrap();
    assert!(read(&new.open("b"), 0, MIB) == image);
    assert!(read(&new.open("a"), 0, MIB) == [b"flushed", &image[7..]].concat());
}
