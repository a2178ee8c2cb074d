//! Pools of spares. Each test has a server of its own, so every VMM is one that it knows.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::SystemTime;

use glac_testkit::{Process, Server, eventually, json, output_of};

use crate::support::*;

fn spares(server: &Server) -> BTreeSet<String> {
    held(server, "spares")
}

fn until_no_spares(server: &Server) {
    eventually("the spares are gone", || spares(server).is_empty());
}

/// Its share of busy CPUs, in hundredths of the usual. `None` if it is in no group of its own.
fn cpu_weight(vmm: Process) -> Option<u64> {
    vmm.read("cgroup").lines().find_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let group = Path::new("/sys/fs/cgroup").join(controllers).join(group);
        let read = |file| fs::read_to_string(group.join(file)).ok()?.trim().parse::<u64>().ok();
        read("cpu.weight").or_else(|| Some(read("cpu.shares")? * 100 / 1024))
    })
}

fn private_bytes(vmm: Process) -> u64 {
    let kib = vmm.field("status", "RssAnon").and_then(|it| it.strip_suffix(" kB")?.parse().ok());
    kib.unwrap_or(0u64) << 10
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

#[test]
fn a_create_takes_a_spare_that_is_a_machine_of_its_own_and_the_pool_is_filled_again() {
    let server = own_server(&[]);
    let ticker = "while :; do date +%s; sleep 1; done";
    let template = Template::built(&server, json!({"name": "plain", "start_command": ticker}));
    template.until_pooled(2);
    let (waiting, filled_at) = (spares(&server), now());
    assert_eq!((waiting.len(), server.vmms().len()), (2, 2));
    assert_eq!(server.get("/v1/sandboxes").expect(200)["sandboxes"], json!([]));
    let unborn = format!("/v1/sandboxes/{}", waiting.first().unwrap());
    server.get(&unborn).expect_error(404, "not_found");

    let first = template.copy(json!({"name": "first"}));
    assert!(waiting.contains(&first.id));
    assert_eq!(cpu_weight(first.vmm()), Some(100));
    assert_eq!(first.sh("cat /dev/shm/true"), "ran", "it has been warmed up");
    template.until_pooled(2);

    // The other waits long enough for a clock that stood still to show.
    eventually("time passes", || now() > filled_at + 8);
    let (before, second) = (now(), server.sandbox(json!({"template": "plain"})));
    let time = second.sh("date +%s").parse().unwrap();
    assert!(waiting.contains(&second.id));
    assert!((before - 3..=now()).contains(&time), "{time} is not {before}");
    let ticks = output(&service(&second));
    let is_in_the_wait = |tick: &str| (filled_at + 2..before - 3).contains(&tick.parse().unwrap());
    assert!(!ticks.lines().any(is_in_the_wait), "it was paused from {filled_at}: {ticks}");

    let third = template.copy(json!({"hostname": "third"}));
    for (sandbox, name) in [(&first, &*first.id), (&second, &second.id), (&third, "third")] {
        assert_eq!(sandbox.sh("hostname; cat /etc/hostname"), format!("{name}\n{name}"));
    }
    for line in ["cat /etc/machine-id", "head -c 16 /dev/urandom | md5sum"] {
        let answers = BTreeSet::from([&first, &second, &third].map(|it| it.sh(line)));
        assert_eq!(answers.len(), 3, "{line}");
    }

    template.until_pooled(2);
    let twin = json!({"template": "plain", "name": "first"});
    server.post("/v1/sandboxes", twin).expect_error(409, "name_taken");
    eventually("the spare of a refused create is accounted for", || {
        (template.pooled(), spares(&server).len(), server.vmms().len()) == (2, 2, 5)
    });

    eventually("a spare is made at a low priority", || {
        drop(template.copy(json!({})));
        let mut is_low = false;
        eventually("the pool is full", || {
            is_low |= server.vmms().into_iter().filter_map(cpu_weight).any(|weight| weight < 10);
            template.pooled() == 2
        });
        is_low
    });
}

#[test]
fn a_pool_that_is_too_small_or_has_dead_spares_fails_no_create() {
    let server = own_server(&[]);
    let first = running(&server, small(json!({})));
    let is_made = |id: &String| host_path(&server, &format!("instances/{id}/record.json")).exists();
    let until_full = || {
        eventually("the pool is full", || {
            spares(&server).iter().filter(|id| is_made(id)).count() == 2
        });
    };
    until_full();

    let boot = boot_of(&first);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let sandbox = server.sandbox(small(json!({})));
                assert_eq!(sandbox.sh("hostname"), sandbox.id);
                assert_eq!(boot_of(&sandbox), boot);
            });
        }
    });
    until_full();

    let (dead, own) = (spares(&server), first.vmm());
    server.vmms().into_iter().filter(|vmm| *vmm != own).for_each(Process::kill);
    let next = server.sandbox(small(json!({})));
    assert_eq!(next.sh("hostname"), next.id);
    assert_eq!(boot_of(&next), boot, "it is a copy, and has not booted from a spare's disk");
    eventually("the dead are cleared away", || {
        held(&server, "instances").iter().all(|id| *id == next.id || !dead.contains(id))
    });
    until_full();
    assert_eq!(server.vmms().len(), 4);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn spares_keep_to_their_memory_which_goes_to_the_template_used_last() {
    // One pool can take it all, even of Firecracker's small spares.
    let server = own_server(&["--pool-size", "100", "--pool-memory", "160M"]);
    let templates = [(); 2].map(|()| Template::create(&server, json!({})));
    templates.iter().for_each(|it| assert_has(&it.settled(), json!({"status": "ready"})));
    for [used, other] in [[0, 1], [1, 0]] {
        drop(templates[used].copy(json!({})));
        eventually("the memory has passed to the template that was used", || {
            templates[used].pooled() >= 2 && templates[other].pooled() <= 1
        });
        // The bound goes by an estimate, since a spare is measured only once it is made.
        let bytes: u64 = server.vmms().into_iter().map(private_bytes).sum();
        assert!(bytes < 240 * MIB, "{bytes}");
    }
}

#[test]
fn spares_go_when_unused_and_with_their_server() {
    let server = own_server(&[]);
    let template = Template::built(&server, json!({}));
    template.until_pooled(2);
    let kept = template.copy(json!({}));
    kept.sh("echo kept > /dev/shm/mark");
    template.until_pooled(2);
    let only_kept = || {
        assert_eq!(held(&server, "instances"), [kept.id.clone()].into());
        assert_eq!(kept.sh("cat /dev/shm/mark"), "kept");
        assert_eq!(server.vmms(), [kept.vmm()]);
    };

    crash_and_serve(&server, &["--pool-size", "0"]);
    only_kept();
    drop(template.copy(json!({})));
    assert_eq!((template.pooled(), spares(&server).len()), (0, 0));

    crash_and_serve(&server, &["--pool-size", "1"]);
    template.until_pooled(1);
    let said = output_of(&mut server.glac(&["host", "shutdown"]));
    assert!(said.contains(" 1 "), "only the sandbox is saved: {said}");
    assert_eq!(server.processes(), []);
    server.start(&["--pool-size", "0"]);
    only_kept();

    crash_and_serve(&server, &["--pool-idle-seconds", "3"]);
    for _ in 0..2 {
        eventually("a use opens the pool", || {
            drop(template.copy(json!({})));
            !spares(&server).is_empty()
        });
        until_no_spares(&server);
        only_kept();
    }
}
