//! Commands, uploads, sleeps, forks, deletions and kills of the server, all at once.
//!
//! `GLAC_STORM_SLEEPS` and `GLAC_STORM_SEED` give a longer or another storm.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use glac_testkit::{Method, Sandbox, Value, World, json, noise, patience};
use reqwest::blocking::RequestBuilder;

use crate::support::*;

/// Counts in memory and on the disk.
const COUNT: &str = "echo $0 >>/dev/shm/count; echo $0 >>/count";

struct Dice(u64);

impl Dice {
    fn roll(&mut self, sides: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) % sides
    }

    fn pause(&mut self, most_ms: u64) {
        thread::sleep(Duration::from_millis(self.roll(most_ms)));
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Sends it again whenever the server is killed under it, as a client would.
#[track_caller]
fn insist(request: RequestBuilder) -> Value {
    let deadline = std::time::Instant::now() + patience();
    loop {
        let sent = request.try_clone().unwrap().send();
        match sent.and_then(|reply| Ok((reply.status(), reply.text()?))) {
            Ok((status, text)) => {
                let is_repeated_deletion =
                    status == 404 && format!("{request:?}").contains("DELETE");
                assert!(status.is_success() || is_repeated_deletion, "{request:?}: {text}");
                return serde_json::from_str(&text).unwrap_or_default();
            }
            Err(error) => assert!(std::time::Instant::now() < deadline, "{error}"),
        }
        thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
fn run(sandbox: &Sandbox, key: &str, command: Value) -> String {
    let request = sandbox.request(Method::POST, "/run").header("Idempotency-Key", key);
    let result = insist(request.json(&json!({"command": command})));
    assert_eq!(result["exit_code"], 0, "{result}");
    result["stdout"].as_str().unwrap().into()
}

#[track_caller]
fn assert_has_counted_to(sandbox: &Sandbox, key: &str, count: usize) {
    let expected = String::from_iter((1..=count).map(|number| format!("{number}\n")));
    let read = "sync; echo 3 >/proc/sys/vm/drop_caches; cat /dev/shm/count /count";
    assert_eq!(run(sandbox, key, json!(read)), expected.repeat(2));
}

fn count_and_fork(sandbox: &Sandbox, mut dice: Dice, is_over: &AtomicBool) -> usize {
    for count in 1.. {
        run(sandbox, &count.to_string(), json!(["sh", "-c", COUNT, count.to_string()]));
        if dice.roll(12) == 0 {
            let fork = sandbox.request(Method::POST, "/fork").header("Idempotency-Key", count);
            let id = insist(fork)["sandboxes"][0]["id"].as_str().unwrap().into();
            let fork = Sandbox { id, server: sandbox.server };
            assert_has_counted_to(&fork, "check", count);
            insist(fork.request(Method::DELETE, ""));
        }
        if is_over.load(Relaxed) {
            return count;
        }
        dice.pause(400);
    }
    unreachable!()
}

fn upload(sandbox: &Sandbox, mut dice: Dice, is_over: &AtomicBool) {
    while !is_over.load(Relaxed) {
        let text = json!(format!("{:?}", noise(dice.roll(200_000) as usize)));
        insist(sandbox.file(Method::PUT, "", "/upload").json(&text));
        assert!(insist(sandbox.file(Method::GET, "", "/upload")) == text);
        dice.pause(1500);
    }
}

/// Ends the storm when its thread does, by a panic too.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn a_storm_loses_no_call_and_runs_none_twice() {
    let (seed, wanted) = (setting("GLAC_STORM_SEED", 1), setting("GLAC_STORM_SLEEPS", 30) as usize);
    let (world, flags) = (World::unstarted(), ["--save-after-seconds", "0"]);
    world.serve(&[]);
    let sandbox = running(world.small(json!({"sleep_after_seconds": 1})));
    let (sleeps, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let count = thread::scope(|scope| {
        let _ending = Ending(&is_over);
        let counter =
            scope.spawn(|| (Ending(&is_over), count_and_fork(&sandbox, Dice(seed), &is_over)).1);
        scope.spawn(|| drop((Ending(&is_over), upload(&sandbox, Dice(seed + 1), &is_over))));
        scope.spawn(|| {
            let (_ending, mut dice) = (Ending(&is_over), Dice(seed + 2));
            while sleeps.load(Relaxed) < wanted && !is_over.load(Relaxed) {
                let tier = json!({"tier": TIERS[dice.roll(2) as usize]});
                let answer = insist(sandbox.request(Method::POST, "/sleep").json(&tier));
                sleeps.fetch_add((answer["status"] == "sleeping").into(), Relaxed);
                until_woken(&sandbox, &is_over);
                dice.pause(200);
            }
        });
        let mut dice = Dice(seed + 3);
        while !is_over.load(Relaxed) {
            dice.pause(4000 * u64::from(glac_testkit::slowness()));
            world.server.end_with(libc::SIGKILL);
            world.serve(&flags[..2 * dice.roll(2) as usize]);
        }
        counter.join().unwrap()
    });
    assert_has_counted_to(&sandbox, "check", count);
    assert_eq!(sandbox.get()["memory_lost"], json!(null));
}

/// So that each sleep which is counted is a new one.
fn until_woken(sandbox: &Sandbox, is_over: &AtomicBool) {
    while insist(sandbox.request(Method::GET, ""))["status"] != "running" && !is_over.load(Relaxed)
    {
        thread::sleep(Duration::from_millis(20));
    }
}
