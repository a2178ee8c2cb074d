//! What makes each copy a machine of its own.

use std::collections::HashSet;

use glac_testkit::{Sandbox, json};

use crate::support::*;

/// Its first random bytes, a uuid, its machine id and its hostname.
fn particulars(sandbox: &Sandbox) -> Vec<String> {
    let line = "head -c 16 /dev/urandom | xxd -p
        cat /proc/sys/kernel/random/uuid /etc/machine-id /proc/sys/kernel/hostname";
    let lines: Vec<_> = sandbox.sh(line).lines().map(String::from).collect();
    assert_eq!(lines[3], sandbox.id);
    lines
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn twenty_copies_differ_in_their_first_random_bytes_and_in_every_id() {
    for source in of_each_size() {
        let before = particulars(&source);
        let snapshot = Snapshot::of(&source);
        let mut copies = forks(&source, 10);
        copies.extend((0..10).map(|_| snapshot.copy()));

        let after = particulars(&source);
        assert_eq!(before[2..], after[2..]);
        let all: HashSet<_> = copies.iter().flat_map(particulars).chain(after).collect();
        assert_eq!(all.len(), 21 * 4, "{all:#?}");
    }
}

#[test]
fn a_copys_names_are_in_its_files_beside_the_users_lines_and_last_through_a_restart() {
    let source = small_with(json!({"hostname": "original"}));
    source.sh("echo '127.0.0.5 db' >> /etc/hosts");
    let copy = fork(&source);
    let names = "cat /etc/hostname /etc/machine-id /etc/hosts; hostname";
    let before = copy.sh(names);
    assert_eq!(before.matches(&copy.id).count(), 3, "{before}");
    assert!(before.contains("127.0.0.5 db") && !before.contains("original"), "{before}");

    copy.post("/restart", json!({})).expect(200);
    assert_eq!(copy.sh(names), before);
    assert_eq!(source.sh("hostname"), "original");
}
