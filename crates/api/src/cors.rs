//! Letting pages of any origin call the API. A call is authorised by the key that it carries and
//! never by a cookie, so a page can do nothing that it has not been given a key or token for.

use axum::extract::Request;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

const ANY: HeaderValue = HeaderValue::from_static("*");

pub async fn allow_any_origin(request: Request, next: Next) -> Response {
    let is_preflight = request.method() == Method::OPTIONS
        && request.headers().contains_key(header::ACCESS_CONTROL_REQUEST_METHOD);
    let is_from_a_page = request.headers().contains_key(header::ORIGIN);
    let mut response = if is_preflight {
        let allowed = [
            (header::ACCESS_CONTROL_ALLOW_METHODS, "*"),
            // The wildcard covers every header but this one.
            (header::ACCESS_CONTROL_ALLOW_HEADERS, "authorization, *"),
            (header::ACCESS_CONTROL_MAX_AGE, "86400"),
        ];
        (StatusCode::NO_CONTENT, allowed).into_response()
    } else {
        next.run(request).await
    };
    if is_from_a_page {
        response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, ANY);
        response.headers_mut().insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, ANY);
    }
    response
}
