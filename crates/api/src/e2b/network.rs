//! Network rules. In E2B's, what is allowed wins over what is denied, and in Glac's it does not.

use glac_types::{Egress, EgressDefault, EgressRule, MAX_EGRESS_RULES, Target};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Answer, Refusal};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Network {
    pub allow_out: Vec<String>,
    pub deny_out: Vec<String>,
    #[serde(rename = "allow_internet_access")]
    pub allow_internet_access: Option<bool>,
}

/// The same in a request, which may have fields that are not known here.
#[derive(Default, Serialize, Deserialize)]
pub struct Rules {
    #[serde(flatten)]
    pub known: Network,
    #[serde(flatten)]
    pub others: Map<String, Value>,
}

impl Network {
    pub fn egress(&self) -> Answer<Egress> {
        let (allow, deny) =
            (rules("allowOut", &self.allow_out)?, rules("denyOut", &self.deny_out)?);
        let is_everything = |rule: &EgressRule| range(rule) == "0.0.0.0/0".parse().ok();
        if self.allow_internet_access == Some(false) || deny.iter().any(is_everything) {
            return Ok(Egress { default: Some(EgressDefault::Deny), allow, deny: Vec::new() });
        }
        let Some(holes) = allow.iter().map(range).collect::<Option<Vec<_>>>() else {
            return Err(Refusal::invalid("a domain in allowOut needs 0.0.0.0/0 in denyOut"));
        };
        let around_holes = |rule: EgressRule| match range(&rule) {
            Some(range) => Vec::from_iter(
                without(range, &holes)
                    .into_iter()
                    .map(|it| EgressRule { target: Target::Range(it), port: None }),
            ),
            None => vec![rule],
        };
        // One more than may be is enough for it to be refused.
        let deny = deny.into_iter().flat_map(around_holes).take(MAX_EGRESS_RULES + 1).collect();
        Ok(Egress { default: None, allow: Vec::new(), deny })
    }
}

fn rules(field: &str, entries: &[String]) -> Answer<Vec<EgressRule>> {
    if entries.len() > MAX_EGRESS_RULES {
        return Err(Refusal::invalid(format!("{field} may have {MAX_EGRESS_RULES} entries")));
    }
    let parse =
        |entry: &String| entry.parse().map_err(|why| Refusal::invalid(format!("{field}: {why}")));
    entries.iter().map(parse).collect()
}

fn range(rule: &EgressRule) -> Option<IpNet> {
    match rule {
        EgressRule { target: Target::Range(range), port: None } => Some(*range),
        _ => None,
    }
}

fn without(range: IpNet, holes: &[IpNet]) -> Vec<IpNet> {
    let within = Vec::from_iter(holes.iter().copied().filter(|hole| range.contains(hole)));
    match range.subnets(range.prefix_len() + 1) {
        _ if holes.iter().any(|hole| hole.contains(&range)) => Vec::new(),
        Ok(halves) if !within.is_empty() => {
            halves.flat_map(|half| without(half, &within)).collect()
        }
        _ => vec![range],
    }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn ranges() -> impl Strategy<Value = Vec<IpNet>> {
        let range = |(last, length)| IpNet::new([192, 0, 2, last].into(), length).unwrap().trunc();
        prop::collection::vec((any::<u8>(), 24..=32u8).prop_map(range), 0..5)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn an_address_is_closed_if_it_is_denied_and_not_allowed(allowed in ranges(), denied in ranges()) {
            let [allow_out, deny_out] = [&allowed, &denied].map(|all| all.iter().map(IpNet::to_string).collect());
            let egress = Network { allow_out, deny_out, allow_internet_access: None }.egress().unwrap();
            let closed = Vec::from_iter(egress.deny.iter().filter_map(range));
            for address in (0..=255).map(|last| IpAddr::from([192, 0, 2, last])) {
                let is_in = |all: &[IpNet]| all.iter().any(|range| range.contains(&address));
                prop_assert_eq!(is_in(&closed), is_in(&denied) && !is_in(&allowed));
            }
        }
    }
}
