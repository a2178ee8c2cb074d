//! A web server in a guest, and the link to it.

use std::net::TcpStream;

use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::json;
use tokio_tungstenite::tungstenite::{self, WebSocket, protocol::WebSocketConfig};

use crate::{Exec, Sandbox, SendRequest, patience};

/// `site.py`, whose top says what it serves. The guest needs Python.
#[derive(Debug)]
pub struct Site<'a> {
    pub exec: Exec<'a>,
    pub url: String,
}

impl<'a> Site<'a> {
    /// Returns once it listens.
    #[track_caller]
    pub fn start(sandbox: &'a Sandbox<'a>, address: &str, port: u16) -> Self {
        let program = include_str!("site.py");
        let command = json!(["python3", "-S", "-c", program, address, port.to_string()]);
        let exec = sandbox.exec(json!({"command": command}));
        let said = Exec::data(&exec.lines(0, true).next().unwrap());
        assert_eq!(String::from_utf8_lossy(&said), "listening\n");
        let link = sandbox.request(Method::GET, &format!("/ports/{port}")).reply().expect(200);
        Self { exec, url: link["url"].as_str().unwrap().into() }
    }

    /// `HOST:PORT`.
    pub fn host(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    /// A request through the link, with no credential.
    pub fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.exec.sandbox.server.anonymous(method, path).header("Host", self.host())
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).header("Glac-Token", self.exec.sandbox.server.key())
    }

    /// A WebSocket through the link, whose greeting has been read.
    #[track_caller]
    pub fn socket(&self) -> WebSocket<TcpStream> {
        let server = self.exec.sandbox.server;
        let url = format!("ws://{}/socket?sandbox_token={}", self.host(), server.key());
        let stream = TcpStream::connect(&server.address).unwrap();
        stream.set_read_timeout(Some(patience())).unwrap();
        let config = Some(WebSocketConfig::default().read_buffer_size(4096));
        let (mut socket, _) = tungstenite::client::client_with_config(url, stream, config).unwrap();
        assert_eq!(socket.read().unwrap().to_text().unwrap(), "hello");
        socket
    }
}
