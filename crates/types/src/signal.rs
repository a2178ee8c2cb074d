//! Signals, numbered as in a Linux guest whatever system the client runs on.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{ObjectBuilder, Schema, SchemaType, Type};
use utoipa::{PartialSchema, ToSchema};

use crate::check::excerpt;

/// The names of signals 1 to 31.
const NAMES: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2",
    "PIPE", "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG",
    "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
];
const ALIASES: [(&str, u8); 3] = [("IOT", 6), ("CLD", 17), ("POLL", 29)];

/// glibc keeps 32 and 33 for itself, and an image's `STOPSIGNAL` counts from what is left.
const RTMIN: u8 = 34;
const RTMAX: u8 = 64;

/// A signal. It is read from a name or a number, and written as a name such as `SIGTERM`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Signal(u8);

/// Text that names no signal.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0} is not a signal; give a name such as TERM, or a number from 1 to 64")]
pub struct InvalidSignal(String);

impl Signal {
    pub const HUP: Self = Self(1);
    pub const INT: Self = Self(2);
    pub const KILL: Self = Self(9);
    pub const PIPE: Self = Self(13);
    pub const TERM: Self = Self(15);

    pub fn from_number(number: i32) -> Option<Self> {
        u8::try_from(number).ok().filter(|n| (1..=RTMAX).contains(n)).map(Self)
    }

    pub fn number(self) -> i32 {
        self.0.into()
    }
}

impl Default for Signal {
    fn default() -> Self {
        Self::TERM
    }
}

fn number_of(name: &str) -> Option<u8> {
    let realtime = match name {
        "RTMIN" => Some(RTMIN),
        "RTMAX" => Some(RTMAX),
        _ => match name.split_at_checked("RTMIN+".len()) {
            Some(("RTMIN+", n)) => RTMIN.checked_add(n.parse().ok()?),
            Some(("RTMAX-", n)) => RTMAX.checked_sub(n.parse().ok()?),
            _ => None,
        },
    };
    let mut named = NAMES.into_iter().zip(1..).chain(ALIASES);
    realtime.filter(|n| *n >= RTMIN).or_else(|| Some(named.find(|(known, _)| *known == name)?.1))
}

impl FromStr for Signal {
    type Err = InvalidSignal;

    fn from_str(text: &str) -> Result<Self, InvalidSignal> {
        let upper = text.to_ascii_uppercase();
        let name = upper.strip_prefix("SIG").unwrap_or(&upper);
        let number = text.parse().ok().or_else(|| number_of(name).map(i32::from));
        number.and_then(Self::from_number).ok_or_else(|| InvalidSignal(excerpt(text)))
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (NAMES.get(usize::from(self.0) - 1), self.0.checked_sub(RTMIN)) {
            (Some(name), _) => write!(f, "SIG{name}"),
            (None, Some(0)) => f.write_str("SIGRTMIN"),
            (None, Some(n)) => write!(f, "SIGRTMIN+{n}"),
            (None, None) => write!(f, "{}", self.0),
        }
    }
}

impl Serialize for Signal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Signal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            other => other.to_string(),
        };
        text.parse().map_err(de::Error::custom)
    }
}

impl PartialSchema for Signal {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new()
            .schema_type(SchemaType::from_iter([Type::String, Type::Integer]))
            .description(Some("A signal's name, with or without `SIG`, or its number on Linux."))
            .examples(["SIGTERM"])
            .into()
    }
}

impl ToSchema for Signal {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_is_read_in_every_usual_spelling() {
        for json in [r#""TERM""#, r#""SIGTERM""#, r#""term""#, r#""15""#, "15"] {
            assert_eq!(serde_json::from_str::<Signal>(json).unwrap(), Signal::TERM, "{json}");
        }
        assert_eq!("SIGRTMIN+3".parse().map(Signal::number), Ok(37));
        assert_eq!("rtmax-1".parse().map(Signal::number), Ok(63));
        assert_eq!("WINCH".parse().map(Signal::number), Ok(28));
    }

    #[test]
    fn what_is_no_signal_is_refused() {
        for text in ["", "0", "65", "-9", "SIG", "SIG15", "RTMIN+31", "RTMAX-31", "RTMIN+255", "é"]
        {
            assert!(text.parse::<Signal>().is_err(), "{text}");
        }
    }

    #[test]
    fn every_signal_reads_back_as_itself() {
        for signal in (1..=RTMAX).map(Signal) {
            assert_eq!(signal.to_string().parse(), Ok(signal));
        }
    }
}
