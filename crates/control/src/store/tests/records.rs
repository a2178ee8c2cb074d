//! Sandboxes, and what they are made of.

use glac_types::{DriveId, Durability, ImageSource, TemplateId};
use serde::{Deserialize, Serialize};

use super::*;

on_both!(
    sandboxes_are_paged_by_time_and_id_and_a_taken_name_changes_nothing,
    sandboxes_end_when_they_expire_or_their_request_is_over,
    a_disk_has_one_writer_and_outlasts_all_that_have_it,
    an_image_is_replaced_under_its_reference,
    a_rename_takes_the_place_of_the_old_and_a_log_keeps_every_character,
    a_batch_is_applied_whole_or_not_at_all_and_only_finished_deployments_are_forgotten,
);

/// Stored as a deployment is.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Rollout {
    outcome: Option<u32>,
}

impl Kind for Rollout {
    type Id = TemplateId;
    const NAME: &str = "deployment";
}

fn rollout(project: &ProjectId, name: Option<&str>) -> OriginalRow<Rollout> {
    let (id, project, name) = (TemplateId::random(), project.clone(), name.map(Into::into));
    OriginalRow { id, project, name, details: Rollout { outcome: None }, created_at: now() }
}

async fn sandboxes_are_paged_by_time_and_id_and_a_taken_name_changes_nothing(
    store: Store,
    project: ProjectId,
) {
    let created_at = now();
    let names = [None, Some("web"), None, None];
    let mut rows = names.map(|name| SandboxRow { created_at, ..row(&project, name) });
    rows[2].forked_from = Some(rows[0].id.clone());
    rows[2].settings.metadata.insert("note".into(), "a\0b".into());
    store.insert_sandboxes(&rows, Life::Kept, None).await.unwrap();

    let refused = [row(&project, None), row(&project, Some("web"))];
    let outcome = store.insert_sandboxes(&refused, Life::Kept, None).await.unwrap();
    assert_eq!(outcome, Some(Inserted::NameTaken));
    let mut renamed = rows[0].clone();
    renamed.settings.name = Some("web".into());
    assert_eq!(store.update_sandbox(&renamed).await.unwrap(), Updated::NameTaken);
    assert_eq!(store.sandbox(&project, "web\0").await.unwrap(), None);

    rows.sort_by_key(|row| row.id.to_string());
    assert_eq!(store.sandboxes(&project, &Default::default(), 9, false).await.unwrap(), rows);
    store.mark_deleted(&rows[1].id).await.unwrap();
    let after = (created_at.as_microsecond(), rows[0].id.to_string());
    assert_eq!(store.sandboxes(&project, &after, 1, false).await.unwrap(), rows[2..3]);
    let before = (after.0, rows[2].id.to_string());
    assert_eq!(store.sandboxes(&project, &before, 9, true).await.unwrap(), rows[..1]);
    // The project has no key.
    assert_eq!(store.noted_sandboxes().await.unwrap(), []);
    assert_eq!(store.sandbox_in_any_project(&rows[0].id).await.unwrap().unwrap(), rows[0]);
    assert_eq!(store.sandbox_in_any_project(&rows[1].id).await.unwrap(), None);
    assert_eq!(store.all_sandboxes().await.unwrap().len(), 4);
}

async fn sandboxes_end_when_they_expire_or_their_request_is_over(store: Store, project: ProjectId) {
    let at = |second| Timestamp::from_second(second).unwrap();
    let [kept, mut late, mut soon, brief] = [(); 4].map(|()| row(&project, None));
    soon.settings.expires_at = Some(at(10));
    store.insert_sandboxes(&[kept, late.clone(), soon.clone()], Life::Kept, None).await.unwrap();
    store.insert_sandboxes(&[brief], Life::ForRequest, None).await.unwrap();
    late.settings.expires_at = Some(at(20));
    store.update_sandbox(&late).await.unwrap();

    assert_eq!(store.next_expiry().await.unwrap(), Some(at(10)));
    store.mark_expired(at(10)).await.unwrap();
    let deleted = store.deleted_sandboxes().await.unwrap();
    assert_eq!(Vec::from_iter(deleted.into_iter().map(|row| row.id)), [soon.id]);
    assert_eq!(store.next_expiry().await.unwrap(), Some(at(20)));
    store.mark_expired(at(20)).await.unwrap();
    store.mark_requests_ended().await.unwrap();
    assert_eq!(store.deleted_sandboxes().await.unwrap().len(), 3);
    assert_eq!(store.next_expiry().await.unwrap(), None);
}

