//! Ids and names. An id is a three-letter prefix, a dash and 20 characters of `a-z0-9`.

use std::fmt;
use std::str::FromStr;

use rustix::rand::{GetRandomFlags, getrandom};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Error;
use crate::check::{excerpt, require};

const PREFIXES: [&str; 10] =
    ["vol-", "sbx-", "exe-", "snp-", "tpl-", "drv-", "app-", "dep-", "prj-", "key-"];
const ALPHABET: &[u8; 36] = b"0123456789abcdefghijklmnopqrstuvwxyz";
const ID_CHARS: usize = 20;

/// Text that is not an id of the expected kind.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected `{prefix}` and 20 characters of a-z and 0-9")]
pub struct InvalidId {
    prefix: &'static str,
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(
            Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
        )]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn random() -> Self {
                Self::from_digest(&random_bytes())
            }

            /// The same digest always gives the same id.
            pub fn from_digest(digest: &[u8; 32]) -> Self {
                Self(spell($prefix, digest))
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidId;

            fn try_from(text: String) -> Result<Self, InvalidId> {
                if is_id($prefix, &text) { Ok(Self(text)) } else { Err(InvalidId { prefix: $prefix }) }
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

id! {
    /// A sandbox's id: `sbx-` and 20 characters of `a-z0-9`.
    SandboxId, "sbx-"
}
id! {
    /// A command's id: `exe-` and 20 characters of `a-z0-9`.
    ExecId, "exe-"
}
id! {
    /// A project's id: `prj-` and 20 characters of `a-z0-9`.
    ProjectId, "prj-"
}
id! {
    /// A snapshot's id: `snp-` and 20 characters of `a-z0-9`.
    SnapshotId, "snp-"
}
id! {
    /// A template's id: `tpl-` and 20 characters of `a-z0-9`.
    TemplateId, "tpl-"
}
id! {
    /// A drive's id: `drv-` and 20 characters of `a-z0-9`.
    DriveId, "drv-"
}
id! {
    /// A volume's id: `vol-` and 20 characters of `a-z0-9`.
    VolumeId, "vol-"
}
id! {
    /// A cube's id: `app-` and 20 characters of `a-z0-9`.
    AppId, "app-"
}
id! {
    /// A deployment's id: `dep-` and 20 characters of `a-z0-9`.
    DeploymentId, "dep-"
}
id! {
    /// An SSH key's id: `key-` and 20 characters of `a-z0-9`.
    SshKeyId, "key-"
}
id! {
    /// An API key's id: `key-` and 20 characters of `a-z0-9`.
    ApiKeyId, "key-"
}

/// Random bytes from the kernel, fit for keys.
pub fn random_bytes() -> [u8; 32] {
    let mut bytes = [0; 32];
    // A request of up to 256 bytes is never cut short.
    rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))
        .expect("the kernel provides random bytes");
    bytes
}

/// Checks the name of an object, which came in `field`.
pub fn validate_name(field: &str, name: &str) -> Result<(), Error> {
    let allowed = |byte: u8| byte == b'-' || ALPHABET.contains(&byte);
    require((1..=63).contains(&name.len()) && name.bytes().all(allowed), field, || {
        format!("{} is not a name; use 1 to 63 of a-z, 0-9 and -", excerpt(name))
    })?;
    require(!PREFIXES.iter().any(|prefix| is_id(prefix, name)), field, || {
        format!("{} is shaped like an id; choose another name", excerpt(name))
    })
}

fn is_id(prefix: &str, text: &str) -> bool {
    text.strip_prefix(prefix)
        .is_some_and(|rest| rest.len() == ID_CHARS && rest.bytes().all(|b| ALPHABET.contains(&b)))
}

/// Writes 128 bits of the digest in base 36. The 20 digits keep 103 of them, so the bias is nil.
fn spell(prefix: &str, digest: &[u8; 32]) -> String {
    let mut number = digest[..16].iter().fold(0u128, |n, &byte| n << 8 | u128::from(byte));
    let mut id = prefix.to_owned();
    for _ in 0..ID_CHARS {
        id.push(char::from(ALPHABET[(number % 36) as usize]));
        number /= 36;
    }
    id
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_parses_only_as_its_own_kind() {
        let id = SandboxId::random();
        assert_ne!(id, SandboxId::random());
        assert_eq!(id.as_str().parse(), Ok(id.clone()));
        assert!(id.as_str().parse::<ExecId>().is_err());
    }

    #[test]
    fn a_name_is_never_shaped_like_an_id() {
        assert!(validate_name("name", "sbx-web").is_ok());
        assert!(validate_name("name", &"a".repeat(63)).is_ok());
        for name in ["", "Web", "a_b", "é", &"a".repeat(64), ExecId::random().as_str()] {
            assert!(validate_name("name", name).is_err(), "{name}");
        }
    }
}
