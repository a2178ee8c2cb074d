//! A client that keeps its connection, as an SDK would.

use std::time::Duration;

use glac_testkit::{Method, Process, Sandbox, Server, Value, json};
use reqwest::blocking::{Client, RequestBuilder, Response};

pub struct Api<'a> {
    pub server: &'a Server,
    http: Client,
    key: String,
}

impl<'a> Api<'a> {
    pub fn new(server: &'a Server) -> Self {
        let http = Client::builder().no_proxy().timeout(None).build().unwrap();
        Self { server, http, key: server.key() }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).bearer_auth(&self.key)
    }

    pub fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, self.server.url() + path)
    }

    pub fn send(&self, request: RequestBuilder) -> Response {
        let response = request.send().unwrap();
        assert!(response.status().is_success(), "{}", response.text().unwrap());
        response
    }

    /// Unless `fields` say otherwise, it is watched for idleness but stays awake to the end.
    pub fn create(&self, mut fields: Value) -> Sandbox<'a> {
        fields.as_object_mut().unwrap().entry("sleep_after_seconds").or_insert(json!(3600));
        let id = self.post("/v1/sandboxes", fields)["id"].as_str().unwrap().into();
        Sandbox { server: self.server, id }
    }

    pub fn run_true(&self, sandbox: &Sandbox) {
        let path = format!("/v1/sandboxes/{}/run", sandbox.id);
        assert_eq!(self.post(&path, json!({"command": ["true"]}))["exit_code"], 0);
    }

    /// A new sandbox that has run its first command.
    pub fn started(&self, fields: Value) -> Sandbox<'a> {
        let sandbox = self.create(fields);
        self.run_true(&sandbox);
        sandbox
    }

    /// Waits until the server has done all that it does in the background.
    pub fn until_quiet(&self) {
        let used = || self.server.processes().into_iter().map(Process::ticks).sum::<u64>();
        loop {
            let before = used();
            std::thread::sleep(Duration::from_millis(200));
            if used().abs_diff(before) <= 1 {
                return;
            }
        }
    }

    /// The same, for a pool that has just been used, and rests for a moment before it is filled.
    pub fn until_filled(&self) {
        self.until_quiet();
        std::thread::sleep(Duration::from_secs(1));
        self.until_quiet();
    }

    pub fn get(&self, path: &str) -> Value {
        self.send(self.request(Method::GET, path)).json().unwrap()
    }

    pub fn post(&self, path: &str, body: Value) -> Value {
        self.send(self.request(Method::POST, path).json(&body)).json().unwrap()
    }
}
