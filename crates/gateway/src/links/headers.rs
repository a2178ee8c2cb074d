//! The headers that a proxy must add, and those that it must not pass on.

use std::net::IpAddr;

use axum::body::Body;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request};

/// These speak of one connection. The server here meets `Expect` itself.
const OF_ONE_HOP: [&str; 6] =
    ["connection", "expect", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"];

/// Tells the guest what was asked for, and by whom. The last address is the one that Glac vouches for.
pub fn introduce(headers: &mut HeaderMap, host: &str, client: IpAddr, scheme: &str) {
    let earlier = headers.get_all("x-forwarded-for").iter().filter_map(|value| value.to_str().ok());
    let client = client.to_string();
    let chain = Vec::from_iter(earlier.chain([client.as_str()])).join(", ");
    for (name, value) in [
        ("host", host),
        ("x-forwarded-for", &chain),
        ("x-forwarded-host", host),
        ("x-forwarded-proto", scheme),
    ] {
        headers.insert(name, value.parse().expect("it has been a header, or is plain text"));
    }
}

/// Gives the protocol that the sender wants to change to, if it does.
pub fn strip_hop(headers: &mut HeaderMap) -> Option<HeaderValue> {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<_> =
        listed.flat_map(|it| it.split(',')).map(|it| it.trim().to_lowercase()).collect();
    // After an upgrade to HTTP/2, requests would reach the guest with their credentials.
    let is_passed =
        |protocol: &&HeaderValue| !protocol.as_bytes().to_ascii_lowercase().starts_with(b"h2c");
    let upgrade = headers.get(header::UPGRADE).filter(is_passed).cloned();
    for name in listed.iter().map(String::as_str).filter(|name| *name != "host").chain(OF_ONE_HOP) {
        headers.remove(name);
    }
    upgrade.filter(|_| listed.iter().any(|name| name == "upgrade"))
}

pub fn ask_upgrade(headers: &mut HeaderMap, protocol: Option<HeaderValue>) {
    if let Some(protocol) = protocol {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, protocol);
    }
}

/// Whether a browser is opening a page.
pub fn is_navigation(request: &Request<Body>) -> bool {
    request.method() == Method::GET && starts_with(request.headers(), header::ACCEPT, "text/html")
}

pub fn is_grpc(headers: &HeaderMap) -> bool {
    starts_with(headers, header::CONTENT_TYPE, "application/grpc")
}

fn starts_with(headers: &HeaderMap, name: header::HeaderName, start: &str) -> bool {
    headers.get(name).is_some_and(|value| value.as_bytes().starts_with(start.as_bytes()))
}
