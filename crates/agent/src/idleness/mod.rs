//! What the guest's programs are doing, for the host to judge whether it is idle.
//!
//! Nothing is measured until the host asks.

mod holds;
mod programs;
mod timers;

use std::time::Duration;

use glac_protocol::idleness::{Connection, Look, MOST_REPORTED, Report};
use parking_lot::Mutex;

pub use self::holds::Holds;
use self::programs::Starts;
use crate::commands::Commands;
use crate::machine::network::DEVICE;
use crate::machine::sockets::{self, State};

/// What looks like a program may be a kernel thread that this very request has woken.
const BUSY_FOR: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(8)];

#[derive(Default)]
pub struct Idleness {
    pub holds: Holds,
    starts: Mutex<Starts>,
}

impl Idleness {
    pub async fn look(&self, look: Look, commands: &Commands) -> Report {
        if look.is_last {
            self.holds.doze();
        }
        let mut is_busy = programs::is_busy();
        for pause in BUSY_FOR {
            if is_busy {
                tokio::time::sleep(pause).await;
                is_busy = programs::is_busy();
            }
        }
        let mut timers = timers::pending(commands.deadlines());
        timers.sort_unstable_by_key(|timer| timer.in_micros);
        timers.truncate(MOST_REPORTED);
        let connections = look.connections.then(connections);
        // These come last, so that they show whatever has happened while the rest was gathered.
        Report {
            cpu_micros: programs::cpu_micros(),
            starts: self.starts.lock().count(),
            packets: packets(),
            holds: self.holds.report(),
            is_busy,
            timers,
            connections,
        }
    }
}

fn packets() -> u64 {
    let count = |way| {
        let text =
            std::fs::read_to_string(format!("/sys/class/net/{DEVICE}/statistics/{way}_packets"));
        text.ok()?.trim().parse::<u64>().ok()
    };
    ["rx", "tx"].into_iter().filter_map(count).sum()
}

/// If there are too many, those that the guest made come first: they are what keeps it awake.
fn connections() -> Vec<Connection> {
    let (listeners, sockets): (Vec<_>, Vec<_>) =
        sockets::all().into_iter().partition(|socket| socket.state == State::Listening);
    let crossing = sockets
        .into_iter()
        .filter(|socket| !socket.peer.ip().is_loopback() && socket.peer.ip() != socket.local.ip());
    let mut connections = Vec::from_iter(crossing.map(|socket| Connection {
        local: socket.local,
        peer: socket.peer,
        is_open: socket.state == State::Open,
        is_accepted: listeners.iter().any(|it| it.local.port() == socket.local.port()),
        has_unsent: socket.has_unsent,
    }));
    connections.sort_by_key(|connection| (!connection.is_open, connection.is_accepted));
    connections.truncate(MOST_REPORTED);
    connections
}
