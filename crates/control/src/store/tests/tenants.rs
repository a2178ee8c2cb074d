//! Plans, accounts, projects, and the keys and secrets of those.

use glac_types::{Plan, Prices, SshKey, SshKeyId};

use super::*;

on_both!(
    plans_accounts_and_prices_keep_what_is_set_and_what_is_unset,
    a_project_keeps_its_limits_and_goes_with_its_papers_once_it_is_empty,
    keys_are_found_by_id_or_name_and_listed_without_the_operators,
    ssh_keys_are_unique_in_a_project_by_name_and_by_fingerprint,
    secrets_are_replaced_in_place_and_paged_in_the_order_of_their_bytes,
    an_idempotency_key_tells_what_it_made_until_it_is_forgotten,
    there_is_one_keyring,
);

async fn plans_accounts_and_prices_keep_what_is_set_and_what_is_unset(store: Store, by: ProjectId) {
    let mut plan = Plan {
        name: "team".into(),
        max_vcpus: 4,
        max_memory_bytes: 1 << 40,
        max_running_instances: None,
        max_requests_per_second: Some(7),
    };
    assert_eq!(store.insert_plan(&by, &plan, None).await.unwrap(), Inserted::Yes);
    assert_eq!(store.insert_plan(&by, &plan, None).await.unwrap(), Inserted::NameTaken);
    for limits in [(None, None), (Some(3), Some(9)), (Some(3), None)] {
        assert!(store.plans().await.unwrap().contains(&plan));
        (plan.max_running_instances, plan.max_requests_per_second) = limits;
        store.update_plan(&plan).await.unwrap();
    }

    for outcome in [Inserted::Yes, Inserted::NameTaken] {
        assert_eq!(store.insert_account(&by, ("acme", "free"), None).await.unwrap(), outcome);
    }
    store.update_account("acme", "team").await.unwrap();
    assert!(store.accounts().await.unwrap().contains(&("acme".into(), "team".into())));
    store.delete_plan("team").await.unwrap_err();
    store.delete_account("acme").await.unwrap();
    store.delete_plan("team").await.unwrap();
    assert_eq!((store.plans().await.unwrap().len(), store.accounts().await.unwrap().len()), (2, 1));

    assert_eq!(store.prices().await.unwrap().cpu_hour_usd, 0.05);
    let prices = Prices { cpu_hour_usd: 0.1, memory_gib_hour_usd: 0.0, state_gb_month_usd: 3.0 };
    store.update_prices(prices).await.unwrap();
    assert_eq!(store.prices().await.unwrap(), prices);
}

async fn a_project_keeps_its_limits_and_goes_with_its_papers_once_it_is_empty(
    store: Store,
    by: ProjectId,
) {
    assert_eq!(store.ensure_project("default").await.unwrap(), by);
    let mut project = ProjectRow::new("shop".into(), "default".into());
    assert_eq!(store.insert_project(&by, &project, None).await.unwrap(), Inserted::Yes);
    let twin = ProjectRow::new("shop".into(), "default".into());
    assert_eq!(store.insert_project(&by, &twin, None).await.unwrap(), Inserted::NameTaken);
    // Unset comes first, since a statement keeps the types that it was first given.
    for limits in [(None, None), (Some(30), Some(0.1)), (None, None)] {
        (project.delete_after_idle_days, project.spend_cap_usd) = limits;
        store.update_project(&project).await.unwrap();
        assert!(store.all_projects().await.unwrap().contains(&project));
    }

    let (id, sandbox) = (&project.id, row(&project.id, None));
    store.put_secret(id, "token", "sealed").await.unwrap();
    store.insert_key(&by, &KeyRow::new(id.clone(), None, "hash".into()), None).await.unwrap();
    insert(&store, &sandbox).await;
    assert!(!store.delete_project(id).await.unwrap());
    assert!(store.has_secrets().await.unwrap());

    store.mark_deleted(&sandbox.id).await.unwrap();
    let gone = crate::ledger::Batch { gone: vec![sandbox.id], ..Default::default() };
    store.write(&gone).await.unwrap();
    assert!(store.delete_project(id).await.unwrap());
    assert!(!store.has_secrets().await.unwrap());
    assert_eq!(store.all_keys().await.unwrap(), []);
    let late = store.put_secret(id, "token", "sealed").await.unwrap_err();
    assert_eq!(Error::from(late).code, ErrorCode::NotFound);
}

