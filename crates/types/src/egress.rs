//! Where a sandbox may connect to.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Error;
use crate::check::{excerpt, require};
use crate::parse::or_default;

/// The most entries that `allow` and `deny` may have between them.
pub const MAX_EGRESS_RULES: usize = 256;

/// Where a sandbox may connect to. Private ranges and the host are closed whatever this says.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Egress {
    /// For what no entry names. It may be left out, and is then `allow`, if `allow` is empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<EgressDefault>,
    /// Addresses, CIDR ranges, domains and `*.domain`, each with an optional `:port`.
    #[serde(default, deserialize_with = "or_default")]
    #[schema(value_type = Vec<String>)]
    pub allow: Vec<EgressRule>,
    /// The same. These win over `allow`.
    #[serde(default, deserialize_with = "or_default")]
    #[schema(value_type = Vec<String>)]
    pub deny: Vec<EgressRule>,
}

/// What becomes of a connection that no entry names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EgressDefault {
    Allow,
    Deny,
}

impl Egress {
    pub fn denies_by_default(&self) -> bool {
        self.default == Some(EgressDefault::Deny)
    }

    pub fn rules(&self) -> impl Iterator<Item = &EgressRule> {
        self.deny.iter().chain(&self.allow)
    }

    /// The same, with its default spelled out.
    pub fn effective(self) -> Self {
        Self { default: self.default.or(Some(EgressDefault::Allow)), ..self }
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let count = self.rules().count();
        require(count <= MAX_EGRESS_RULES, "egress", || {
            format!("has {count} entries, and the limit is {MAX_EGRESS_RULES}")
        })?;
        require(
            self.default.is_some() || self.allow.is_empty(),
            "egress.default",
            || "is needed beside `allow`; make it \"deny\" to allow nothing else",
        )
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct EgressRule {
    pub target: Target,
    /// Of TCP and UDP alike. Absent: every port and protocol.
    pub port: Option<u16>,
}

/// Domains are in lower case, with no dot at the end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    Range(IpNet),
    Domain(String),
    /// At any depth, and without the domain itself.
    Subdomains(String),
}

impl Target {
    pub fn names(&self, name: &str) -> bool {
        match self {
            Self::Range(_) => false,
            Self::Domain(domain) => name == domain,
            Self::Subdomains(domain) => {
                name.strip_suffix(domain.as_str()).is_some_and(|rest| rest.ends_with('.'))
            }
        }
    }

    fn parse(text: &str) -> Result<Self, String> {
        if let Ok(range) = text.parse::<IpAddr>().map(IpNet::from).or_else(|_| text.parse()) {
            if range.addr().to_canonical() != range.addr() {
                return Err("is an IPv4 address in IPv6 form; write it as IPv4".into());
            }
            if range.trunc() != range {
                return Err(format!(
                    "has bits set past its length; the range is {}",
                    range.trunc()
                ));
            }
            return Ok(Self::Range(range));
        }
        let text = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        match text.strip_prefix("*.") {
            Some(domain) if is_domain(domain) => Ok(Self::Subdomains(domain.into())),
            None if is_domain(&text) => Ok(Self::Domain(text)),
            _ if !text.is_ascii() => Err("is not ASCII; write a domain in its xn-- form".into()),
            _ => Err("is not an address, a CIDR range, a domain or *.domain".into()),
        }
    }
}

fn is_domain(text: &str) -> bool {
    let is_label = |label: &str| {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        (1..=63).contains(&label.len()) && label.bytes().all(allowed)
    };
    // One that ends in a number is a mistyped address.
    let ends_in_a_word =
        !text.rsplit('.').next().unwrap_or(text).bytes().all(|b| b.is_ascii_digit());
    text.len() <= 253 && text.split('.').all(is_label) && ends_in_a_word
}

impl FromStr for EgressRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = |why: &str| format!("{} {why}", excerpt(text));
        if text.contains("://") {
            return Err(refuse("is a URL; give only its host, and its port if need be"));
        }
        let (target, port) = match text.rsplit_once(':') {
            // Otherwise the colon is part of an IPv6 address.
            Some((target, port))
                if !target.contains(':') || target.contains('/') || target.ends_with(']') =>
            {
                let port = port.parse().ok().filter(|port| *port > 0);
                (target, Some(port.ok_or_else(|| refuse("has no port from 1 to 65535"))?))
            }
            _ => (text, None),
        };
        let bare = target.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        Ok(Self {
            target: Target::parse(bare.unwrap_or(target)).map_err(|why| refuse(&why))?,
            port,
        })
    }
}

impl fmt::Display for EgressRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.target {
            Target::Range(range) if range.prefix_len() < range.max_prefix_len() => range.fmt(f),
            Target::Range(IpNet::V6(one)) if self.port.is_some() => write!(f, "[{}]", one.addr()),
            Target::Range(one) => one.addr().fmt(f),
            Target::Domain(domain) => f.write_str(domain),
            Target::Subdomains(domain) => write!(f, "*.{domain}"),
        }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl TryFrom<String> for EgressRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<EgressRule> for String {
    fn from(rule: EgressRule) -> Self {
        rule.to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn each_form_is_read_and_written_in_one_way() {
        for (given, written, port) in [
            ("203.0.113.7", "203.0.113.7", None),
            ("203.0.113.7/32:443", "203.0.113.7:443", Some(443)),
            ("203.0.113.0/24:1", "203.0.113.0/24:1", Some(1)),
            ("2001:DB8::1:443", "2001:db8::1:443", None),
            ("[2001:db8::1]:443", "[2001:db8::1]:443", Some(443)),
            ("[2001:db8::/32]:443", "2001:db8::/32:443", Some(443)),
            ("::/0", "::/0", None),
            ("PyPI.org.", "pypi.org", None),
            ("*.example.com:65535", "*.example.com:65535", Some(65535)),
        ] {
            let rule: EgressRule = given.parse().unwrap();
            assert_eq!((rule.to_string(), rule.port), (written.into(), port));
        }
    }

    #[test]
    fn a_bad_entry_is_quoted_with_its_fault() {
        for (given, words) in [
            ("https://pypi.org/simple", "is a URL"),
            ("10.1.2.3/8", "the range is 10.0.0.0/8"),
            ("10.0.0.0/33", "is not an address"),
            ("1.2.3.999", "is not an address"),
            ("::ffff:1.2.3.4", "write it as IPv4"),
            ("a.com:0", "has no port"),
            ("a.com:http", "has no port"),
            ("bücher.de", "xn--"),
            ("*", "is not an address"),
            ("a.*.com", "is not an address"),
            ("a.com; flush ruleset", "is not an address"),
            ("", "is not an address"),
        ] {
            let error = given.parse::<EgressRule>().unwrap_err();
            assert!(error.contains(given) && error.contains(words), "{error}");
        }
    }

    #[test]
    fn a_wildcard_names_subdomains_alone() {
        let target = Target::Subdomains("example.com".into());
        assert!(target.names("a.example.com") && target.names("a.b.example.com"));
        assert!(!target.names("example.com") && !target.names("badexample.com"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4096,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn what_is_accepted_reads_back_the_same(
            text in r"(\[|\*\.)?(::|1\.2\.|2001:db8::|[aB1_-]\.?){1,3}(0\.0|1)?(/[0-9]{1,3})?\]?(:[0-9]{1,5})?",
        ) {
            if let Ok(rule) = text.parse::<EgressRule>() {
                prop_assert_eq!(rule.to_string().parse(), Ok(rule));
            }
        }
    }
}
