//! Snapshots and forks that meet a full disk, a killed server or a deletion.

use std::fs;
use std::thread::{self, ScopedJoinHandle};
use std::time::Duration;

use glac_testkit::cramped::{self, fill, free, free_bytes, make_room};
use glac_testkit::leaks::{Traces, host_path};
use glac_testkit::{Exec, Method, SendRequest, Server, eventually, json};

use crate::support::*;

/// Waits until the folder of the server's one snapshot holds `step` things, or its call has ended.
fn await_step<T>(server: &Server, step: usize, call: &ScopedJoinHandle<T>) {
    let files_made = || {
        let folder = fs::read_dir(host_path(server, "snapshots")).ok()?.next()?.ok()?;
        Some(fs::read_dir(folder.path()).ok()?.count())
    };
    while files_made() < Some(step) && !call.is_finished() {
        thread::sleep(Duration::from_micros(100));
    }
}

#[track_caller]
fn assert_no_snapshot_is_left(server: &Server) {
    assert_eq!(list(server, "snapshots").len(), 0);
    Traces::named(server, "snp-").assert_go();
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_snapshot_that_runs_out_of_room_at_any_step_leaves_nothing_and_its_source_running() {
    let server = cramped::unstarted();
    serve(&server);
    let source = small_on(&server, 1, json!({}));
    let sum = write_random(&source, "/data", 64);
    source.sh("sync");
    mark(&source, "cramped");
    let vmm = source.vmm();

    fill(&server);
    source.post("/snapshots", json!({})).expect_error(507, "disk_full");
    source.post("/fork", json!({})).expect_error(503, "no_capacity");

    // Enough to begin, then enough for the memory, and in the end for the disk as well.
    let mut refusals = 0;
    free(&server, 66 * MIB);
    let snapshot = loop {
        let room = free_bytes(&server);
        let reply = source.post("/snapshots", json!({"name": "tight"}));
        if reply.status == 201 {
            break Snapshot::recorded(&server, reply.expect(201));
        }
        reply.expect_error(507, "disk_full");
        refusals += 1;
        assert_no_snapshot_is_left(&server);
        eventually("the room is given back", || free_bytes(&server) > room - MIB);
        source.until("true");
        free(&server, 40 * MIB);
    };
    assert!(refusals >= 2, "{refusals}");

    make_room(&server);
    source.until("true");
    assert_eq!((source.vmm(), list(&server, "sandboxes").len()), (vmm, 1));
    for sandbox in [&source, &snapshot.copy()] {
        assert_marked(sandbox, "cramped");
        assert_eq!(checksum(sandbox, "/data"), sum);
    }

    fill(&server);
    server.delete(&snapshot.path()).expect(204);
    eventually("deleting makes room", || free_bytes(&server) > snapshot.saved_memory());
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_server_killed_at_any_step_of_a_snapshot_leaves_the_source_running_and_all_of_it_or_none() {
    let server = own_server();
    let source = small_on(&server, 2, json!({}));
    let sum = write_random(&source, "/dev/shm/data", 16);
    let echo = source.exec(json!({"command": "cat", "open_stdin": true}));
    let (vmm, mut cut_short) = (source.vmm(), 0);

    for step in 0..8 {
        mark(&source, &step.to_string());
        write_random(&source, "/data", 2);
        thread::scope(|scope| {
            let call =
                scope.spawn(|| source.request(Method::POST, "/snapshots").json(&json!({})).send());
            await_step(&server, step, &call);
            server.end_with(libc::SIGKILL);
        });
        serve(&server);

        echo.feed(step.to_string(), false).expect(200);
        match list(&server, "snapshots").pop() {
            Some(whole) => {
                assert_marked(&Snapshot::recorded(&server, whole).copy(), &step.to_string());
            }
            None => cut_short += 1,
        }
        assert_no_snapshot_is_left(&server);
    }

    assert!(cut_short > 0);
    assert_eq!(source.vmm(), vmm);
    echo.feed("", true).expect(200);
    assert_eq!(echo.output(), b"01234567");
    assert_eq!(checksum(&fork(&source), "/dev/shm/data"), sum);
}

#[test]
fn forks_that_a_killed_server_had_not_finished_starting_still_carry_on_from_their_instant() {
    let server = own_server();
    let source = small_on(&server, 1, json!({}));
    mark(&source, "instant");
    let echo = source.exec(json!({"command": "echo before; cat", "open_stdin": true}));
    let copies = forks(&source, 8);
    copies[0].settled();
    crash_and_serve(&server);

    thread::scope(|scope| {
        for copy in &copies {
            let echo = Exec { sandbox: copy, id: echo.id.clone() };
            scope.spawn(move || {
                let lines = echo.lines(0, true);
                echo.feed("after", true).expect(200);
                let output: Vec<_> = lines.flat_map(|line| Exec::data(&line)).collect();
                assert_eq!(output, b"before\nafter");
                assert_marked(copy, "instant");
            });
        }
    });
    assert_no_snapshot_is_left(&server);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_snapshot_that_races_its_sources_deletion_is_whole_or_not_found() {
    let server = own_server();
    for step in 0..6 {
        let source = small_on(&server, 1, json!({}));
        mark(&source, "doomed");
        let reply = thread::scope(|scope| {
            let call = scope.spawn(|| source.post("/snapshots", json!({})));
            await_step(&server, step, &call);
            source.request(Method::DELETE, "").reply().expect(204);
            call.join().unwrap()
        });
        if reply.status == 201 {
            assert_marked(&Snapshot::recorded(&server, reply.expect(201)).copy(), "doomed");
        } else {
            reply.expect_error(404, "not_found");
        }
        assert_no_snapshot_is_left(&server);
    }
}
