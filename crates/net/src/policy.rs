//! What a place allows, and what it has learned of the names in its rules. There is no I/O here.
//!
//! Packets carry addresses, not names. So the resolver notes the addresses of each name that a rule
//! speaks of, and the rule then holds for those.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::{IpAddr, Ipv4Addr};

use glac_types::{Egress, EgressDefault, EgressRule, ProjectId, Target};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

/// How many addresses are kept for one rule, and for all of a place's.
const MOST_FOR_EACH: usize = 1024;
const MOST_IN_ALL: usize = 8192;

/// A name, and an address that it has had.
pub type Sighting = (String, IpAddr);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub egress: Egress,
    pub public_ports: BTreeSet<u16>,
    /// Whether the links of the other ports are too. No packet is let in for this.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub public_links: bool,
    pub member: Option<Member>,
    /// Present if it has no guest, and is the address of a cube.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forward: Option<Forward>,
}

/// Where connections to a cube go.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Forward {
    /// To each in turn. While there is none, they wait with the place's porter.
    To(Vec<Ipv4Addr>),
    /// To the server, which reads their requests.
    Router,
}

/// Of a project's network.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub project: ProjectId,
    pub name: Option<String>,
    /// The name of the cube that it is part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cube: Option<String>,
}

/// What the resolver does about a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Answer,
    /// Say that there is no such name, but look it up to learn what to block.
    Block,
    /// Say so, and let nothing of it leave the host.
    Withhold,
}

impl Policy {
    pub fn has_public_link(&self, port: u16) -> bool {
        self.public_links || self.public_ports.contains(&port)
    }

    /// No way in or out.
    pub fn sealed() -> Self {
        let egress = Egress { default: Some(EgressDefault::Deny), ..Egress::default() };
        Self { egress, ..Self::default() }
    }

    pub(crate) fn judge(&self, name: &str) -> Verdict {
        let names = |rule: &EgressRule| rule.target.names(name);
        if self.egress.denies_by_default() && !self.egress.allow.iter().any(names) {
            Verdict::Withhold
        } else if self.denies(name) {
            Verdict::Block
        } else {
            Verdict::Answer
        }
    }

    /// On every port.
    pub(crate) fn denies(&self, name: &str) -> bool {
        self.egress.deny.iter().any(|rule| rule.port.is_none() && rule.target.names(name))
    }

    pub(crate) fn has_names(&self) -> bool {
        self.named().next().is_some()
    }

    /// The names that are looked up before any guest asks, in case it knows their addresses.
    pub(crate) fn spelled_out(&self) -> impl Iterator<Item = &str> {
        domains(self.egress.rules())
    }

    /// Those of them that are looked up time and again.
    pub(crate) fn watched(&self) -> impl Iterator<Item = &str> {
        domains(self.egress.deny.iter())
    }

    fn named(&self) -> impl Iterator<Item = &EgressRule> {
        self.egress.rules().filter(|rule| !matches!(rule.target, Target::Range(_)))
    }
}

fn domains<'a>(rules: impl Iterator<Item = &'a EgressRule>) -> impl Iterator<Item = &'a str> {
    rules.filter_map(|rule| match &rule.target {
        Target::Domain(name) => Some(name.as_str()),
        _ => None,
    })
}

/// A policy, together with the addresses that its names have had.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    pub policy: Policy,
    /// By rule, so that asking for many names under one cannot push out those of another. The
    /// latest are last. They do not expire, since programs keep answers for as long as they like.
    learned: BTreeMap<String, VecDeque<Sighting>>,
}

impl Guard {
    /// Keeps what the new policy has a use for.
    pub fn under(&self, policy: Policy) -> Self {
        let mut guard = Self { policy, learned: BTreeMap::new() };
        guard.learn(self.learned.values().flatten().cloned());
        guard
    }

    pub fn is_news(&self, sighting: &Sighting) -> bool {
        let mut rules = self.policy.named().filter(|rule| rule.target.names(&sighting.0));
        rules.any(|rule| self.learned(rule).all(|known| known != sighting))
    }

