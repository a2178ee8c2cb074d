//! Clients count in a sandbox, at every entry point, while faults befall its hosts.
//!
//! `GLAC_FAULTS` says how many, and `GLAC_SEED` which.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread;
use std::time::Duration;

use glac_testkit::{Cluster, Node, Peer, Sandbox, SendRequest, Server, eventually, json};
use jiff::Timestamp;

use crate::history::{self, History, Increment, Promise, Rollback};
use crate::probe::Ending;
use crate::shared::turn;
use crate::support::*;

/// Longer than a request is held. A client of a silent host then tries again.
const TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Debug, Clone, Copy)]
enum Fault {
    // These last until another host has taken over.
    Kill {
        wipes: bool,
    },
    Freeze,
    CutOff(&'static [Peer]),
    ShutDown,
    Drain,
    // These are mended at once.
    Reboot,
    RestartServer,
    RestartControlPlane,
    /// Until the hosts are fenced.
    StopControlPlane,
}

/// Every run begins with these.
const FIRST: [Fault; 3] =
    [Fault::CutOff(&[Peer::ControlPlanes]), Fault::Freeze, Fault::Kill { wipes: true }];

const OTHERS: [Fault; 9] = [
    Fault::Kill { wipes: false },
    Fault::CutOff(Peer::CLUSTER),
    Fault::CutOff(Peer::ALL),
    Fault::ShutDown,
    Fault::Drain,
    Fault::Reboot,
    Fault::RestartServer,
    Fault::RestartControlPlane,
    Fault::StopControlPlane,
];

#[test]
fn two_hosts_never_answer_at_once_and_no_more_is_lost_than_came_after_a_checkpoint() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |it| it.parse().unwrap());
    let (count, seed) = (setting("GLAC_FAULTS", FIRST.len()), setting("GLAC_SEED", 1));
    let _turn = turn();
    let cluster = Cluster::started(short_lease());
    let (control, hosts) = (&cluster.control, ["h1", "h2"].map(|name| cluster.host(name, "na")));
    import_image(control);
    let sandbox = serving(control, json!({"checkpoint": {"every_seconds": 1}}));

    let (clients, is_over) = (Clients::default(), AtomicBool::new(false));
    let mut promises = Vec::new();
    thread::scope(|scope| {
        let _ending = Ending(&is_over);
        for entry in [control, &hosts[0], &hosts[1]] {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    clients.increment(entry, &sandbox);
                    thread::sleep(Duration::from_millis(50));
                }
            });
        }
        for (fault, nth) in faults(seed).take(count).zip(1..) {
            clients.until_answered();
            let state_at = seconds(until_checkpointed(&sandbox));
            promises.push(Promise { at: now(), state_at });
            clients.until_answered();
            let owner = look_at(&sandbox)["host"].take();
            let owner = hosts.iter().find(|host| owner == host.name).unwrap();
            println!(
                "{}: fault {nth} of seed {seed}: {fault:?}, at {}",
                Timestamp::now(),
                owner.name
            );

            fault.inflict(control, owner, &sandbox);
            if fault.moves_it() {
                eventually("it is taken over", || look_at(&sandbox)["host"] != owner.name);
                clients.until_answered();
            }
            fault.mend(control, owner);
            hosts.iter().for_each(|host| until_back(control, host));
        }
        clients.until_answered();
    });

    let survivors = link(control, &sandbox, "/tally").reply().text();
    let history = History {
        increments: clients.increments.into_inner().unwrap(),
        rollbacks: rollbacks(&sandbox),
        promises,
        survivors: survivors.lines().map(|number| number.parse().unwrap()).collect(),
    };
    let lost = history::check(&history).unwrap_or_else(|it| panic!("{it:?} in {history:?}"));
    println!("{} increments survived {count} faults; {lost} were lost", history.survivors.len());
}

