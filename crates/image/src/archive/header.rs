//! The fields of a tar header, and the PAX records that override them.
//!
//! | Offset | Field | Offset | Field |
//! |---|---|---|---|
//! | 0 | name | 148 | checksum |
//! | 100 | mode | 156 | type |
//! | 108, 116 | uid, gid | 157 | link target |
//! | 124 | size | 257 | `ustar\0` if the name has a prefix at 345 |
//! | 136 | mtime | 329, 337 | device major, minor |
//!
//! Text ends at a NUL. Numbers are octal text, or big-endian binary if the top bit is set.
//! A PAX record is `LENGTH KEY=VALUE\n`, where LENGTH covers all of it and VALUE is any bytes.

use std::ops::Range;
use std::str::FromStr;

use super::damaged;
use crate::error::Result;
use crate::tree::Time;

pub const BLOCK: usize = 512;

pub struct Header(pub [u8; BLOCK]);

impl Header {
    pub fn is_valid(&self) -> bool {
        const FIELD: Range<usize> = 148..156;
        let sum = |value: fn(u8) -> i64| {
            let total = |bytes: &[u8]| bytes.iter().map(|&byte| value(byte)).sum::<i64>();
            total(&self.0) - total(&self.0[FIELD]) + 8 * i64::from(b' ')
        };
        // Some old writers summed signed bytes.
        number(&self.0[FIELD]).is_ok_and(|stated: i64| {
            stated == sum(i64::from) || stated == sum(|b| (b as i8).into())
        })
    }

    pub fn path(&self) -> Vec<u8> {
        let (prefix, name) = (text(&self.0[345..500]), text(&self.0[..100]));
        if self.0[257..263] == *b"ustar\0" && !prefix.is_empty() {
            [prefix, name].join(&b'/')
        } else {
            name.to_vec()
        }
    }
}

pub fn text(field: &[u8]) -> &[u8] {
    &field[..field.iter().position(|&byte| byte == 0).unwrap_or(field.len())]
}

/// Reads a numeric field, which is at most 12 bytes long.
pub fn number<T: TryFrom<i128>>(field: &[u8]) -> Result<T> {
    let value = match field {
        [first @ 0x80..=0xff, rest @ ..] => {
            let signed = i128::from(((first << 1) as i8) >> 1);
            Some(rest.iter().fold(signed, |value, &byte| value << 8 | i128::from(byte)))
        }
        _ => text(field).trim_ascii().iter().try_fold(0, |value, digit| {
            matches!(digit, b'0'..=b'7').then(|| value << 3 | i128::from(digit - b'0'))
        }),
    };
    value.and_then(|value| value.try_into().ok()).ok_or_else(|| damaged("a number is invalid"))
}

pub fn decimal<T: FromStr>(digits: &[u8]) -> Result<T> {
    let value = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
    value.ok_or_else(|| damaged("a number is invalid"))
}

/// Reads seconds with an optional fraction, such as `-1.25`.
pub fn time(value: &[u8]) -> Result<Time> {
    let mut parts = value.splitn(2, |&byte| byte == b'.');
    let seconds: i64 = decimal(parts.next().unwrap_or_default())?;
    let fraction = parts.next().unwrap_or_default().iter().chain(&[b'0'; 9]);
    let nanos: u32 = decimal(&fraction.copied().take(9).collect::<Vec<_>>())?;
    Ok(if value.starts_with(b"-") && nanos > 0 {
        Time { seconds: seconds.saturating_sub(1), nanos: 1_000_000_000 - nanos }
    } else {
        Time { seconds, nanos }
    })
}

/// PAX records in their order. A key may repeat.
#[derive(Debug, Default)]
pub struct Records(pub Vec<(Vec<u8>, Vec<u8>)>);

impl Records {
    pub fn parse(mut bytes: &[u8]) -> Result<Self> {
        let mut records = Vec::new();
        while !bytes.is_empty() {
            let (key, value, rest) =
                split_record(bytes).ok_or_else(|| damaged("a PAX record is malformed"))?;
            records.push((key.to_vec(), value.to_vec()));
            bytes = rest;
        }
        Ok(Self(records))
    }

    /// The last value of `key`. An empty one leaves the header's field in force.
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        let (_, value) = self.0.iter().rfind(|(name, _)| name == key.as_bytes())?;
        (!value.is_empty()).then_some(value)
    }
}

fn split_record(bytes: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let space = bytes.iter().position(|&byte| byte == b' ')?;
    let (record, rest) = bytes.split_at_checked(decimal(&bytes[..space]).ok()?)?;
    let pair = record.get(space + 1..)?.strip_suffix(b"\n")?;
    let equals = pair.iter().position(|&byte| byte == b'=')?;
    Some((&pair[..equals], &pair[equals + 1..], rest))
}
