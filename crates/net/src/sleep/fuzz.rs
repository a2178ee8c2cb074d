//! What `scripts/fuzz` runs: a packet for a sleeper, from being read to being answered.

/// The input is an IP packet.
pub mod packets {
    use glac_protocol::idleness::Connection;

    use crate::sleep::flow::{self, Flow, Verdict};
    use crate::sleep::packet::{Content, Kind, Packet, Segment};

    pub fn run(bytes: &[u8]) {
        let Some(segment) = segment_in(bytes) else { return };
        let (local, peer) = (segment.to, segment.from);
        let connection =
            Connection { local, peer, is_open: true, is_accepted: true, has_unsent: false };
        let mut flow = Flow::new(&connection);
        // Its own `ack` is taken for what the guest expects, so that it can be a keepalive.
        flow.learn(&segment);
        let verdicts = [
            flow::judge(&segment, None),
            flow::judge_served(&segment, Some(&flow)),
            flow::judge_stopped(&segment),
        ];
        for verdict in verdicts {
            let Verdict::Answer(answer) = verdict else { continue };
            assert_eq!((answer.from, answer.to), (local, peer), "it goes to a third party");
            assert_ne!(segment.kind, Kind::Reset, "two sleepers could answer each other for ever");
            let sent = answer.encode().expect("both ends are from one packet");
            assert_eq!(segment_in(&sent), Some(answer));
        }
    }

    pub fn seeds() -> Vec<Vec<u8>> {
        let keepalive = |ends: [&str; 2]| {
            let bare = Segment::bare(ends[0].parse().ok()?, ends[1].parse().ok()?, Kind::Ack);
            Segment { seq: 6, ack: 7, stamps: Some((1, 2)), len: 1, ..bare }.encode()
        };
        let ends = [["10.184.0.3:5000", "10.184.0.2:80"], ["[fd00::3]:5000", "[fd00::2]:80"]];
        ends.into_iter().filter_map(keepalive).collect()
    }

    fn segment_in(bytes: &[u8]) -> Option<Segment> {
        match Packet::parse(bytes)?.content {
            Content::Tcp(segment) => Some(segment),
            Content::Datagram | Content::Control => None,
        }
    }

    #[test]
    fn each_seed_is_a_segment_and_passes() {
        seeds().iter().for_each(|seed| run(seed));
        assert_eq!(seeds().iter().filter_map(|seed| segment_in(seed)).count(), 2);
    }
}
