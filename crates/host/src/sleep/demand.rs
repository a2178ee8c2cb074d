//! Who is waiting on an instance, and the settings that say what that counts for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use glac_types::SleepRules;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Reason, Usage};

#[derive(Debug)]
pub struct Demand {
    /// With the generation of the wish.
    rules: watch::Sender<(u64, Arc<SleepRules>)>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    claims: usize,
    /// By port, whether or not that is one of the awake ports now.
    tunnels: BTreeMap<u16, usize>,
    last_ended: Option<Instant>,
    /// What the idle rule last said.
    reason: Reason,
}

/// Keeps an instance from falling asleep by itself. It does not wake one.
#[derive(Debug)]
pub struct Claim(Arc<Demand>);

/// An upgraded connection through a port link.
#[derive(Debug)]
pub struct Tunnel {
    demand: Arc<Demand>,
    port: u16,
    carried_at: Mutex<Instant>,
}

impl Demand {
    pub fn new(generation: u64, rules: SleepRules) -> Self {
        Self { rules: watch::Sender::new((generation, rules.into())), state: Mutex::default() }
    }

    pub fn rules(&self) -> Arc<SleepRules> {
        self.rules.borrow().1.clone()
    }

    /// Unless those of a later generation have been set.
    pub fn set_rules(&self, generation: u64, rules: SleepRules) {
        self.rules.send_if_modified(|now| {
            let is_later = generation > now.0;
            if is_later {
                *now = (generation, rules.into());
            }
            is_later
        });
    }

    /// Waits until the time that `when` makes of the rules, whatever they are changed to meanwhile.
    pub async fn until(&self, when: impl Fn(&SleepRules) -> Option<Instant>) {
        let mut rules = self.rules.subscribe();
        loop {
            let current = rules.borrow_and_update().1.clone();
            match when(&current) {
                None => drop(rules.changed().await),
                Some(at) if at <= Instant::now() => return,
                Some(at) => drop(tokio::time::timeout_at(at.into(), rules.changed()).await),
            }
        }
    }

    pub fn claim(self: &Arc<Self>) -> Claim {
        self.state.lock().claims += 1;
        Claim(self.clone())
    }

    pub fn tunnel(self: &Arc<Self>, port: u16) -> Tunnel {
        *self.state.lock().tunnels.entry(port).or_default() += 1;
        Tunnel { demand: self.clone(), port, carried_at: Instant::now().into() }
    }

    pub fn usage(&self) -> Usage {
        let (rules, state) = (self.rules(), self.state.lock());
        let counted = state.tunnels.iter().filter(|(port, _)| rules.awake_ports.contains(port));
        let connections = counted.map(|(_, count)| count).sum();
        Usage { calls: state.claims, connections, last_ended: state.last_ended }
    }

    pub fn set_reason(&self, reason: Reason) {
        self.state.lock().reason = reason;
    }

    /// What the host sees for itself is as of now, and the rest as of the last look at the guest.
    pub fn reason(&self) -> Reason {
        let noted = self.state.lock().reason;
        self.usage().reason(&self.rules()).unwrap_or(match noted {
            Reason::Never | Reason::Call | Reason::Connections(_) => Reason::Used,
            noted => noted,
        })
    }
}

impl Clone for Claim {
    fn clone(&self) -> Self {
        self.0.claim()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        (state.claims, state.last_ended) = (state.claims - 1, Some(Instant::now()));
    }
}

impl Tunnel {
    /// Notes that data has passed, either way.
    pub fn carried(&self) {
        let now = Instant::now();
        *self.carried_at.lock() = now;
        if self.demand.rules.borrow().1.is_served {
            self.demand.state.lock().last_ended = Some(now);
        }
    }

    /// Resolves when it has been silent for longer than its sandbox allows.
    pub async fn expired(&self) {
        let limit = |rules: &SleepRules| {
            let limit = rules.connection_idle.filter(|_| rules.awake_ports.contains(&self.port));
            Some(*self.carried_at.lock() + limit?)
        };
        self.demand.until(limit).await;
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        let counted = self.demand.rules().awake_ports.contains(&self.port);
        let mut state = self.demand.state.lock();
        state.tunnels.entry(self.port).and_modify(|count| *count -= 1);
        state.tunnels.retain(|_, count| *count > 0);
        if counted {
            state.last_ended = Some(Instant::now());
        }
    }
}