async fn a_disk_has_one_writer_and_outlasts_all_that_have_it(store: Store, project: ProjectId) {
    #[derive(Serialize, Deserialize)]
    struct Disk;
    impl Kind for Disk {
        type Id = DriveId;
        const NAME: &str = "disk";
    }
    let id = DriveId::random();
    let mount = async |read_only| {
        let (id, durability) = (id.clone(), Durability::Async);
        let disk = Attached::Drive { id, size_bytes: 1, durability, read_only };
        let mounts = vec![Attachment { name: "d".into(), path: "/d".into(), disk, is_copy: false }];
        let rows = [SandboxRow { mounts, ..row(&project, None) }];
        store.insert_sandboxes(&rows, Life::Kept, None).await.unwrap().map(|_| rows[0].id.clone())
    };
    assert_eq!(mount(true).await, None);
    let (project, created_at) = (project.clone(), now());
    let disk = OriginalRow { id: id.clone(), project, name: None, details: Disk, created_at };
    store.insert_original(&disk, None).await.unwrap();
    let all = [mount(true).await, mount(false).await, mount(true).await].map(Option::unwrap);
    assert_eq!(mount(false).await, None);

    for sandbox in &all {
        store.mark_deleted(sandbox).await.unwrap();
    }
    let holders = store.holders(id.as_str()).await.unwrap();
    assert_eq!(holders[0], Holder { sandbox: all[1].clone(), writes: true, is_deleted: true });
    assert_eq!(Vec::from_iter(holders.iter().map(|it| it.writes)), [true, false, false]);
    assert!(!store.delete_unmounted(id.as_str()).await.unwrap());
    store.write(&crate::ledger::Batch { gone: all.into(), ..Default::default() }).await.unwrap();
    assert!(store.delete_unmounted(id.as_str()).await.unwrap());
}

async fn an_image_is_replaced_under_its_reference(store: Store, project: ProjectId) {
    let image = r#"{"digest": "d", "config": {}, "size_bytes": 1, "snapshot": "s", "layers": []}"#;
    let first = ImageRow {
        project: project.clone(),
        reference: "app:latest".into(),
        name: "app".into(),
        source: ImageSource::Pulled,
        image: serde_json::from_str(image).unwrap(),
        created_at: Timestamp::UNIX_EPOCH,
    };
    let second = ImageRow { source: ImageSource::Built, created_at: now(), ..first.clone() };
    let other = store.ensure_project("other").await.unwrap();
    let theirs = ImageRow { project: other, ..first.clone() };
    for row in [&first, &second, &theirs] {
        store.put_image(row).await.unwrap();
    }
    assert_eq!(store.image(&project, "app:latest").await.unwrap().as_ref(), Some(&second));
    assert_eq!(store.images(&project).await.unwrap(), [second]);
    store.delete_image(&project, "app:latest").await.unwrap();
    assert_eq!(store.all_images().await.unwrap(), [theirs]);
}

async fn a_rename_takes_the_place_of_the_old_and_a_log_keeps_every_character(
    store: Store,
    project: ProjectId,
) {
    let (old, new) = (rollout(&project, Some("a")), rollout(&project, None));
    for row in [&old, &new] {
        store.insert_original(row, None).await.unwrap();
    }
    store.rename_original(&new, "a").await.unwrap();
    assert_eq!(store.original::<Rollout>(&project, "a").await.unwrap().unwrap().id, new.id);
    assert_eq!(store.all_originals::<Rollout>().await.unwrap().len(), 1);

    let log = "\0\x01\x01\x02 \\0 é 🦀";
    store.set_original_log(new.id.as_str(), log).await.unwrap();
    assert_eq!(store.original_log(new.id.as_str()).await.unwrap(), log);
}

async fn a_batch_is_applied_whole_or_not_at_all_and_only_finished_deployments_are_forgotten(
    store: Store,
    project: ProjectId,
) {
    let outcomes = async || {
        let rows = store.all_originals::<Rollout>().await.unwrap();
        let mut outcomes = Vec::from_iter(rows.into_iter().map(|row| row.details.outcome));
        outcomes.sort();
        outcomes
    };
    let mut rows = [None, Some("a"), None, None].map(|name| rollout(&project, name));
    let (mut batch, key) =
        (Batch::default(), Idempotency { key: "k".into(), request_hash: "h".into() });
    rows.iter().for_each(|row| batch.put(row));
    assert!(store.apply(&project, &batch, Some((&key, "made"))).await.unwrap());

    (rows[0].details.outcome, rows[1].details.outcome) = (Some(1), Some(2));
    let mut batch = Batch::default();
    batch.put(&rows[0]);
    batch.update(&rows[1]);
    batch.delete(&rows[2].id);
    assert!(!store.apply(&project, &batch, Some((&key, "made"))).await.unwrap());
    let mut clashing = Batch::default();
    clashing.put(&rows[0]);
    clashing.put(&rollout(&project, Some("a")));
    store.apply(&project, &clashing, None).await.unwrap_err();
    assert_eq!(outcomes().await, [None; 4]);

    assert!(store.apply(&project, &batch, None).await.unwrap());
    store.forget_deployments(Timestamp::UNIX_EPOCH).await.unwrap();
    assert_eq!(outcomes().await, [None, Some(1), Some(2)]);
    store.forget_deployments(Timestamp::MAX).await.unwrap();
    assert_eq!(outcomes().await, [None]);
}
