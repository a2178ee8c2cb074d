//! Settings of the guest that Docker's users know, in Docker's spellings as well as ours.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::Error;
use crate::check::{self, excerpt, member, require};
use crate::parse::{is_default, or_default};

/// The highest limit on open files.
const MAX_NOFILE: i64 = 524_288;

/// The most entries in each of `sysctls`, `tmpfs` and `dns`.
const MAX_ENTRIES: usize = 256;

const RESOURCES: [&str; 16] = [
    "as",
    "core",
    "cpu",
    "data",
    "fsize",
    "locks",
    "memlock",
    "msgqueue",
    "nice",
    "nofile",
    "nproc",
    "rss",
    "rtprio",
    "rttime",
    "sigpending",
    "stack",
];

/// Settings of the guest, as in Docker.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Runtime {
    /// Limits for each command, by names such as `nofile`. One number sets both the soft and the
    /// hard limit. A list of `{name, soft, hard}` is also taken. `nofile` is at most 524,288.
    #[serde(default, deserialize_with = "ulimits", skip_serializing_if = "is_default")]
    pub ulimits: BTreeMap<String, Ulimit>,
    /// Kernel settings, by names such as `net.core.somaxconn`.
    #[serde(default, deserialize_with = "sysctls", skip_serializing_if = "is_default")]
    pub sysctls: BTreeMap<String, String>,
    /// Mount points and their options, such as `size=64m,exec`. A list of `PATH[:OPTIONS]` is also
    /// taken.
    #[serde(default, deserialize_with = "tmpfs", skip_serializing_if = "is_default")]
    pub tmpfs: BTreeMap<String, String>,
    /// The IP addresses of name servers.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    #[schema(value_type = Vec<String>)]
    pub dns: Vec<IpAddr>,
    /// The size of `/dev/shm`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shm_size_bytes: Option<u64>,
}

/// A resource limit. -1 is unlimited.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Ulimit {
    pub soft: i64,
    pub hard: i64,
}

impl Ulimit {
    /// `None` is unlimited.
    pub fn soft_limit(self) -> Option<u64> {
        self.soft.try_into().ok()
    }

    /// `None` is unlimited.
    pub fn hard_limit(self) -> Option<u64> {
        self.hard.try_into().ok()
    }

    fn validate(self, name: &str) -> Result<(), Error> {
        let field = &member("runtime.ulimits", name);
        require(RESOURCES.contains(&name), field, || {
            format!("is not a resource; use one of {}", RESOURCES.join(", "))
        })?;
        require(
            self.soft >= -1 && self.hard >= -1,
            field,
            || "must be 0 or more, or -1 for unlimited",
        )?;
        let [soft, hard] = [self.soft_limit(), self.hard_limit()].map(|n| n.unwrap_or(u64::MAX));
        require(soft <= hard, field, || "the soft limit must not be above the hard one")?;
        require(name != "nofile" || (0..=MAX_NOFILE).contains(&self.hard), field, || {
            format!("is at most {MAX_NOFILE}")
        })
    }
}

impl Runtime {
    pub(crate) fn validate(&self) -> Result<(), Error> {
        for (field, len) in [
            ("runtime.sysctls", self.sysctls.len()),
            ("runtime.tmpfs", self.tmpfs.len()),
            ("runtime.dns", self.dns.len()),
        ] {
            require(len <= MAX_ENTRIES, field, || format!("has at most {MAX_ENTRIES} entries"))?;
        }
        self.ulimits.iter().try_for_each(|(name, limit)| limit.validate(name))?;
        self.sysctls.iter().try_for_each(|(key, value)| check_sysctl(key, value))?;
        self.tmpfs.iter().try_for_each(|(path, options)| check_tmpfs(path, options))?;
        require(self.shm_size_bytes != Some(0), "runtime.shm_size_bytes", || "must be at least 1")
    }

    /// Reads it from an answer, where a newer server may have put more settings.
    pub(crate) fn from_answer<'de, D: Deserializer<'de>>(answer: D) -> Result<Self, D::Error> {
        const KNOWN: [&str; 5] = ["ulimits", "sysctls", "tmpfs", "dns", "shm_size_bytes"];
        let mut fields = Map::deserialize(answer)?;
        fields.retain(|name, _| KNOWN.contains(&name.as_str()));
        Self::deserialize(Value::Object(fields)).map_err(de::Error::custom)
    }
}

/// Dots and slashes both separate the parts of a key. With no part empty, none can be `..`, so the
/// key stays under `/proc/sys`.
fn check_sysctl(key: &str, value: &str) -> Result<(), Error> {
    let is_part = |part: &str| {
        !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b))
    };
    require(key.len() <= 256 && key.split(['.', '/']).all(is_part), "runtime.sysctls", || {
        format!("{} is not a sysctl's name, such as net.core.somaxconn", excerpt(key))
    })?;
    let field = &member("runtime.sysctls", key);
    require(value.len() < 4096, field, || "is at most 4,095 bytes")?;
    check::no_nul(field, value)
}

fn check_tmpfs(path: &str, options: &str) -> Result<(), Error> {
    check::mount_point("runtime.tmpfs", path)?;
    let plausible = options.len() <= 1024 && options.bytes().all(|b| b.is_ascii_graphic());
    require(plausible, &member("runtime.tmpfs", path), || {
        format!("{} is not a list of mount options, such as size=64m,exec", excerpt(options))
    })
}

fn ulimits<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, Ulimit>, D::Error> {
    let named = |item: Value| {
        let Value::Object(mut fields) = item else { return None };
        let name = fields.remove("name")?.as_str()?.to_owned();
        Some((name, Value::Object(fields)))
    };
    let limit = |value: Value| match value.as_i64() {
        Some(both) => Some(Ulimit { soft: both, hard: both }),
        None => Ulimit::deserialize(value.as_object()?).ok(),
    };
    let expected = "a map of names to a number or {soft, hard}, or a list of {name, soft, hard}";
    map_or_list(input, named, limit, expected)
}

fn sysctls<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, String>, D::Error> {
    let named = |item: Value| {
        let (key, value) = item.as_str()?.split_once('=')?;
        Some((key.to_owned(), value.into()))
    };
    let text = |value: Value| match value {
        Value::String(text) => Some(text),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    map_or_list(input, named, text, "a map of names to strings or numbers")
}

fn tmpfs<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, String>, D::Error> {
    let named = |item: Value| {
        let text = item.as_str()?;
        let (path, options) = text.split_once(':').unwrap_or((text, ""));
        Some((path.to_owned(), options.into()))
    };
    let text = |value: Value| value.as_str().map(str::to_owned);
    map_or_list(input, named, text, "a map of paths to options, or a list of PATH[:OPTIONS]")
}

/// Reads a map, or a list whose items `named` turns into the map's entries.
fn map_or_list<'de, D: Deserializer<'de>, T>(
    input: D,
    named: impl Fn(Value) -> Option<(String, Value)>,
    read: impl Fn(Value) -> Option<T>,
    expected: &str,
) -> Result<BTreeMap<String, T>, D::Error> {
    let entry = |(name, value)| Some((name, read(value)?));
    let map = match Value::deserialize(input)? {
        Value::Null => Some(BTreeMap::new()),
        Value::Object(map) => map.into_iter().map(entry).collect(),
        Value::Array(list) => list.into_iter().map(|item| named(item).and_then(entry)).collect(),
        _ => None,
    };
    map.ok_or_else(|| de::Error::custom(format_args!("expected {expected}")))
}
