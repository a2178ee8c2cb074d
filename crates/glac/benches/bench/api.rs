//! A client that keeps its connection, as an SDK would.

use glac_testkit::{Method, Sandbox, Server, Value, json};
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
        self.http.request(method, self.server.url() + path).bearer_auth(&self.key)
    }

    pub fn send(&self, request: RequestBuilder) -> Response {
        let response = request.send().unwrap();
        assert!(response.status().is_success(), "{}", response.text().unwrap());
        response
    }

    pub fn create(&self, fields: Value) -> Sandbox<'a> {
        let id = self.post("/v1/sandboxes", fields)["id"].as_str().unwrap().into();
        Sandbox { server: self.server, id }
    }

    pub fn run_true(&self, sandbox: &Sandbox) {
        let path = format!("/v1/sandboxes/{}/run", sandbox.id);
        assert_eq!(self.post(&path, json!({"command": ["true"]}))["exit_code"], 0);
    }

    fn post(&self, path: &str, body: Value) -> Value {
        self.send(self.request(Method::POST, path).json(&body)).json().unwrap()
    }
}
