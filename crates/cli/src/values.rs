//! The values of flags.

use std::str::FromStr;

pub(crate) use glac_compose::parse_size;
use glac_types::{Timestamp, TtySize, Ulimit};
use jiff::{Span, SpanRelativeTo};
use serde::de::DeserializeOwned;

pub(crate) fn key_value(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("give KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

/// `NAME=VALUE`, or `NAME` alone for the value that it has here.
pub(crate) fn variable(text: &str) -> Result<(String, String), String> {
    key_value(text).or_else(|_| match std::env::var(text) {
        Ok(value) => Ok((text.into(), value)),
        Err(error) => Err(format!("{error}; give NAME=VALUE")),
    })
}

pub(crate) fn ulimit(text: &str) -> Result<(String, Ulimit), String> {
    let number = |text: &str| if text == "unlimited" { Some(-1) } else { text.parse().ok() };
    let limit = || {
        let (name, limits) = text.split_once('=')?;
        let (soft, hard) = limits.split_once(':').unwrap_or((limits, limits));
        Some((name.into(), Ulimit { soft: number(soft)?, hard: number(hard)? }))
    };
    limit().ok_or_else(|| "give NAME=SOFT or NAME=SOFT:HARD, such as nofile=4096".into())
}

pub(crate) fn tty_size(text: &str) -> Result<TtySize, String> {
    let size = || {
        let (cols, rows) = text.split_once('x')?;
        Some(TtySize { cols: cols.parse().ok()?, rows: rows.parse().ok()? })
    };
    size().ok_or_else(|| "give COLSxROWS, such as 80x24".into())
}

/// One of the words that the API has for a `T`.
pub(crate) fn word<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_value(text.into()).map_err(|error| error.to_string())
}

/// A number, or `never` or `none` for null.
#[derive(Debug, Clone, Copy, serde::Serialize)]
pub(crate) struct OrNever<T = u64>(Option<T>);

impl<T: FromStr> FromStr for OrNever<T> {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = (!["never", "none"].contains(&text)).then(|| text.parse()).transpose();
        number.map(Self).map_err(|_| "give a number, or never")
    }
}

/// An amount that JSON can hold. It would spell any other as null.
#[derive(Debug, Clone, Copy, serde::Serialize)]
pub(crate) struct Dollars(f64);

impl FromStr for Dollars {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let amount = text.parse().ok().filter(|amount: &f64| amount.is_finite());
        amount.map(Self).ok_or("give a number of dollars, such as 2.50")
    }
}

/// A time, or `None` for never.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Expiry(pub Option<Timestamp>);

pub(crate) fn expiry(text: &str) -> Result<Expiry, String> {
    if text == "never" {
        return Ok(Expiry(None));
    }
    let from_now = || {
        let span: Span = text.parse().ok()?;
        Timestamp::now()
            .checked_add(span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?)
            .ok()
    };
    let time = text.parse().ok().or_else(from_now);
    time.map(|time| Expiry(Some(time))).ok_or_else(|| {
        "give a time such as 2030-01-31T12:00:00Z, a span from now such as 90m or 2d, or never"
            .into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiry_is_a_time_a_span_or_never() {
        assert_eq!(expiry("never"), Ok(Expiry(None)));
        assert_eq!(expiry("1970-01-01T01:00:00+01:00"), Ok(Expiry(Some(Timestamp::UNIX_EPOCH))));
        let before = Timestamp::now();
        assert!(expiry("2d").unwrap().0.unwrap().duration_since(before).as_hours() >= 48);
        assert!(expiry("2030-01-31").is_err());
    }
}
