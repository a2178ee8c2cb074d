//! Pulls from registries that want tokens, redirect, fail or lie.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use glac_image::{Blobs, ErrorKind, resolve};
use parking_lot::Mutex;

use crate::support::images::{Tar, TestImage, noise};
use crate::support::mock::Registry;
use crate::support::{Host, assert_fails, quiet, until};

const ANN: &str = "Basic YW5uOnNlY3JldA==";

fn image() -> TestImage {
    TestImage::new(&[Tar::new().file("a", noise(100_000)).done(), Tar::new().file("b", "b").done()])
}

fn challenge(header: String) -> Option<Response> {
    Some((StatusCode::UNAUTHORIZED, [("www-authenticate", header)]).into_response())
}

/// A registry that answers requests for the first layer with `answer`, given the layer's bytes and
/// how many requests came before.
async fn with_layer(
    answer: impl Fn(Vec<u8>, u32) -> Option<Response> + Send + Sync + 'static,
) -> Registry {
    let (image, count) = (image(), AtomicU32::new(0));
    let (name, layer) = (image.layers[0].clone(), image.blobs[&image.layers[0]].clone());
    Registry::start(image, move |seen| {
        seen.path.ends_with(&name).then(|| answer(layer.clone(), count.fetch_add(1, Relaxed)))?
    })
    .await
}

/// A body of unstated length.
fn chunked(bytes: Vec<u8>) -> Option<Response> {
    Some(Body::from_stream(stream::iter([std::io::Result::Ok(bytes)])).into_response())
}

