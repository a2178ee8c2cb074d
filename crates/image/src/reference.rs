//! Image references: `[HOST[:PORT]/]PATH[:TAG][@DIGEST]`.
//!
//! The first component is a host only if it is `localhost` or holds a dot, a colon or a capital.
//! Without one the registry is Docker Hub, where a path of one component is under `library/`.
//! With neither tag nor digest, the tag is `latest`.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use crate::digest;
use crate::error::{Error, quoted};

const DOCKER_HUB: &str = "docker.io";

/// The name of an image in a registry. It is displayed with every default written out.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reference {
    registry: String,
    repository: String,
    tag: Option<String>,
    digest: Option<String>,
}

impl Reference {
    /// Whether it has a digest, and so always means the same image.
    pub fn is_pinned(&self) -> bool {
        self.digest.is_some()
    }

    /// The host and port that serve the distribution API.
    pub(crate) fn authority(&self) -> &str {
        if self.registry == DOCKER_HUB { "registry-1.docker.io" } else { &self.registry }
    }

    pub(crate) fn repository(&self) -> &str {
        &self.repository
    }

    /// What to ask the registry for. A digest wins over a tag.
    pub(crate) fn version(&self) -> &str {
        self.digest.as_deref().or(self.tag.as_deref()).expect("parsing supplies a tag")
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bad = |why: &str| {
            Error::invalid(format!("{} is not an image reference: {why}", quoted(text)))
        };
        if text.contains("://") {
            return Err(bad("leave the scheme out, as in registry.example.com/team/app:1.0"));
        }
        let (rest, digest) = text.split_once('@').map_or((text, None), |(a, b)| (a, Some(b)));
        if let Some(digest) = digest {
            digest::hex(digest).map_err(|error| bad(&error.to_string()))?;
        }
        let (name, tag) = match rest.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (rest, digest.is_none().then_some("latest")),
        };
        let (registry, path) = match name.split_once('/') {
            Some((first, path)) if looks_like_host(first) => (first.to_owned(), path),
            _ => (DOCKER_HUB.into(), name),
        };
        let registry = if registry == "index.docker.io" { DOCKER_HUB.into() } else { registry };
        let repository = if registry == DOCKER_HUB && !path.contains('/') {
            format!("library/{path}")
        } else {
            path.into()
        };

        if !is_authority(&registry) {
            return Err(bad("the registry must be a host name or address, with an optional port"));
        }
        if !repository.split('/').all(is_path_component) {
            return Err(bad(
                "each part of the name must be lower-case letters and digits, joined by ., _ or -",
            ));
        }
        if registry.len() + 1 + repository.len() > 255 {
            return Err(bad("the name must be at most 255 characters long"));
        }
        if !tag.is_none_or(is_tag) {
            return Err(bad(
                "a tag must be 1 to 128 letters, digits, _, . and -, and not start with . or -",
            ));
        }
        Ok(Self { registry, repository, tag: tag.map(Into::into), digest: digest.map(Into::into) })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

fn looks_like_host(first: &str) -> bool {
    first == "localhost" || first.contains(|c: char| c == '.' || c == ':' || c.is_ascii_uppercase())
}

/// In a URL, a host that ends in a number is an IPv4 address in some old notation, or an error.
fn means_the_same_in_a_url(host: &str) -> bool {
    let url = reqwest::Url::parse(&format!("https://{host}"));
    url.is_ok_and(|url| url.host_str().is_some_and(|read| read.eq_ignore_ascii_case(host)))
}

fn is_authority(authority: &str) -> bool {
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, Some(port)),
        _ => (authority, None),
    };
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
    };
    let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => host.split('.').all(is_label) && means_the_same_in_a_url(host),
    };
    is_host && port.is_none_or(|port| !port.starts_with('+') && port.parse::<u16>().is_ok())
}

fn is_path_component(component: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |s: &str| matches!(s, "." | "_" | "__") || s.bytes().all(|b| b == b'-');
    component.starts_with(plain)
        && component.ends_with(plain)
        && component.split(plain).all(is_separator)
}

fn is_tag(tag: &str) -> bool {
    (1..=128).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.bytes().all(|b| b.is_ascii_alphanumeric() || b"_.-".contains(&b))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn defaults_are_dockers() {
        for (text, canonical) in [
            ("python", "docker.io/library/python:latest"),
            ("python:3.13-slim", "docker.io/library/python:3.13-slim"),
            ("index.docker.io/a__b/c--d", "docker.io/a__b/c--d:latest"),
            ("localhost/app", "localhost/app:latest"),
            ("localhost:5000", "docker.io/library/localhost:5000"),
            ("Example.com:5000/a/b/c:V_1", "Example.com:5000/a/b/c:V_1"),
            ("[::1]:5000/app", "[::1]:5000/app:latest"),
            ("[::1]/app", "[::1]/app:latest"),
        ] {
            assert_eq!(text.parse::<Reference>().unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn a_digest_pins_and_wins_over_a_tag() {
        let digest = digest::of(b"");
        let pinned: Reference = format!("app:1@{digest}").parse().unwrap();
        assert!(pinned.is_pinned());
        assert_eq!(pinned.version(), digest);
        assert!(!"app:1".parse::<Reference>().unwrap().is_pinned());
    }

    #[test]
    fn a_registry_that_a_url_would_read_another_way_is_refused() {
        assert!("127.0.0.1:5000/app".parse::<Reference>().is_ok());
        for host in ["registry.00", "127.1", "0x7f.0.0.1", "010.0.0.1", "1.2.3.256", "xn--a.test"] {
            let error = format!("{host}/app").parse::<Reference>().unwrap_err();
            assert!(error.to_string().contains("must be a host name or address"), "{host}");
        }
    }

    #[test]
    fn malformed_references_are_refused() {
        let long = "a".repeat(256);
        for text in [
            "",
            "App",
            "a b",
            "a:",
            "a:-x",
            "a/",
            "/a",
            "a//b",
            "a/../b",
            "a..b",
            "a___b",
            "a@",
            "a@sha256:12",
            "https://a.io/b",
            "a.io:99999/b",
            "-a.io/b",
            "u:p@a.io/b",
            "a?x",
            &long,
        ] {
            assert!(text.parse::<Reference>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn the_canonical_form_parses_to_itself(text in "(a|b1|Z|é|localhost|docker\\.io|[-_.:/@]|/|\\[::1\\]){0,7}") {
            if let Ok(reference) = text.parse::<Reference>() {
                prop_assert_eq!(reference.to_string().parse::<Reference>().unwrap(), reference);
            }
        }
    }
}