/// After the first few, each round has every kind once.
fn faults(seed: usize) -> impl Iterator<Item = Fault> {
    (0..).flat_map(move |round: usize| {
        let others = if round == 0 { &[][..] } else { &OTHERS };
        let mut deck = Vec::from_iter(FIRST.iter().chain(others).copied());
        let draw = |fault: &Fault| blake3::hash(format!("{seed} {round} {fault:?}").as_bytes());
        deck.sort_by_key(|fault| *draw(fault).as_bytes());
        deck
    })
}

impl Fault {
    fn moves_it(self) -> bool {
        matches!(
            self,
            Self::Kill { .. } | Self::Freeze | Self::CutOff(_) | Self::ShutDown | Self::Drain
        )
    }

    fn inflict(self, control: &Node, owner: &Node, sandbox: &Sandbox) {
        match self {
            Self::Kill { .. } | Self::Reboot => owner.kill(),
            Self::Freeze => owner.freeze(),
            Self::CutOff(peers) => owner.cut_off(peers),
            Self::ShutDown => drop(owner.glac_host(&["shutdown"])),
            Self::Drain => drop(control.drain(owner)),
            Self::RestartServer => owner.kill_server(),
            Self::RestartControlPlane => control.kill_server(),
            Self::StopControlPlane => {
                control.kill();
                eventually("it is fenced", || link(owner, sandbox, "/").reply().status == 503);
            }
        }
    }

    fn mend(self, control: &Node, owner: &Node) {
        match self {
            Self::Kill { wipes: true } => {
                owner.wipe();
                owner.start();
            }
            Self::Kill { .. } | Self::Reboot | Self::ShutDown | Self::RestartServer => {
                owner.start()
            }
            Self::Freeze => owner.thaw(),
            Self::CutOff(_) => owner.reconnect(),
            Self::Drain => control.readmit(owner),
            Self::RestartControlPlane | Self::StopControlPlane => {
                control.start();
                control.until_active();
            }
        }
    }
}

/// Readmits it if it is lost, as one may be that was slow to restart.
fn until_back(control: &Server, host: &Node) {
    let since = Timestamp::now();
    eventually(&format!("{} is back", host.name), || {
        let seen = control.host(host);
        if seen["status"] == "lost" {
            control.readmit(host);
        }
        seen["status"] == "ready" && is_seen_since(&seen, since)
    });
}

/// A move in good order is none, so it may lose nothing.
fn rollbacks(sandbox: &Sandbox) -> Vec<Rollback> {
    let mut moves = events(sandbox, "sandbox.moved");
    moves.retain(|event| event["data"]["reason"] == "host_lost");
    let all = moves.into_iter().chain(events(sandbox, "sandbox.restored"));
    Vec::from_iter(all.map(|event| {
        assert_eq!(event["data"]["with_processes"], true, "{event}");
        let [at, state_at] = [&event["at"], &event["data"]["state_at"]].map(time).map(seconds);
        Rollback { at, state_at }
    }))
}

#[derive(Default)]
struct Clients {
    sent: AtomicU32,
    increments: Mutex<Vec<Increment>>,
}

impl Clients {
    fn increment(&self, entry: &Server, sandbox: &Sandbox) {
        let (number, sent) = (self.sent.fetch_add(1, Ordering::Relaxed), now());
        let response = link(entry, sandbox, &format!("/tally/{number}")).timeout(TIMEOUT).send();
        let count = response.and_then(|it| it.error_for_status()?.text());
        let answer = count.ok().map(|count| (now(), count.parse().unwrap()));
        self.increments.lock().unwrap().push(Increment { number, sent, answer });
    }

    /// Waits until several that are sent from now on have been.
    fn until_answered(&self) {
        let since = now();
        eventually("the counter answers", || {
            let increments = self.increments.lock().unwrap();
            increments.iter().filter(|it| it.sent > since && it.answer.is_some()).count() >= 5
        });
    }
}

fn seconds(time: Timestamp) -> f64 {
    time.as_duration().as_secs_f64()
}

fn now() -> f64 {
    seconds(Timestamp::now())
}