#[tokio::test]
async fn a_token_is_fetched_with_the_login_and_again_when_it_expires() {
    let generation = AtomicU32::new(0);
    let registry = Registry::start(image(), move |seen| {
        let token = format!("t{}", generation.load(Relaxed));
        if seen.path.starts_with("/token") {
            return Some(match seen.authorization.as_deref() {
                Some(ANN) => {
                    format!(r#"{{"token": "", "access_token": "{token}"}}"#).into_response()
                }
                Some(_) => StatusCode::UNAUTHORIZED.into_response(),
                None => r#"{"token": "anonymous"}"#.into_response(),
            });
        }
        if seen.authorization != Some(format!("Bearer {token}")) {
            return challenge(format!(
                r#"Bearer realm="http://{}/token",service="a b""#,
                seen.host
            ));
        }
        generation.fetch_add(seen.path.contains("manifests").into(), Relaxed);
        None
    })
    .await;

    let (host, reference) = (Host::new(), registry.reference());
    host.pull(&reference, Some("ann:secret")).await.unwrap();
    let asked = registry.seen("/token");
    assert_eq!(asked.len(), 2);
    assert_eq!(asked[0].path, "/token?service=a+b&scope=repository%3Ateam%2Fapp%3Apull");
    assert_fails(host.pull(&reference, Some("ann:wrong")).await, ErrorKind::Denied, "password");
    assert_fails(host.pull(&reference, None).await, ErrorKind::Denied, "if it is private");
}

#[tokio::test]
async fn a_registrys_own_words_are_shown_unless_they_have_the_password() {
    let refusal = r#"{"errors": [{"message": "the quota is spent"}]}"#;
    let refuse = move |_: &_| Some((StatusCode::FORBIDDEN, refusal).into_response());
    let registry = Registry::start(image(), refuse).await;
    for (login, is_shown) in [("ann:secret", true), ("ann:", true), ("ann:quota", false)] {
        let error = Host::new().pull(&registry.reference(), Some(login)).await.unwrap_err();
        assert_eq!(error.to_string().contains("the quota is spent"), is_shown, "{error}");
    }
}

#[tokio::test]
async fn credentials_never_follow_a_redirect() {
    let redirecting_to = async |storage: &Registry| {
        let storage = storage.host.clone();
        Registry::start(image(), move |seen| match seen.authorization.as_deref() {
            Some(ANN) if seen.path.contains("blobs") => {
                Some(Redirect::temporary(&format!("http://{storage}{}", seen.path)).into_response())
            }
            Some(ANN) => None,
            _ => challenge("Basic realm=test".into()),
        })
        .await
    };
    let honest = Registry::plain(image()).await;
    let greedy =
        Registry::start(image(), |seen| challenge(format!("Bearer realm=http://{}/t", seen.host)))
            .await;
    for (storage, works) in [(honest, true), (greedy, false)] {
        let registry = redirecting_to(&storage).await;
        assert_eq!(
            Host::new().pull(&registry.reference(), Some("ann:secret")).await.is_ok(),
            works
        );
        assert!(!storage.seen("blobs").is_empty());
        assert!(storage.seen("").iter().all(|seen| seen.authorization.is_none()));
    }
}

#[tokio::test]
async fn resolving_gives_the_platforms_manifest_and_fetches_no_blob() {
    let registry = Registry::plain(image().indexed()).await;
    let remote = resolve(&registry.reference().parse().unwrap(), None).await.unwrap();
    assert_eq!(remote.digest(), image().top);
    assert!(registry.seen("blobs").is_empty());
}

#[tokio::test]
async fn a_layer_is_fetched_once_for_all_pulls_until_it_is_dropped() {
    let (host, registry) = (Host::new(), Registry::plain(image()).await);
    let pull = || {
        let (blobs, reference) = (host.blobs.clone(), registry.reference().parse().unwrap());
        tokio::spawn(async move {
            let reports = Arc::new(Mutex::new(Vec::new()));
            let log = reports.clone();
            let on_progress = Arc::new(move |done, total| log.lock().push((done, total)));
            let remote = resolve(&reference, None).await.unwrap();
            let size = blobs.pull(remote, on_progress).await.unwrap().size_bytes;
            assert!(reports.lock().is_sorted());
            assert_eq!(reports.lock().last(), Some(&(size, size)));
        })
    };
    let fetches = || image().layers.iter().map(|l| registry.seen(l).len()).collect::<Vec<_>>();
    tokio::try_join!(pull(), pull(), pull()).unwrap();
    pull().await.unwrap();
    assert_eq!(fetches(), [1, 1]);
    host.blobs.retain(&[image().layers[1].clone()].into()).unwrap();
    pull().await.unwrap();
    assert_eq!(fetches(), [2, 1]);
}

#[tokio::test]
async fn failures_are_retried_even_where_range_is_ignored_or_botched() {
    let registry = with_layer(|layer, count| match count {
        0 => Some(StatusCode::SERVICE_UNAVAILABLE.into_response()),
        1 => chunked(layer[..500].to_vec()),
        2 => {
            Some((StatusCode::PARTIAL_CONTENT, [("content-range", "bytes 7-8/9")]).into_response())
        }
        3 => chunked(layer[..900].to_vec()),
        4 => Some(StatusCode::TOO_MANY_REQUESTS.into_response()),
        _ => None,
    })
    .await;
    let host = Host::new();
    let image = host.pull(&registry.reference(), None).await.unwrap();
    assert!(host.build(&image).await.unwrap().read("/a") == noise(100_000));
}

#[tokio::test]
async fn a_layer_that_differs_from_its_manifest_is_not_kept() {
    for (registry, cause) in [
        (with_layer(|layer, _| chunked(vec![1; layer.len()])).await, "its digest should be"),
        (with_layer(|layer, _| chunked(layer.repeat(2))).await, "bytes its manifest says"),
        (with_layer(|_, _| Some("short".into_response())).await, "bytes its manifest says"),
    ] {
        let host = Host::new();
        assert_fails(host.pull(&registry.reference(), None).await, ErrorKind::Invalid, cause);
        assert!(!host.path("cache/v1/layers").join(&image().layers[0][7..]).exists());
        assert_eq!(host.cached_and_partial().1, 0);
    }
}

#[tokio::test]
async fn a_document_that_differs_from_its_digest_is_refused() {
    let indexed = image().indexed();
    for name in indexed.blobs.keys().filter(|name| !indexed.layers.contains(name)) {
        let mut altered = indexed.clone();
        altered.blobs.get_mut(name).unwrap().push(b' ');
        let registry = Registry::plain(altered).await;
        let pinned = format!("{}@{}", registry.reference(), indexed.top);
        assert_fails(Host::new().pull(&pinned, None).await, ErrorKind::Invalid, "digest should be");
    }
}

#[tokio::test]
async fn an_endless_manifest_is_cut_off() {
    let registry = Registry::start(image(), |_| {
        let spaces = stream::repeat_with(|| std::io::Result::Ok(Bytes::from(vec![b' '; 65536])));
        Some(Body::from_stream(spaces).into_response())
    })
    .await;
    assert_fails(Host::new().pull(&registry.reference(), None).await, ErrorKind::Invalid, "4 MiB");
}

#[tokio::test]
async fn a_registry_that_is_down_or_failing_is_unreachable() {
    // Bound but not listening, so the port refuses and stays ours.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let failing = Registry::start(image(), |_| Some(StatusCode::BAD_GATEWAY.into_response())).await;
    let looping =
        Registry::start(image(), |seen| Some(Redirect::temporary(&seen.path).into_response()))
            .await;
    for (reference, cause) in [
        (format!("{}/app", closed.local_addr().unwrap()), "refused"),
        (failing.reference(), "502"),
        (looping.reference(), "redirects"),
    ] {
        assert_fails(Host::new().pull(&reference, None).await, ErrorKind::Unreachable, cause);
    }
}

/// A registry that goes silent partway through the first layer, once.
async fn stalling_once() -> Registry {
    with_layer(|layer, count| {
        let start = stream::iter([std::io::Result::Ok(layer[..10].to_vec())]);
        (count == 0).then(|| Body::from_stream(start.chain(stream::pending())).into_response())
    })
    .await
}

#[tokio::test]
async fn a_stalled_download_is_given_up_and_tried_again() {
    let registry = stalling_once().await;
    Host::new().pull(&registry.reference(), None).await.unwrap();
    assert_eq!(registry.seen(&image().layers[0]).len(), 2);
}

#[tokio::test]
async fn a_dropped_pull_leaves_no_partial_file_and_blocks_no_other() {
    let registry = stalling_once().await;
    let host = Host::new();
    let remote = resolve(&registry.reference().parse().unwrap(), None).await.unwrap();
    let stuck =
        || host.cached_and_partial() == (1, 1) && !registry.seen(&image().layers[0]).is_empty();
    tokio::select! {
        pulled = host.blobs.pull(remote, quiet()) => panic!("it ended: {pulled:?}"),
        () = until("the pull is stuck", stuck) => {}
    }
    assert_eq!(host.cached_and_partial(), (1, 0));
    host.pull(&registry.reference(), None).await.unwrap();
}

#[tokio::test]
async fn opening_the_cache_clears_only_what_is_half_made() {
    let host = Host::new();
    host.import(&image().oci_archive().done()).await.unwrap();
    std::fs::write(host.path("cache/v1/partial/left"), "x").unwrap();
    Blobs::open(&host.path("cache")).unwrap();
    assert_eq!(host.cached_and_partial(), (2, 0));
}
