//! The little that must be read of a packet, and the few that must be made.

use std::net::{IpAddr, SocketAddr};

use etherparse::{
    Icmpv4Type, NetSlice, PacketBuilder, SlicedPacket, TcpHeader, TcpOptionElement, TransportSlice,
};

const HOPS: u8 = 64;

#[derive(Debug)]
pub struct Packet<'a> {
    pub bytes: &'a [u8],
    pub to: IpAddr,
    pub content: Content,
}

#[derive(Debug, PartialEq)]
pub enum Content {
    Tcp(Segment),
    /// Any other that a program or a person has sent: UDP, a ping, a fragment.
    Datagram,
    /// What one network stack tells another.
    Control,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Segment {
    pub from: SocketAddr,
    pub to: SocketAddr,
    pub kind: Kind,
    pub seq: u32,
    pub ack: u32,
    pub window: u16,
    /// The sender's timestamp, and the last that it has seen.
    pub stamps: Option<(u32, u32)>,
    /// Of its data.
    pub len: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Syn,
    Ack,
    Fin,
    Reset,
}

impl<'a> Packet<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let SlicedPacket { net, transport, .. } = SlicedPacket::from_ip(bytes).ok()?;
        let (from, to): (IpAddr, IpAddr) = match net? {
            NetSlice::Ipv4(ip) => {
                (ip.header().source_addr().into(), ip.header().destination_addr().into())
            }
            NetSlice::Ipv6(ip) => {
                (ip.header().source_addr().into(), ip.header().destination_addr().into())
            }
            NetSlice::Arp(_) => return None,
        };
        let content = match transport {
            Some(TransportSlice::Tcp(tcp)) => Content::Tcp(Segment {
                from: (from, tcp.source_port()).into(),
                to: (to, tcp.destination_port()).into(),
                kind: match (tcp.rst(), tcp.syn(), tcp.fin()) {
                    (true, ..) => Kind::Reset,
                    (_, true, _) => Kind::Syn,
                    (.., true) => Kind::Fin,
                    _ => Kind::Ack,
                },
                seq: tcp.sequence_number(),
                ack: tcp.acknowledgment_number(),
                window: tcp.window_size(),
                stamps: tcp.options_iterator().find_map(|option| match option {
                    Ok(TcpOptionElement::Timestamp(own, seen)) => Some((own, seen)),
                    _ => None,
                }),
                len: tcp.payload().len(),
            }),
            Some(TransportSlice::Icmpv4(icmp))
                if matches!(icmp.icmp_type(), Icmpv4Type::EchoRequest(_)) =>
            {
                Content::Datagram
            }
            Some(TransportSlice::Udp(_)) | None => Content::Datagram,
            Some(_) => Content::Control,
        };
        Some(Self { bytes, to, content })
    }
}

impl Segment {
    /// One with no data, and zeros for its numbers.
    pub fn bare(from: SocketAddr, to: SocketAddr, kind: Kind) -> Self {
        Self { from, to, kind, seq: 0, ack: 0, window: 0, stamps: None, len: 0 }
    }

    /// As an IP packet, with zeros for data. `None` if its ends are of different families.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let ip = match (self.from.ip(), self.to.ip()) {
            (IpAddr::V4(from), IpAddr::V4(to)) => {
                PacketBuilder::ipv4(from.octets(), to.octets(), HOPS)
            }
            (IpAddr::V6(from), IpAddr::V6(to)) => {
                PacketBuilder::ipv6(from.octets(), to.octets(), HOPS)
            }
            _ => return None,
        };
        let mut tcp = TcpHeader::new(self.from.port(), self.to.port(), self.seq, self.window);
        (tcp.syn, tcp.fin, tcp.rst) =
            [Kind::Syn, Kind::Fin, Kind::Reset].map(|kind| kind == self.kind).into();
        (tcp.ack, tcp.acknowledgment_number) = (!tcp.syn && !tcp.rst, self.ack);
        let stamps = self.stamps.map(|(own, seen)| TcpOptionElement::Timestamp(own, seen));
        tcp.set_options(stamps.as_slice()).ok()?;
        let mut bytes = Vec::new();
        ip.tcp_header(tcp).write(&mut bytes, &vec![0; self.len]).ok().map(|()| bytes)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_segment_reads_back_whole_and_a_part_of_one_is_never_taken_for_it(
            (from, to) in any::<((IpAddr, u16), (IpAddr, u16))>(),
            kind in prop::sample::select(&[Kind::Syn, Kind::Ack, Kind::Fin, Kind::Reset]),
            (seq, ack, window, stamps) in any::<(u32, u32, u16, Option<(u32, u32)>)>(),
            (len, cut) in (0..3usize, 0..40usize),
        ) {
            let (from, to) = (SocketAddr::from(from), SocketAddr::from(to));
            let segment = Segment { from, to, kind, seq, ack, window, stamps, len };
            let bytes = segment.encode();
            prop_assert_eq!(bytes.is_some(), from.is_ipv4() == to.is_ipv4());
            if let Some(bytes) = bytes {
                prop_assert_eq!(Packet::parse(&bytes).unwrap().content, Content::Tcp(segment));
                prop_assert!(Packet::parse(&bytes[..cut]).is_none());
            }
        }
    }
}