    pub fn learn(&mut self, sightings: impl IntoIterator<Item = Sighting>) {
        let most = MOST_FOR_EACH.min(MOST_IN_ALL / self.policy.named().count().max(1));
        for sighting in sightings {
            for rule in self.policy.named().filter(|rule| rule.target.names(&sighting.0)) {
                let known = self.learned.entry(rule.to_string()).or_default();
                if !known.contains(&sighting) {
                    known.drain(..(known.len() + 1).saturating_sub(most));
                    known.push_back(sighting.clone());
                }
            }
        }
    }

    /// The addresses that a rule holds for now.
    pub fn ranges(&self, rule: &EgressRule) -> BTreeSet<IpNet> {
        match rule.target {
            Target::Range(range) => [range].into(),
            _ => self.learned(rule).map(|(_, address)| IpNet::from(*address)).collect(),
        }
    }

    fn learned(&self, rule: &EgressRule) -> impl Iterator<Item = &Sighting> {
        self.learned.get(&rule.to_string()).into_iter().flatten()
    }
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    pub fn policy(egress: Value) -> Policy {
        Policy { egress: serde_json::from_value(egress).unwrap(), ..Policy::default() }
    }

    fn sighting(name: &str, number: u32) -> Sighting {
        (name.into(), Ipv4Addr::from_bits(number).into())
    }

    #[test]
    fn only_a_name_that_could_be_allowed_leaves_the_host() {
        let strict = policy(json!({
            "default": "deny",
            "allow": ["*.a.test", "b.test:443"],
            "deny": ["x.a.test", "y.a.test:22", "c.test"],
        }));
        for (name, verdict) in [
            ("w.a.test", Verdict::Answer),
            ("b.test", Verdict::Answer),
            ("y.a.test", Verdict::Answer),
            ("x.a.test", Verdict::Block),
            ("a.test", Verdict::Withhold),
            ("c.test", Verdict::Withhold),
        ] {
            assert_eq!(strict.judge(name), verdict, "{name}");
        }
        let lax = policy(json!({"deny": ["*.a.test"]}));
        assert_eq!([lax.judge("w.a.test"), lax.judge("b.test")], [Verdict::Block, Verdict::Answer]);
    }

    #[test]
    fn a_new_policy_keeps_the_addresses_that_it_still_names() {
        let allowing = |rules| policy(json!({"default": "deny", "allow": rules}));
        let mut guard = Guard::default().under(allowing(json!(["x.a.test", "b.test"])));
        guard.learn([sighting("x.a.test", 1), sighting("b.test", 2), sighting("c.test", 3)]);
        assert_eq!(guard.learned.len(), 2);
        let kept = guard.under(allowing(json!(["*.a.test"]))).learned;
        assert_eq!(kept, [("*.a.test".into(), [sighting("x.a.test", 1)].into())].into());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_flood_of_answers_is_bounded_and_leaves_the_addresses_of_other_rules(
            flood in prop::collection::vec((0..9u8, any::<u32>()), 1200),
        ) {
            let (allow, deny) = (["*.a.test", "b.test"], ["no.a.test", "*.c.test"]);
            let rules = json!({"default": "deny", "allow": allow, "deny": deny});
            let mut guard = Guard::default().under(policy(rules));
            guard.learn(["no.a.test", "b.test", "x.c.test"].map(|name| sighting(name, 1)));
            let flood: Vec<_> =
                flood.iter().map(|(name, at)| sighting(&format!("{name}.a.test"), *at)).collect();
            guard.learn(flood.clone());
            let counts = guard.policy.egress.rules().map(|rule| guard.ranges(rule).len());
            prop_assert_eq!(Vec::from_iter(counts), [1, 1, MOST_FOR_EACH, 1]);
            prop_assert!(guard.is_news(&flood[0]) && !guard.is_news(&flood[1199]));
        }
    }
}
