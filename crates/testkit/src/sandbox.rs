//! A sandbox and its commands.

use std::io::{BufRead, BufReader};
use std::mem::ManuallyDrop;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use reqwest::blocking::{Body, RequestBuilder};
use serde_json::{Value, json};

use crate::http::{Reply, SendRequest};
use crate::{Server, eventually};

/// Dropping it deletes the sandbox.
#[derive(Debug)]
pub struct Sandbox<'a> {
    pub server: &'a Server,
    pub id: String,
}

impl Sandbox<'_> {
    /// The same one, called at another entry point. Dropping that does not delete it.
    pub fn through<'a>(&self, server: &'a Server) -> ManuallyDrop<Sandbox<'a>> {
        ManuallyDrop::new(Sandbox { server, id: self.id.clone() })
    }

    /// A request to `/v1/sandboxes/ID` and then `rest`.
    pub fn request(&self, method: Method, rest: &str) -> RequestBuilder {
        self.server.request(method, &format!("/v1/sandboxes/{}{rest}", self.id))
    }

    #[track_caller]
    pub fn post(&self, rest: &str, body: Value) -> Reply {
        self.request(Method::POST, rest).json(&body).reply()
    }

    #[track_caller]
    pub fn get(&self) -> Value {
        self.request(Method::GET, "").reply().expect(200)
    }

    #[track_caller]
    pub fn patch(&self, fields: Value) -> Reply {
        self.request(Method::PATCH, "").json(&fields).reply()
    }

    /// Puts it to sleep in this tier.
    #[track_caller]
    pub fn sleep(&self, tier: &str) {
        let asleep = self.post("/sleep", json!({"tier": tier})).expect(200);
        assert_eq!([&asleep["status"], &asleep["sleep_tier"]], ["sleeping", tier], "{asleep}");
    }

    /// The sandbox, once it is no longer starting.
    #[track_caller]
    pub fn settled(&self) -> Value {
        self.request(Method::GET, "?wait=true").reply().expect(200)
    }

    #[track_caller]
    pub fn run(&self, body: Value) -> Value {
        self.post("/run", body).expect(200)
    }

    /// Runs a shell line, which must succeed, and gives its output without the last newline.
    #[track_caller]
    pub fn sh(&self, line: &str) -> String {
        let result = self.run(json!({"command": line}));
        assert_eq!(result["exit_code"], 0, "{line}: {result}");
        result["stdout"].as_str().unwrap().trim_end().into()
    }

    /// Waits until a shell line succeeds.
    #[track_caller]
    pub fn until(&self, line: &str) {
        eventually(line, || self.run(json!({"command": line}))["exit_code"] == 0);
    }

    #[track_caller]
    pub fn exec(&self, body: Value) -> Exec<'_> {
        let started = self.post("/exec", body).expect(201);
        Exec { sandbox: self, id: started["id"].as_str().unwrap().into() }
    }

    /// A request to `/files` and then `rest`, about `path`.
    pub fn file(&self, method: Method, rest: &str, path: &str) -> RequestBuilder {
        self.request(method, &format!("/files{rest}")).query(&[("path", path)])
    }

    #[track_caller]
    pub fn write(&self, path: &str, body: impl Into<Body>) -> Reply {
        self.file(Method::PUT, "", path).body(body).reply()
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> Vec<u8> {
        let reply = self.file(Method::GET, "", path).reply();
        assert_eq!(reply.status, 200, "{}", reply.text());
        reply.body
    }
}

impl Drop for Sandbox<'_> {
    fn drop(&mut self) {
        let _ = self.request(Method::DELETE, "").send();
    }
}

#[derive(Debug)]
pub struct Exec<'a> {
    pub sandbox: &'a Sandbox<'a>,
    pub id: String,
}

impl Exec<'_> {
    /// A request to `…/exec/ID` and then `rest`.
    pub fn request(&self, method: Method, rest: &str) -> RequestBuilder {
        self.sandbox.request(method, &format!("/exec/{}{rest}", self.id))
    }

    #[track_caller]
    pub fn get(&self) -> Value {
        self.request(Method::GET, "").reply().expect(200)
    }

    #[track_caller]
    pub fn wait(&self) -> Reply {
        self.request(Method::GET, "?wait=true").reply()
    }

    #[track_caller]
    pub fn feed(&self, input: impl Into<Body>, close: bool) -> Reply {
        self.request(Method::POST, &format!("/stdin?close={close}")).body(input).reply()
    }

    /// Its lines of output from `offset`, as they come.
    #[track_caller]
    pub fn lines(&self, offset: u64, follow: bool) -> impl Iterator<Item = Value> + use<> {
        let query = format!("/output?offset={offset}&follow={follow}");
        let response = self.request(Method::GET, &query).send().unwrap();
        assert_eq!(response.status(), 200);
        BufReader::new(response).lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap())
    }

    /// All of its output that is kept, once it has ended.
    #[track_caller]
    pub fn output(&self) -> Vec<u8> {
        self.lines(0, true).flat_map(|line| Self::data(&line)).collect()
    }

    /// The bytes that a line of output carries, if any.
    pub fn data(line: &Value) -> Vec<u8> {
        BASE64_STANDARD.decode(line["data"].as_str().unwrap_or_default()).unwrap()
    }
}
