//! Reading on, for a while, a body whose request has been refused.
//!
//! Many clients send all of a body before they look for an answer. Closing the connection under
//! them would turn a clear error, such as a full disk, into "connection reset".

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::Request;
use axum::http::header;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};

const LINGER: Duration = Duration::from_secs(30);

pub async fn wrap(request: Request) -> Request {
    if request.body().is_end_stream() {
        return request;
    }
    // A client that asks first sends nothing until its body is read.
    let is_coming = !request.headers().contains_key(header::EXPECT);
    request
        .map(|body| Body::from_stream(Lingering { rest: Some(body.into_data_stream()), is_coming }))
}

struct Lingering {
    rest: Option<BodyDataStream>,
    is_coming: bool,
}

impl Stream for Lingering {
    type Item = Result<Bytes, axum::Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.is_coming = true;
        let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
        let next = ready!(rest.poll_next_unpin(context));
        self.rest.take_if(|_| next.is_none());
        Poll::Ready(next)
    }
}

impl Drop for Lingering {
    fn drop(&mut self) {
        if let Some(mut rest) = self.rest.take().filter(|_| self.is_coming) {
            let drain = async move { while let Some(Ok(_)) = rest.next().await {} };
            tokio::spawn(tokio::time::timeout(LINGER, drain));
        }
    }
}