async fn keys_are_found_by_id_or_name_and_listed_without_the_operators(
    store: Store,
    project: ProjectId,
) {
    store.set_operator_key(&project, "operator").await.unwrap();
    let created_at = now();
    let key = |name: Option<&str>, hash: &str| KeyRow {
        created_at,
        ..KeyRow::new(project.clone(), name.map(Into::into), hash.into())
    };
    let mut keys = vec![key(None, "1"), key(None, "2"), key(Some("ci"), "3")];
    for key in &keys {
        assert_eq!(store.insert_key(&project, key, None).await.unwrap(), Inserted::Yes);
    }
    let twin = key(Some("ci"), "4");
    assert_eq!(store.insert_key(&project, &twin, None).await.unwrap(), Inserted::NameTaken);
    for word in ["ci", keys[2].id.as_str()] {
        assert_eq!(store.key(&project, word).await.unwrap().as_ref(), Some(&keys[2]));
    }

    keys.sort_by_key(|key| key.id.to_string());
    assert_eq!(store.keys(&project, &Default::default(), 2).await.unwrap(), keys[..2]);
    let after = (created_at.as_microsecond(), keys[0].id.to_string());
    store.delete_key(&keys[1].id).await.unwrap();
    assert_eq!(store.keys(&project, &after, 9).await.unwrap(), keys[2..]);
}

async fn ssh_keys_are_unique_in_a_project_by_name_and_by_fingerprint(
    store: Store,
    project: ProjectId,
) {
    let other = store.ensure_project("other").await.unwrap();
    let key = |name: Option<&str>, fingerprint: &str, second| SshKey {
        id: SshKeyId::random(),
        name: name.map(Into::into),
        public_key: "ssh-ed25519 AAAA a\0\x01comment".into(),
        fingerprint: fingerprint.into(),
        created_at: Timestamp::from_second(second).unwrap(),
    };
    let (first, second) = (key(None, "SHA256:a", 1), key(Some("laptop"), "SHA256:b", 2));
    for (project, key, outcome) in [
        (&project, &first, Inserted::Yes),
        (&project, &second, Inserted::Yes),
        (&project, &key(None, "SHA256:a", 3), Inserted::NameTaken),
        (&project, &key(Some("laptop"), "SHA256:c", 3), Inserted::NameTaken),
        (&other, &key(Some("laptop"), "SHA256:a", 3), Inserted::Yes),
    ] {
        assert_eq!(store.insert_ssh_key(project, key, None).await.unwrap(), outcome);
    }
    for word in ["laptop", "SHA256:b", second.id.as_str()] {
        assert_eq!(store.ssh_key(&project, word).await.unwrap().as_ref(), Some(&second));
    }
    let after = (1_000_000, first.id.to_string());
    assert_eq!(store.ssh_keys(&project, &after, 9).await.unwrap(), [second]);
    assert_eq!(store.projects_with_ssh_key("SHA256:a").await.unwrap().len(), 2);
    store.delete_ssh_key(&first).await.unwrap();
    assert_eq!(store.projects_with_ssh_key("SHA256:a").await.unwrap(), [other]);
}

async fn secrets_are_replaced_in_place_and_paged_in_the_order_of_their_bytes(
    store: Store,
    project: ProjectId,
) {
    let first = store.put_secret(&project, "ab", "old").await.unwrap();
    for name in ["a-c", "a0", "ab"] {
        store.put_secret(&project, name, "new").await.unwrap();
    }
    assert_eq!(store.sealed_secret(&project, "ab").await.unwrap().unwrap(), "new");
    let names = async |after, most| {
        Vec::from_iter(
            store.secrets(&project, after, most).await.unwrap().into_iter().map(|it| it.name),
        )
    };
    assert_eq!(names("", 2).await, ["a-c", "a0"]);
    assert_eq!(names("a-c", 9).await, ["a0", "ab"]);
    assert_eq!(names("a\0", 9).await, ["a-c", "a0", "ab"]);
    assert_eq!(store.secrets(&project, "a0", 1).await.unwrap()[0].created_at, first.created_at);

    assert!(!store.delete_secret(&project, "ab\0").await.unwrap());
    assert!(store.delete_secret(&project, "ab").await.unwrap());
    assert_eq!(store.sealed_secret(&project, "ab").await.unwrap(), None);
}

async fn an_idempotency_key_tells_what_it_made_until_it_is_forgotten(
    store: Store,
    project: ProjectId,
) {
    let key = Idempotency { key: "k".into(), request_hash: "h".into() };
    let rows = [row(&project, None), row(&project, None)];
    store.insert_sandboxes(&rows, Life::Kept, Some(&key)).await.unwrap();
    let again = store.insert_account(&project, ("acme", "free"), Some(&key)).await;
    assert_eq!(again.unwrap(), Inserted::KeyTaken);

    store.forget_keys(Timestamp::UNIX_EPOCH).await.unwrap();
    let made = rows.map(|row| row.id.to_string()).to_vec();
    assert_eq!(store.used_key(&project, "k").await.unwrap(), Some(("h".into(), made)));
    store.forget_keys(Timestamp::MAX).await.unwrap();
    assert_eq!(store.used_key(&project, "k").await.unwrap(), None);
}

async fn there_is_one_keyring(store: Store, _: ProjectId) {
    assert_eq!(store.keyring().await.unwrap(), None);
    for (secrets_key, other_keys) in [(None, "a".into()), (Some("b".into()), "c".into())] {
        let row = KeyringRow { secrets_key, other_keys };
        store.put_keyring(&row).await.unwrap();
        assert_eq!(store.keyring().await.unwrap(), Some(row));
    }
}
