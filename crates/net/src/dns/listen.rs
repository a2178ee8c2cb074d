//! Taking guests' questions, over UDP and TCP.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use glac_protocol::network::GATEWAY;
use hickory_proto::op::{Edns, Message, MessageType, OpCode, ResponseCode};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::upstream::{LARGEST_DATAGRAM, receive, send};
use super::{bare, resolve};
use crate::{Network, Place};

const PATIENCE: Duration = Duration::from_secs(10);

pub fn start(network: &Arc<Network>) -> io::Result<()> {
    let (udp, tcp) = network.fabric.namespace.enter(|| {
        Ok((std::net::UdpSocket::bind((GATEWAY, 53))?, std::net::TcpListener::bind((GATEWAY, 53))?))
    })?;
    udp.set_nonblocking(true)?;
    tcp.set_nonblocking(true)?;
    tokio::spawn(take_datagrams(network.clone(), UdpSocket::from_std(udp)?.into()));
    tokio::spawn(take_connections(network.clone(), TcpListener::from_std(tcp)?));
    Ok(())
}

/// `None` if the guest has too many questions open, which then costs no other guest an answer.
fn admit(
    network: &Network,
    from: std::net::SocketAddr,
) -> Option<(Arc<Place>, OwnedSemaphorePermit)> {
    let place = network.at(from.ip())?;
    let turn = place.questions.clone().try_acquire_owned().ok()?;
    Some((place, turn))
}

async fn take_datagrams(network: Arc<Network>, socket: Arc<UdpSocket>) {
    let mut buffer = [0; LARGEST_DATAGRAM as usize];
    loop {
        let Ok((len, from)) = socket.recv_from(&mut buffer).await else { continue };
        let Some((place, turn)) = admit(&network, from) else { continue };
        let Ok(question) = Message::from_vec(&buffer[..len]) else { continue };
        let (network, socket) = (network.clone(), socket.clone());
        tokio::spawn(async move {
            let room = question.max_payload().min(LARGEST_DATAGRAM).into();
            let answer = answer(&network, &place, question).await;
            let whole = answer.to_vec().ok().filter(|bytes| bytes.len() <= room);
            if let Some(bytes) = whole.or_else(|| answer.truncate().to_vec().ok()) {
                let _ = socket.send_to(&bytes, from).await;
            }
            drop(turn);
        });
    }
}

async fn take_connections(network: Arc<Network>, listener: TcpListener) {
    loop {
        let Ok((stream, from)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let Some((place, turn)) = admit(&network, from) else { continue };
        let network = network.clone();
        tokio::spawn(async move {
            let _ = converse(&network, &place, stream).await;
            drop(turn);
        });
    }
}

async fn converse(
    network: &Network,
    place: &Arc<Place>,
    mut stream: TcpStream,
) -> anyhow::Result<()> {
    loop {
        let question = timeout(PATIENCE, receive(&mut stream)).await??;
        let answer = answer(network, place, question).await;
        timeout(PATIENCE, send(&mut stream, &answer)).await??;
    }
}

async fn answer(network: &Network, place: &Arc<Place>, question: Message) -> Message {
    let asked = question.metadata;
    let mut answer = match (asked.message_type, asked.op_code, &question.queries[..]) {
        (MessageType::Query, OpCode::Query, [query]) => {
            resolve(network, place, query.clone()).await
        }
        _ => bare(ResponseCode::NotImp),
    };
    answer.metadata.id = asked.id;
    answer.metadata.recursion_desired = asked.recursion_desired;
    answer.metadata.recursion_available = true;
    answer.queries = question.queries;
    answer.edns = question.edns.map(|_| Edns::new());
    answer
}
