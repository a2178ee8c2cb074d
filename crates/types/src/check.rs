//! Rules that several requests share.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use jiff::Timestamp;

use crate::{Error, ErrorCode, Patch, validate_name};

/// The most that the names and values of a sandbox's variables, or a command's, may come to.
pub const MAX_ENV_BYTES: usize = 256 << 10;

/// The most labels that a sandbox may have.
const MAX_LABELS: usize = 64;

/// The label that the platform gives each instance.
pub const PRODUCT_LABEL: &str = "product";

const MAX_LABEL_KEY_BYTES: usize = 128;
const MAX_LABEL_VALUE_BYTES: usize = 4096;

/// Linux starts no program with an argument or variable this long (`MAX_ARG_STRLEN`).
const EXEC_STRING_BYTES: usize = 128 << 10;

/// `PATH_MAX`, which counts the closing NUL.
const PATH_BYTES: usize = 4096;

pub(crate) fn require<M: Into<String>>(
    holds: bool,
    field: &str,
    message: impl FnOnce() -> M,
) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::invalid_field(field, message())) }
}

pub(crate) fn within(
    field: &str,
    value: Option<impl Into<u64>>,
    range: RangeInclusive<u64>,
) -> Result<(), Error> {
    require(value.is_none_or(|value| range.contains(&value.into())), field, || {
        format!("must be from {} to {}", range.start(), range.end())
    })
}

pub(crate) fn not_null<T>(field: &str, patch: &Patch<T>) -> Result<(), Error> {
    require(!matches!(patch, Patch::Null), field, || "cannot be null; leave it out to keep it")
}

/// Cuts the caller's text to a length that suits an error.
pub(crate) fn shorten(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Quotes the caller's text for an error.
pub(crate) fn excerpt(text: &str) -> String {
    format!("{:?}", shorten(text, 80))
}

/// The field that holds `key`'s value in the map `field`.
pub(crate) fn member(field: &str, key: &str) -> String {
    format!("{field}.{}", shorten(key, 128))
}

pub(crate) fn no_nul(field: &str, text: &str) -> Result<(), Error> {
    require(!text.contains('\0'), field, || "holds a NUL byte, which Linux cannot pass on")
}

pub(crate) fn exec_string(field: &str, len: usize) -> Result<(), Error> {
    require(
        len < EXEC_STRING_BYTES,
        field,
        || "Linux takes less than 128 KiB in one argument or variable; use a file or standard input",
    )
}

pub(crate) fn mount_point(field: &str, path: &str) -> Result<(), Error> {
    self::path(field, path)?;
    let below_root = path.starts_with('/')
        && path.split('/').all(|part| part != "..")
        && path.split('/').any(|part| !matches!(part, "" | "."));
    require(below_root, field, || {
        format!("{} is no mount point; give an absolute path below /, without ..", excerpt(path))
    })
}

pub(crate) fn path(field: &str, path: &str) -> Result<(), Error> {
    require(!path.is_empty(), field, || "is empty; give a path")?;
    require(path.len() < PATH_BYTES, field, || "a path is at most 4,095 bytes")?;
    no_nul(field, path)
}

pub(crate) fn user(user: Option<&str>) -> Result<(), Error> {
    let Some(user) = user else { return Ok(()) };
    let is_part = |part: &str| {
        (1..=256).contains(&part.len()) && !part.contains(|c: char| c == ':' || c.is_control())
    };
    require(user.splitn(2, ':').all(is_part), "user", || {
        format!("{} is not a user; give NAME, UID, NAME:GROUP or UID:GID", excerpt(user))
    })
}

/// Only the shape is checked here. Whether it is a reference is for the puller to say.
pub(crate) fn image(field: &str, image: &str) -> Result<(), Error> {
    let plausible = (1..=512).contains(&image.len()) && image.bytes().all(|b| b.is_ascii_graphic());
    require(plausible, field, || {
        format!("{} is not an image's name; give one such as python:3.13", excerpt(image))
    })
}

pub(crate) fn environment(
    env: &BTreeMap<String, String>,
    secret_env: &BTreeMap<String, String>,
) -> Result<(), Error> {
    let mut total = 0;
    for (field, variables) in [("env", env), ("secret_env", secret_env)] {
        for (name, value) in variables {
            require(!name.is_empty() && !name.contains(['=', '\0']), field, || {
                format!("{} is not a variable's name: it is empty or holds = or NUL", excerpt(name))
            })?;
            total += name.len() + value.len();
        }
        require(total <= MAX_ENV_BYTES, field, || {
            format!("the variables come to {total} bytes, and the limit is 256 KiB; use a file")
        })?;
    }
    for (name, value) in env {
        let field = member("env", name);
        no_nul(&field, value)?;
        exec_string(&field, name.len() + "=".len() + value.len())?;
    }
    for (name, secret) in secret_env {
        let field = member("secret_env", name);
        validate_name(&field, secret)?;
        require(!env.contains_key(name), &field, || "is also in `env`; keep one of the two")?;
    }
    Ok(())
}

pub(crate) fn metadata(labels: &BTreeMap<String, String>) -> Result<(), Error> {
    if labels.contains_key(PRODUCT_LABEL) {
        let message = "the label `product` is reserved; choose another key";
        return Err(Error::new(ErrorCode::ReservedMetadata, message).with_field("metadata.product"));
    }
    require(labels.len() <= MAX_LABELS, "metadata", || {
        format!("has {} labels, and the limit is {MAX_LABELS}", labels.len())
    })?;
    for (key, value) in labels {
        let fits = (1..=MAX_LABEL_KEY_BYTES).contains(&key.len());
        require(fits && !key.contains(|c: char| c == '=' || c.is_control()), "metadata", || {
            format!(
                "{} is not a label's key; use 1 to {MAX_LABEL_KEY_BYTES} bytes, \
                 without = or control characters",
                excerpt(key)
            )
        })?;
        let field = member("metadata", key);
        no_nul(&field, value)?;
        require(value.len() <= MAX_LABEL_VALUE_BYTES, &field, || {
            format!("a label's value is at most {MAX_LABEL_VALUE_BYTES} bytes")
        })?;
    }
    Ok(())
}

pub(crate) fn timeout(ms: Option<u64>) -> Result<(), Error> {
    require(ms != Some(0), "timeout_ms", || "must be at least 1; leave it out for no timeout")
}

pub(crate) fn dollars(field: &str, amount: Option<f64>) -> Result<(), Error> {
    require(
        amount.is_none_or(|amount| (0.0..=1e9).contains(&amount)),
        field,
        || "must be from 0 to 1,000,000,000 dollars",
    )
}

pub(crate) fn expires_at(time: Option<&Timestamp>) -> Result<(), Error> {
    let Some(time) = time else { return Ok(()) };
    require(*time > Timestamp::now(), "expires_at", || {
        format!("{time} has passed; give a time in the future")
    })
}
