//! Answering with a file, and the `Range` header (RFC 9110, section 14).

use std::ops::Range;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use glac_control::Download;
use glac_types::{Error, ErrorCode};

use crate::answer::Failure;

#[derive(Debug, PartialEq, Eq)]
enum Wanted {
    /// Also for a header that is malformed or has several ranges, which a server may ignore.
    Whole,
    Part(Range<u64>),
    Unsatisfiable,
}

/// Answers with a file, or the part of it that these headers ask for.
pub fn respond(file: Download, headers: &HeaderMap) -> Response {
    let size = file.size();
    let range = headers.get(header::RANGE).and_then(|range| range.to_str().ok());
    let (status, part, content_range) = match wanted(range.unwrap_or_default(), size) {
        Wanted::Whole => (StatusCode::OK, 0..size, None),
        Wanted::Part(part) => {
            let text = format!("bytes {}-{}/{size}", part.start, part.end - 1);
            (StatusCode::PARTIAL_CONTENT, part, Some([(header::CONTENT_RANGE, text)]))
        }
        Wanted::Unsatisfiable => {
            let message = format!("the range lies outside the file, which has {size} bytes");
            let failure = Failure::from(Error::new(ErrorCode::RangeNotSatisfiable, message));
            return ([(header::CONTENT_RANGE, format!("bytes */{size}"))], failure).into_response();
        }
    };
    let length = [(header::CONTENT_LENGTH, part.end - part.start)];
    let kind = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::ACCEPT_RANGES, "bytes"),
    ];
    (status, length, kind, content_range, Body::from_stream(file.read(part))).into_response()
}

fn wanted(header: &str, size: u64) -> Wanted {
    match parse(header, size) {
        None => Wanted::Whole,
        Some(part) if part.is_empty() => Wanted::Unsatisfiable,
        Some(part) => Wanted::Part(part),
    }
}

fn parse(header: &str, size: u64) -> Option<Range<u64>> {
    let number = |digits: &str| {
        let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        is_number.then(|| digits.parse().unwrap_or(u64::MAX))
    };
    match header.strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", last) => Some(size.saturating_sub(number(last)?)..size),
        (first, "") => Some(number(first)?..size),
        (first, last) => {
            let (first, last) = (number(first)?, number(last)?);
            (first <= last).then(|| first..size.min(last.saturating_add(1)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_range_is_cut_to_the_file() {
        for (header, expected) in [
            ("bytes=2-4", Wanted::Part(2..5)),
            ("bytes=7-", Wanted::Part(7..10)),
            ("bytes=-3", Wanted::Part(7..10)),
            ("bytes=-30", Wanted::Part(0..10)),
            ("bytes=0-99999999999999999999999", Wanted::Part(0..10)),
            ("bytes=10-", Wanted::Unsatisfiable),
            ("bytes=12-15", Wanted::Unsatisfiable),
            ("bytes=-0", Wanted::Unsatisfiable),
            ("bytes=4-2", Wanted::Whole),
            ("bytes=0-1,4-5", Wanted::Whole),
            ("bytes=-", Wanted::Whole),
            ("lines=1-2", Wanted::Whole),
        ] {
            assert_eq!(wanted(header, 10), expected, "{header}");
        }
    }
}
