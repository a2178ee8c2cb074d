//! A channel that is a TCP connection, as `-L`, `-D`, `-W` and `-J` open.

use std::sync::Arc;

use glac_control::{Duplex, Ports};
use russh::server::{ChannelOpenHandle, Msg};
use russh::{Channel, ChannelOpenFailure};

use crate::connection::Client;

const BUFFER: usize = 32 << 10;

pub async fn serve(
    client: Arc<Client>,
    channel: Channel<Msg>,
    reply: ChannelOpenHandle,
    host: String,
    port: u32,
) {
    let Some((ports, mut stream)) = connect(&client, &host, port).await else {
        return reply.reject(ChannelOpenFailure::ConnectFailed).await;
    };
    reply.accept().await;
    let mut channel = channel.into_stream();
    tokio::select! {
        _ = tokio::io::copy_bidirectional_with_sizes(&mut channel, &mut stream, BUFFER, BUFFER) => {}
        () = ports.gone() => {}
    }
}

/// `host` means what it would to a program in the sandbox.
async fn connect(client: &Client, host: &str, port: u32) -> Option<(Ports, Box<dyn Duplex>)> {
    let (ports, _claim) = client.control.forward(&client.key, &client.sandbox).await.ok()?;
    let port = port.try_into().ok()?;
    let stream = if host == "localhost" || host == client.sandbox {
        ports.connect(port).await.ok()?
    } else {
        ports.connect_from_within(host, port).await.ok()?
    };
    Some((ports, stream))
}
