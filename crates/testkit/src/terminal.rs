//! A command's terminal, over WebSocket.

use std::net::TcpStream;
use std::time::Instant;

use serde_json::Value;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use crate::{Exec, patience};

#[derive(Debug)]
pub struct Terminal {
    socket: WebSocket<TcpStream>,
    pub screen: Vec<u8>,
}

impl Terminal {
    pub fn join(exec: &Exec, offset: usize) -> Self {
        let (sandbox, server) = (&exec.sandbox.id, exec.sandbox.server);
        let path = format!("/v1/sandboxes/{sandbox}/exec/{}/tty?offset={offset}", exec.id);
        let mut request = format!("ws://{}{path}", server.address).into_client_request().unwrap();
        let key = format!("Bearer {}", server.key()).parse().unwrap();
        request.headers_mut().insert("Authorization", key);
        let stream = TcpStream::connect(&server.address).unwrap();
        stream.set_read_timeout(Some(patience())).unwrap();
        Self { socket: tungstenite::client(request, stream).unwrap().0, screen: Vec::new() }
    }

    pub fn press(&mut self, keys: &str) {
        self.socket.send(Message::binary(keys.to_owned())).unwrap();
    }

    pub fn control(&mut self, frame: Value) {
        self.socket.send(Message::text(frame.to_string())).unwrap();
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.screen).into_owned()
    }

    /// Reads one frame, and gives it unless it is output.
    #[track_caller]
    pub fn next_frame(&mut self) -> Option<Message> {
        match self.socket.read() {
            Ok(Message::Binary(output)) => self.screen.extend_from_slice(&output),
            Ok(other) => return Some(other),
            Err(error) => panic!("{error}, after {:?}", self.text()),
        }
        None
    }

    #[track_caller]
    pub fn until(&mut self, text: &str) {
        // Pings keep a read from ever timing out.
        let deadline = Instant::now() + patience();
        while !self.text().contains(text) {
            assert!(Instant::now() < deadline, "no {text:?} in {:?}", self.text());
            self.next_frame();
        }
    }

    /// The last text frame, after which the server closes.
    #[track_caller]
    pub fn end(&mut self) -> Value {
        loop {
            if let Some(Message::Text(last)) = self.next_frame() {
                assert!(matches!(self.next_frame(), Some(Message::Close(_))));
                return serde_json::from_str(&last).unwrap();
            }
        }
    }
}
