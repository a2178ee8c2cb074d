//! Takes in one place's packets while its guest sleeps.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use glac_netlink::{Link, Netlink};
use glac_protocol::idleness::Connection;
use glac_protocol::network::Addresses;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::flow::{self, Ends, Flow, Verdict};
use super::packet::{Content, Packet};
use super::{LARGEST_PACKET, Wire};
use crate::{Fabric, passage, tap};

/// More than a sender puts on the wire after a silence.
const MOST_HELD: usize = 128;

/// A guest answers at most one such probe in half a second, and a keepalive counts as one.
const PROBE_EVERY: Duration = Duration::from_millis(260);
const PROBE_ROUNDS: usize = 8;

#[derive(Debug)]
pub struct Porter {
    fabric: Arc<Fabric>,
    addresses: Addresses,
    state: Mutex<State>,
    knocked: Notify,
    /// Only TCP connections that are made to it are of interest.
    is_served: AtomicBool,
}

#[derive(Debug, Default)]
struct State {
    mode: Mode,
    /// Those that the guest must be woken for.
    held: Vec<Vec<u8>>,
    /// The last word of each peer that has gone.
    kept: HashMap<Ends, Vec<u8>>,
}

#[derive(Debug, Default)]
enum Mode {
    /// It has yet to be started, or picked up from the last server.
    #[default]
    Unknown,
    /// What still comes here was on its way when the route was changed.
    Awake(Link),
    /// It is falling asleep, and everything is held.
    Diverted,
    Asleep(HashMap<Ends, Flow>),
    Stopped,
}

impl Porter {
    pub(crate) fn new(fabric: Arc<Fabric>, addresses: Addresses) -> Self {
        let (state, knocked, is_served) = Default::default();
        Self { fabric, addresses, state, knocked, is_served }
    }

    pub(crate) fn set_served(&self, is_served: bool) {
        self.is_served.store(is_served, Ordering::Relaxed);
    }

    /// Cuts a running guest off in both directions, and holds what is sent to it.
    pub async fn divert(&self) -> io::Result<()> {
        self.state.lock().mode = Mode::Diverted;
        self.reroute(|netlink, addresses| {
            addresses.iter().try_for_each(|it| netlink.remove_route(it))
        })
        .await
    }

    /// Finds out from a diverted guest what its keepalives are to be answered with.
    pub async fn sound(&self, connections: &[Connection]) -> io::Result<Vec<Flow>> {
        let is_own = |it: &&Connection| self.addresses.iter().any(|own| own == it.local.ip());
        let flows = connections.iter().filter(is_own).map(Flow::new);
        let (probed, mut flows): (Vec<_>, Vec<_>) = flows.partition(|it| it.probe().is_some());
        let mut silent: HashMap<_, _> = probed.into_iter().map(|it| (it.ends(), it)).collect();
        if silent.is_empty() {
            return Ok(flows);
        }
        let open = || Ok((Wire::open()?, tap::find(&Netlink::open()?, self.addresses)?));
        let (wire, link) = self.fabric.namespace.enter(open)?;
        wire.listen(link)?;
        for _ in 0..PROBE_ROUNDS {
            let probes = silent.values().filter_map(|flow| flow.probe()?.encode());
            probes.for_each(|probe| wire.send(link, &probe));
            if let Ok(heard) = timeout(PROBE_EVERY, hear(&wire, &mut silent, &mut flows)).await {
                heard?;
                break;
            }
        }
        tokio::task::spawn_blocking(|| drop(wire));
        flows.extend(silent.into_values());
        Ok(flows)
    }

    /// Stands in for a guest that is diverted or has no TAP. Without `flows` it has no memory.
    pub fn stand_in(&self, flows: Option<&[Flow]>) {
        let mut state = self.state.lock();
        state.mode = match flows {
            Some(flows) => Mode::Asleep(flows.iter().map(|flow| (flow.ends(), *flow)).collect()),
            None => Mode::Stopped,
        };
        let held = std::mem::take(&mut state.held);
        for packet in held.iter().filter_map(|bytes| Packet::parse(bytes)) {
            self.sort(&mut state, &packet);
        }
    }

    /// Whether it holds a packet that the guest must be woken for.
    pub fn has_mail(&self) -> bool {
        !self.state.lock().held.is_empty()
    }

    /// Resolves when it [has mail](Self::has_mail).
    pub async fn mail(&self) {
        let knocked = self.knocked.notified();
        if !self.has_mail() {
            knocked.await;
        }
    }

