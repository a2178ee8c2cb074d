//! The Connect protocol, with the JSON codec alone: <https://connectrpc.com/docs/protocol>.
//!
//! A unary call has a bare message each way. In a stream each message is a frame: a byte of flags, four
//! of length, and the JSON. The last frame of an answer has the flag [`END`], and any error.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequest, Request, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, post};
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use glac_types::{MAX_JSON_BYTES, Scope};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::codec::LengthDelimitedCodec;
use tokio_util::io::StreamReader;

use super::extract::{Asked, Guest, parse, text};
use super::{Answer, Edge, Refusal};

const END: u8 = 2;

/// Less than proxies and the SDKs wait for.
const KEEPALIVE_EVERY: Duration = Duration::from_secs(25);

pub type Messages<T = Value> = BoxStream<'static, Answer<T>>;

/// A call whose request, answer or both are streams.
pub struct Call<Q> {
    pub guest: Guest,
    pub timeout_ms: Option<u64>,
    requests: Messages<Q>,
}

impl<Q> Call<Q> {
    pub async fn next(&mut self) -> Answer<Option<Q>> {
        self.requests.next().await.transpose()
    }

    pub async fn first(&mut self) -> Answer<Q> {
        self.next().await?.ok_or_else(|| Refusal::invalid("the request has no message"))
    }
}

pub fn unary<Q, F>(scope: Scope, handler: fn(Guest, Q) -> F) -> MethodRouter<Arc<Edge>>
where
    Q: DeserializeOwned + Send + 'static,
    F: Future<Output = Answer<Value>> + Send + 'static,
{
    post(move |State(edge): State<Arc<Edge>>, request: Request| async move {
        let answer = async {
            let guest = Guest::named_in(&edge, &request.headers().clone(), scope).await?;
            handler(guest, Asked::from_request(request, &()).await?.0).await
        };
        match answer.await {
            Ok(message) => Json(message).into_response(),
            Err(refusal) => (refusal.status, Json(error(&refusal))).into_response(),
        }
    })
}

pub fn streaming<Q, F>(scope: Scope, handler: fn(Call<Q>) -> F) -> MethodRouter<Arc<Edge>>
where
    Q: DeserializeOwned + Send + 'static,
    F: Future<Output = Answer<Messages>> + Send + 'static,
{
    post(move |State(edge): State<Arc<Edge>>, headers: HeaderMap, body: Body| async move {
        let timeout_ms = text(&headers, "connect-timeout-ms").and_then(|it| it.parse().ok());
        let requests = unframe(crate::extract::stream(body)).boxed();
        let messages = async {
            let guest = Guest::named_in(&edge, &headers, scope).await?;
            handler(Call { guest, timeout_ms: timeout_ms.filter(|ms| *ms > 0), requests }).await
        };
        answer(messages.await.unwrap_or_else(|refusal| stream::iter([Err(refusal)]).boxed()))
    })
}

/// Says `filler` whenever there has been nothing else to say for a while.
pub fn kept_alive(
    messages: impl Stream<Item = Answer<Value>> + Send + 'static,
    filler: Value,
) -> Messages {
    let next = async |(mut messages, filler): (Messages, Value)| {
        let message = tokio::time::timeout(KEEPALIVE_EVERY, messages.next()).await;
        Some((message.unwrap_or_else(|_| Some(Ok(filler.clone())))?, (messages, filler)))
    };
    stream::unfold((messages.boxed(), filler), next).boxed()
}

fn answer(messages: Messages) -> Response {
    let frames = stream::unfold(Some(messages), async |messages| {
        let mut messages = messages?;
        Some(match messages.next().await {
            Some(Ok(message)) => (frame(0, &message), Some(messages)),
            Some(Err(refusal)) => (frame(END, &json!({"error": error(&refusal)})), None),
            None => (frame(END, &json!({})), None),
        })
    });
    let body =
        Body::from_stream(frames.ready_chunks(8).map(|all| Ok::<_, Infallible>(all.concat())));
    ([(header::CONTENT_TYPE, "application/connect+json")], body).into_response()
}

fn error(refusal: &Refusal) -> Value {
    json!({"code": refusal.code(), "message": refusal.message})
}

fn frame(flags: u8, message: &Value) -> Vec<u8> {
    let json = message.to_string();
    [&[flags], &(json.len() as u32).to_be_bytes()[..], json.as_bytes()].concat()
}

fn unframe<Q: DeserializeOwned>(
    body: impl Stream<Item = io::Result<Bytes>> + Unpin,
) -> impl Stream<Item = Answer<Q>> {
    let mut codec = LengthDelimitedCodec::builder();
    let frames = codec
        .length_field_offset(1)
        .max_frame_length(MAX_JSON_BYTES)
        .new_read(StreamReader::new(body));
    frames.map(|frame| {
        parse(&frame.map_err(|why| {
            Refusal::invalid(format!("a message is cut short, or over 4 MiB: {why}"))
        })?)
    })
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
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
        fn messages_are_read_however_they_arrive_and_one_that_is_cut_short_is_refused(
            texts in prop::collection::vec(".{0,9}", 1..5),
            size in 1..20usize,
            is_cut: bool,
        ) {
            let mut bytes = Vec::from_iter(texts.iter().flat_map(|text| frame(0, &json!(text))));
            bytes.truncate(bytes.len() - usize::from(is_cut));
            let pieces = stream::iter(bytes.chunks(size).map(|it| Ok(Bytes::copy_from_slice(it))));
            let read: Vec<Answer<String>> = unframe(pieces).collect().now_or_never().unwrap();
            let whole = texts.len() - usize::from(is_cut);
            prop_assert_eq!(read.len(), texts.len());
            prop_assert!(read.into_iter().flatten().eq(texts[..whole].iter().cloned()));
        }
    }
}
