//! Taking Glac's own credentials out of a request, so that no guest sees them.

use axum::body::Body;
use glac_types::{Timestamp, Token};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::uri::PathAndQuery;
use hyper::{Request, Uri};
use percent_encoding::percent_decode_str;

const HEADER: &str = "glac-token";
const E2B_HEADER: &str = "e2b-traffic-access-token";
const PARAMETER: &str = "sandbox_token";
const COOKIE: &str = "glac_token";

/// Another link's page can add cookies of this name, but no more than these are checked.
const MOST_COOKIES: usize = 8;

#[derive(Debug, Default, PartialEq)]
pub struct Credentials {
    pub header: Option<String>,
    pub query: Option<String>,
    pub cookies: Vec<String>,
}

impl Credentials {
    /// It also leaves the request with only a path and query, and with one `Cookie` header.
    pub fn take(request: &mut Request<Body>) -> Self {
        let (target, query) =
            split(request.uri().path_and_query().map_or("/", PathAndQuery::as_str));
        *request.uri_mut() = target.parse().unwrap_or_else(|_| Uri::from_static("/"));

        let headers = request.headers_mut();
        let referrer = headers.get(header::REFERER).map(|it| split(&text(it.as_bytes())));
        if let Some((clean, Some(_))) = referrer {
            headers.remove(header::REFERER);
            headers.extend(HeaderValue::try_from(clean).ok().map(|it| (header::REFERER, it)));
        }
        let header = headers.remove(HEADER).or(headers.remove(E2B_HEADER));
        let header = header.map(|value| text(value.as_bytes()));
        Self { header, query, cookies: take_cookies(headers) }
    }
}

/// Drops any cookie of the guest's that has Glac's name, and sets Glac's own.
pub fn settle_cookies(headers: &mut HeaderMap, token: Option<Token>, is_https: bool) {
    let all = headers.get_all(header::SET_COOKIE);
    if all.iter().any(|cookie| value_if_ours(cookie.as_bytes()).is_some()) {
        let others = all.iter().filter(|cookie| value_if_ours(cookie.as_bytes()).is_none());
        let others: Vec<_> = others.map(|cookie| (header::SET_COOKIE, cookie.clone())).collect();
        headers.remove(header::SET_COOKIE);
        headers.extend(others);
    }
    let Some(Token { token, expires_at }) = token else { return };
    let seconds = expires_at.duration_since(Timestamp::now()).as_secs();
    // The first form works in a frame on another site too, and browsers take it only over TLS.
    let reach = if is_https { "Secure; SameSite=None; Partitioned" } else { "SameSite=Lax" };
    let cookie = format!("{COOKIE}={token}; Path=/; Max-Age={seconds}; HttpOnly; {reach}");
    headers.append(header::SET_COOKIE, cookie.try_into().expect("a token is plain text"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
}

/// A URL without the parameter, and the parameter's value. The rest stays byte for byte.
fn split(url: &str) -> (String, Option<String>) {
    let Some((path, query)) = url.split_once('?') else { return (url.into(), None) };
    let is_ours = |pair: &&str| pair.split('=').next() == Some(PARAMETER);
    let (ours, theirs): (Vec<_>, Vec<_>) = query.split('&').partition(is_ours);
    let value = ours.first().map(|pair| pair.split_once('=').unwrap_or_default().1);
    let value = value.map(|value| percent_decode_str(value).decode_utf8_lossy().into_owned());
    (if theirs.is_empty() { path.into() } else { format!("{path}?{}", theirs.join("&")) }, value)
}

fn take_cookies(headers: &mut HeaderMap) -> Vec<String> {
    let all =
        headers.get_all(header::COOKIE).iter().flat_map(|it| it.as_bytes().split(|b| *b == b';'));
    let ours = all.map(<[u8]>::trim_ascii).partition(|cookie| value_if_ours(cookie).is_some());
    let (ours, theirs): (Vec<_>, Vec<_>) = ours;
    let ours = ours.into_iter().filter_map(value_if_ours).take(MOST_COOKIES).map(text).collect();
    let theirs = HeaderValue::from_bytes(&theirs.join(&b"; "[..])).ok().filter(|it| !it.is_empty());
    headers.remove(header::COOKIE);
    headers.extend(theirs.map(|value| (header::COOKIE, value)));
    ours
}

fn value_if_ours(cookie: &[u8]) -> Option<&[u8]> {
    cookie.trim_ascii().strip_prefix(COOKIE.as_bytes())?.trim_ascii().strip_prefix(b"=")
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn credentials_go_wherever_they_are_and_all_else_stays(
            theirs in prop::collection::vec("(x?sandbox_tokens|x?glac_tokens|[a-c])=[a-c%20+=]{0,4}", 1..4),
            at: prop::sample::Index,
        ) {
            let with = |ours: &str, separator| {
                let mut all = theirs.clone();
                all.insert(at.index(theirs.len() + 1), ours.into());
                all.join(separator)
            };
            let url = format!("http://host/a%20b?{}", with("sandbox_token=q%2E", "&"));
            let request = Request::get(&url).header("referer", &url).header("Glac-Token", "h");
            let mut request = request.header("cookie", with("glac_token=c", "; ")).body(Body::empty()).unwrap();

            let (header, query) = (Some("h".into()), Some("q.".into()));
            let expected = Credentials { header, query, cookies: vec!["c".into()] };
            prop_assert_eq!(Credentials::take(&mut request), expected);
            let target = format!("/a%20b?{}", theirs.join("&"));
            prop_assert_eq!(&request.headers()["referer"], &format!("http://host{target}"));
            prop_assert_eq!(&request.headers()["cookie"], &theirs.join("; "));
            prop_assert_eq!((request.uri().to_string(), request.headers().len()), (target, 2));
        }
    }
}