    /// The guest cannot be woken now. Senders will try again.
    pub fn drop_mail(&self) {
        self.state.lock().held = Vec::new();
    }

    /// Has the kernel route what is held anew, now that the address is forwarded.
    pub fn forward_mail(&self) {
        for packet in std::mem::take(&mut self.state.lock().held) {
            // If it is lost, its sender tries again.
            let _ = rustix::io::write(&self.fabric.sleepers, &packet);
        }
    }

    /// Routes packets to the guest's TAP again, and then gives it those that were held.
    pub async fn step_aside(&self) -> io::Result<()> {
        if matches!(self.state.lock().mode, Mode::Awake(_)) {
            return Ok(());
        }
        let route = |netlink: &Netlink, addresses: Addresses| {
            let link = tap::find(netlink, addresses)?;
            addresses.iter().try_for_each(|it| netlink.route_to(it, link)).map(|()| link)
        };
        let link = self.reroute(route).await?;
        let mut state = self.state.lock();
        let State { held, kept, .. } = std::mem::take(&mut *state);
        state.mode = Mode::Awake(link);
        kept.values().chain(&held).for_each(|packet| self.deliver(link, packet));
        Ok(())
    }

    /// A new TAP has been routed to. What has been held waits until its guest is ready.
    pub(crate) fn plugged(&self, link: Link) {
        if let mode @ (Mode::Unknown | Mode::Awake(_)) = &mut self.state.lock().mode {
            *mode = Mode::Awake(link);
        }
    }

    pub(super) fn take(&self, packet: &Packet<'_>) {
        self.sort(&mut self.state.lock(), packet);
    }

    fn sort(&self, state: &mut State, packet: &Packet<'_>) {
        let is_served = self.is_served.load(Ordering::Relaxed);
        let judge = if is_served { flow::judge_served } else { flow::judge };
        let verdict = match (&state.mode, &packet.content) {
            (Mode::Awake(link), _) => return self.deliver(*link, packet.bytes),
            (Mode::Unknown, _) | (_, Content::Control) => Verdict::Drop,
            (_, Content::Datagram) if is_served => Verdict::Drop,
            (Mode::Diverted, _) | (_, Content::Datagram) => Verdict::Wake,
            (Mode::Asleep(flows), Content::Tcp(it)) => judge(it, flows.get(&(it.to, it.from))),
            (Mode::Stopped, Content::Tcp(it)) => flow::judge_stopped(it),
        };
        match (verdict, &packet.content) {
            (Verdict::Wake, _) if state.held.len() < MOST_HELD => {
                state.held.push(packet.bytes.into());
                self.knocked.notify_waiters();
            }
            (Verdict::Keep, Content::Tcp(it)) => {
                state.kept.insert((it.to, it.from), packet.bytes.into());
            }
            (Verdict::Answer(answer), _) => {
                // If it is lost, the peer asks again.
                let _ = answer.encode().map(|it| rustix::io::write(&self.fabric.sleepers, &it));
            }
            _ => {}
        }
    }

    /// The wire goes past the fence, which may have closed since the packet came in.
    fn deliver(&self, link: Link, packet: &[u8]) {
        match passage::is_open(&mut self.fabric.sets.lock()) {
            Ok(true) => self.fabric.wire.send(link, packet),
            Ok(false) => {}
            Err(error) => tracing::error!("asking whether packets may pass: {error}"),
        }
    }

    /// Aside, since it waits for a lock that the removal of any device holds for long.
    async fn reroute<T: Send + 'static>(
        &self,
        change: fn(&Netlink, Addresses) -> io::Result<T>,
    ) -> io::Result<T> {
        let (netlink, addresses) = (self.fabric.namespace.enter(Netlink::open)?, self.addresses);
        tokio::task::spawn_blocking(move || change(&netlink, addresses)).await?
    }
}

/// Moves flows from `silent` to `heard` as the guest sends on them, until none is left.
async fn hear(
    wire: &Wire,
    silent: &mut HashMap<Ends, Flow>,
    heard: &mut Vec<Flow>,
) -> io::Result<()> {
    let mut buffer = vec![0; LARGEST_PACKET];
    while !silent.is_empty() {
        let len = wire.receive(&mut buffer).await?;
        if let Some(Packet { content: Content::Tcp(segment), .. }) = Packet::parse(&buffer[..len])
            && let Some(mut flow) = silent.remove(&(segment.from, segment.to))
        {
            flow.learn(&segment);
            heard.push(flow);
        }
    }
    Ok(())
}
