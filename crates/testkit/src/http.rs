//! Whole answers, and what tests expect of them.

use reqwest::blocking::RequestBuilder;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::Server;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub trait SendRequest {
    /// Sends the request and reads all of its answer.
    fn reply(self) -> Reply;
}

impl SendRequest for RequestBuilder {
    #[track_caller]
    fn reply(self) -> Reply {
        let response = self.send().unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Reply { status, headers, body: response.bytes().unwrap().into() }
    }
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// Checks the status, and gives the JSON body, or null if it is empty.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        if self.body.is_empty() { Value::Null } else { serde_json::from_slice(&self.body).unwrap() }
    }

    /// Checks that it is this failure, in the API's format, and gives its `error`.
    #[track_caller]
    pub fn expect_error(&self, status: u16, code: &str) -> Value {
        let error = self.expect(status)["error"].take();
        assert_eq!(error["code"], code, "{error}");
        assert!(error["message"].is_string() && error["retryable"].is_boolean(), "{error}");
        error
    }
}

/// Checks the fields that `expected` names.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(actual.get(name), Some(value), "{name} in {actual}");
    }
}

/// Every item of a list on the shared server, read `limit` at a time. `path` ends in `?` or `&`.
pub fn all_pages(path: &str, plural: &str, limit: usize) -> Vec<Value> {
    let (mut items, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = Server::shared().get(&format!("{path}limit={limit}{cursor}")).expect(200);
        let listed = page[plural].as_array().unwrap();
        assert!(listed.len() <= limit);
        items.extend_from_slice(listed);
        let Some(next) = page["next_cursor"].as_str() else { return items };
        cursor = format!("&cursor={next}");
    }
}
