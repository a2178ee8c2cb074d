//! What a packet for a sleeper calls for: a rule, with no I/O.
//!
//! A keepalive is a segment one short of the number that the guest expects, with no data or one
//! byte. Only that number tells it from a keystroke, so each connection's is noted before a sleep.
//! Whatever is in doubt wakes the guest.

use std::net::SocketAddr;

use glac_protocol::idleness::Connection;
use glac_protocol::network::GATEWAY;
use serde::{Deserialize, Serialize};

use super::packet::{Kind, Segment};

/// A sleeper's TCP connection.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Flow {
    local: SocketAddr,
    peer: SocketAddr,
    has_unsent: bool,
    #[serde(default)]
    is_outbound: bool,
    numbers: Option<Numbers>,
}

/// Those of the guest's last acknowledgement.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Numbers {
    seq: u32,
    ack: u32,
    window: u16,
    stamps: Option<(u32, u32)>,
}

/// The guest's end and the peer's.
pub type Ends = (SocketAddr, SocketAddr);

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Wake,
    /// The guest should learn of it, whenever it next wakes.
    Keep,
    Answer(Segment),
    Drop,
}

impl Flow {
    pub(super) fn new(
        &Connection { local, peer, has_unsent, is_accepted, .. }: &Connection,
    ) -> Self {
        Self { local, peer, has_unsent, is_outbound: !is_accepted, numbers: None }
    }

    pub(super) fn ends(&self) -> Ends {
        (self.local, self.peer)
    }

    /// A segment that is outside the guest's window, and so draws an acknowledgement from it. The
    /// server's own connections need none, since it sends no keepalives.
    pub(super) fn probe(&self) -> Option<Segment> {
        (!self.is_the_servers()).then(|| Segment::bare(self.peer, self.local, Kind::Ack))
    }

    pub(super) fn learn(&mut self, &Segment { kind, seq, ack, window, stamps, .. }: &Segment) {
        self.numbers = (kind == Kind::Ack).then_some(Numbers { seq, ack, window, stamps });
    }

    fn is_the_servers(&self) -> bool {
        self.peer.ip() == GATEWAY
    }
}

/// For a guest that has kept its memory. `flow` is the segment's connection, if that is known.
pub fn judge(segment: &Segment, flow: Option<&Flow>) -> Verdict {
    let flow = match (segment.kind, flow) {
        (Kind::Reset, None) => return Verdict::Drop,
        (Kind::Reset, Some(_)) => return Verdict::Keep,
        (Kind::Syn, _) | (_, None) => return Verdict::Wake,
        (_, Some(flow)) => flow,
    };
    match (segment.kind, flow.numbers) {
        (Kind::Ack, Some(Numbers { seq, ack, window, stamps }))
            if segment.len <= 1 && segment.seq == ack.wrapping_sub(1) =>
        {
            let answer = Segment::bare(flow.local, flow.peer, Kind::Ack);
            Verdict::Answer(Segment { seq, ack, window, stamps, ..answer })
        }
        // A slow reader that has made room is waiting for more.
        _ if segment.len > 0 || flow.has_unsent => Verdict::Wake,
        (Kind::Fin, _) if flow.is_the_servers() => Verdict::Keep,
        (Kind::Ack, numbers) if numbers.is_some() || flow.is_the_servers() => Verdict::Drop,
        _ => Verdict::Wake,
    }
}

/// For a cube's instance, which the connections that it has made do not wake.
pub fn judge_served(segment: &Segment, flow: Option<&Flow>) -> Verdict {
    match judge(segment, flow) {
        Verdict::Wake if flow.is_some_and(|it| it.is_outbound) => Verdict::Keep,
        verdict => verdict,
    }
}

/// For a guest of which only the disk is left, and so no connection.
pub fn judge_stopped(segment: &Segment) -> Verdict {
    let reset = Segment::bare(segment.to, segment.from, Kind::Reset);
    match segment.kind {
        Kind::Syn => Verdict::Wake,
        Kind::Reset => Verdict::Drop,
        Kind::Ack | Kind::Fin => Verdict::Answer(Segment { seq: segment.ack, ..reset }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One in which the guest expects the byte numbered 0, so that a keepalive's number wraps.
    fn flow(peer: &str) -> Flow {
        let (local, peer) = ("10.184.0.2:80".parse().unwrap(), peer.parse().unwrap());
        let mut flow = Flow { local, peer, has_unsent: false, is_outbound: false, numbers: None };
        if flow.probe().is_some() {
            flow.learn(&Segment { seq: 7, window: 502, ..Segment::bare(local, peer, Kind::Ack) });
        }
        flow
    }

    fn verdict(flow: &Flow, kind: Kind, seq: u32, len: usize) -> Verdict {
        judge(&Segment { seq, len, ..Segment::bare(flow.peer, flow.local, kind) }, Some(flow))
    }

    #[test]
    fn a_keepalive_is_answered_and_a_keystroke_wakes() {
        let flow = flow("10.184.0.3:5000");
        let ack =
            Segment { seq: 7, window: 502, ..Segment::bare(flow.local, flow.peer, Kind::Ack) };
        for len in [0, 1] {
            assert_eq!(verdict(&flow, Kind::Ack, u32::MAX, len), Verdict::Answer(ack));
        }
        assert_eq!(verdict(&flow, Kind::Ack, 0, 1), Verdict::Wake);
        assert_eq!(verdict(&flow, Kind::Ack, u32::MAX, 2), Verdict::Wake);
        assert_eq!(verdict(&Flow { numbers: None, ..flow }, Kind::Ack, u32::MAX, 0), Verdict::Wake);
    }

    #[test]
    fn an_acknowledgement_wakes_only_a_guest_that_has_more_to_send() {
        for flow in ["10.184.0.3:5000", "10.184.0.1:5000"].map(flow) {
            assert_eq!(verdict(&flow, Kind::Ack, 0, 0), Verdict::Drop);
            assert_eq!(verdict(&Flow { has_unsent: true, ..flow }, Kind::Ack, 0, 0), Verdict::Wake);
        }
    }

    #[test]
    fn a_peer_that_has_gone_wakes_nothing_but_one_that_may_await_an_answer_does() {
        let (members, servers) = (flow("10.184.0.3:5000"), flow("10.184.0.1:5000"));
        assert_eq!(verdict(&members, Kind::Reset, 0, 0), Verdict::Keep);
        assert_eq!(verdict(&servers, Kind::Fin, 0, 0), Verdict::Keep);
        assert_eq!(verdict(&members, Kind::Fin, 0, 0), Verdict::Wake);
    }

    #[test]
    fn a_stopped_guest_is_booted_by_a_new_connection_and_by_no_old_one() {
        let Flow { local, peer, .. } = flow("10.184.0.3:5000");
        assert_eq!(judge_stopped(&Segment::bare(peer, local, Kind::Syn)), Verdict::Wake);
        let data = Segment { ack: 9, len: 5, ..Segment::bare(peer, local, Kind::Ack) };
        let reset = Segment { seq: 9, ..Segment::bare(local, peer, Kind::Reset) };
        assert_eq!(judge_stopped(&data), Verdict::Answer(reset));
    }
}
