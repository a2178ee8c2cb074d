//! Asking the machine's own resolvers. Only the name and the type of a guest's question go out.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures_util::future::join_all;
use hickory_proto::op::{Edns, Message, MessageType, Query, ResponseCode};
use hickory_proto::rr::{Name, RData, RecordType};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

use super::plain;
use crate::policy::Sighting;

/// It fits in any IPv6 packet.
pub const LARGEST_DATAGRAM: u16 = 1232;

const PATIENCE: Duration = Duration::from_secs(2);

/// The most names and addresses that are taken from one answer.
const MOST_SIGHTINGS: usize = 256;

/// The servers to ask, in order. With none, those that `/etc/resolv.conf` names at the time.
#[derive(Debug)]
pub struct Upstream(pub Vec<SocketAddr>);

impl Upstream {
    /// `None` if no server answers.
    pub async fn ask(&self, query: Query) -> Option<Message> {
        let (mut question, mut edns) = (Message::query(), Edns::new());
        edns.set_max_payload(LARGEST_DATAGRAM);
        question.metadata.recursion_desired = true;
        question.add_query(query).set_edns(edns);
        for server in self.servers() {
            if let Ok(Ok(answer)) =
                tokio::time::timeout(PATIENCE, exchange(server, &question)).await
                && [ResponseCode::NoError, ResponseCode::NXDomain]
                    .contains(&answer.metadata.response_code)
            {
                return Some(answer);
            }
        }
        None
    }

    /// Looks up names in both families.
    pub async fn sight(&self, names: impl IntoIterator<Item = &str>) -> Vec<Sighting> {
        let mut lookups = Vec::new();
        for name in names {
            for kind in [RecordType::A, RecordType::AAAA] {
                lookups.push(async move {
                    let query = Query::query(Name::from_ascii(format!("{name}.")).ok()?, kind);
                    Some(sightings(name, &self.ask(query).await?))
                });
            }
        }
        join_all(lookups).await.into_iter().flatten().flatten().collect()
    }

    fn servers(&self) -> Vec<SocketAddr> {
        if !self.0.is_empty() {
            return self.0.clone();
        }
        servers_in(&fs_err::read_to_string("/etc/resolv.conf").unwrap_or_default())
    }
}

/// As for the C library, a file that names none means this machine.
fn servers_in(resolv_conf: &str) -> Vec<SocketAddr> {
    let server =
        |line: &str| line.strip_prefix("nameserver")?.split_whitespace().next()?.parse().ok();
    let mut servers: Vec<IpAddr> = resolv_conf.lines().filter_map(server).collect();
    servers.extend(servers.is_empty().then_some(IpAddr::from(Ipv4Addr::LOCALHOST)));
    servers.into_iter().map(|server| (server, 53).into()).collect()
}

async fn exchange(server: SocketAddr, question: &Message) -> anyhow::Result<Message> {
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    socket.send(&question.to_vec()?).await?;
    let fits = |answer: &Message| {
        (answer.metadata.id, answer.metadata.message_type)
            == (question.metadata.id, MessageType::Response)
            && answer.queries == question.queries
    };
    let mut buffer = vec![0; 4096];
    let answer = loop {
        let len = socket.recv(&mut buffer).await?;
        if let Some(answer) = Message::from_vec(&buffer[..len]).ok().filter(fits) {
            break answer;
        }
    };
    if !answer.metadata.truncation {
        return Ok(answer);
    }
    let mut stream = TcpStream::connect(server).await?;
    send(&mut stream, question).await?;
    receive(&mut stream).await
}

/// On TCP, each message follows its length.
pub async fn send(stream: &mut TcpStream, message: &Message) -> anyhow::Result<()> {
    let bytes = message.to_vec()?;
    Ok(stream.write_all(&[&u16::try_from(bytes.len())?.to_be_bytes()[..], &bytes].concat()).await?)
}

pub async fn receive(stream: &mut TcpStream) -> anyhow::Result<Message> {
    let mut bytes = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut bytes).await?;
    Ok(Message::from_vec(&bytes)?)
}

pub fn addresses(answer: &Message) -> impl Iterator<Item = IpAddr> {
    answer.answers.iter().filter_map(|record| record.data.ip_addr())
}

/// Each address in an answer, under the name that was asked for and under those that it is an
/// alias of.
pub fn sightings(name: &str, answer: &Message) -> Vec<Sighting> {
    let aliased = answer.answers.iter().filter_map(|record| match &record.data {
        RData::CNAME(target) => Some(plain(target)),
        _ => None,
    });
    let names = [name.to_owned()].into_iter().chain(aliased);
    let all = names.flat_map(|name| addresses(answer).map(move |address| (name.clone(), address)));
    all.take(MOST_SIGHTINGS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_machines_servers_are_read_as_the_c_library_reads_them() {
        let file =
            "# nameserver 1.1.1.1\r\nsearch a\r\nnameserver\t127.0.0.53 # stub\r\nnameserver ::1";
        let servers = |file| Vec::from_iter(servers_in(file).iter().map(ToString::to_string));
        assert_eq!(servers(file), ["127.0.0.53:53", "[::1]:53"]);
        assert_eq!(servers(""), ["127.0.0.1:53"]);
    }
}
