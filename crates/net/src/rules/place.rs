//! A place's part of the fabric's table, as text.
//!
//! One that has rules has a chain of its own, which every packet that it sends on its own
//! connections goes through. So a change holds for open connections too.
//!
//! A cube's address is translated to those of its instances. While it has none, a connection's first
//! packet goes to the server untracked, so that it is still a first packet when it is sent on.

use std::collections::BTreeSet;

use glac_protocol::network::{Addresses, GATEWAY};
use glac_types::{EgressRule, Target};
use ipnet::{IpNet, Ipv6Net};

use super::{DNS, each, family};
use crate::cubes::ROUTER_PORT;
use crate::policy::{Forward, Guard};
use crate::ranges::MEMBERS;

/// The commands that take a place from one guard to another.
pub fn change(addresses: Addresses, old: &Guard, new: &Guard) -> String {
    let (had, has) = (elements(addresses, old), elements(addresses, new));
    let (chain, old_rules, new_rules) = (chain_of(addresses), chain(old), chain(new));
    let mut script = String::new();
    if let Some(member) = &new.policy.member {
        script += &format!("add set inet glac {} {{ type ipv4_addr; }}\n", member.project);
    }
    for (set, key, _) in had.difference(&has) {
        script += &format!("delete element inet glac {set} {{ {key} }}\n");
    }
    match new_rules {
        _ if new_rules == old_rules => {}
        None => {
            script += &format!("flush chain inet glac {chain}\ndelete chain inet glac {chain}\n")
        }
        Some(rules) => {
            script += &format!("add chain inet glac {chain}\nflush chain inet glac {chain}\n");
            script.extend(rules.lines().map(|rule| format!("add rule inet glac {chain} {rule}\n")));
        }
    }
    for (set, key, value) in has.difference(&had) {
        script += &format!("add element inet glac {set} {{ {key}{value} }}\n");
    }
    script
}

fn chain_of(addresses: Addresses) -> String {
    format!("from-{:08x}", addresses.ipv4.to_bits())
}

/// Each is a set, a key, and what follows the key in a map.
fn elements(addresses: Addresses, guard: &Guard) -> BTreeSet<(String, String, String)> {
    let (mut all, policy) = (BTreeSet::new(), &guard.policy);
    let mut add = |set: &str, key: String, value: &str| {
        all.insert((set.into(), key, value.into()));
    };
    let to_its_chain = format!(" : goto {}", chain_of(addresses));
    for address in addresses.iter().filter(|_| is_guarded(guard)) {
        add(&format!("guarded_{}", family(address)), address.to_string(), &to_its_chain);
    }
    match &policy.forward {
        None => {}
        Some(Forward::To(none)) if none.is_empty() => add("vacant", addresses.ipv4.to_string(), ""),
        Some(_) => add("forwarded", addresses.ipv4.to_string(), &to_its_chain),
    }
    if let Some(address) = addresses.ipv6 {
        for port in &policy.public_ports {
            add("public", format!("{address} . {port}"), "");
        }
    }
    if policy.member.is_some() && policy.forward.is_none() && MEMBERS.contains(&addresses.ipv4) {
        add("members", addresses.ipv4.to_string(), "");
    }
    let project = policy.member.as_ref().map(|member| member.project.as_str());
    for set in project.into_iter().chain(policy.has_names().then_some("named")) {
        add(set, addresses.ipv4.to_string(), "");
    }
    all
}

fn is_guarded(Guard { policy, .. }: &Guard) -> bool {
    let egress = &policy.egress;
    let has_rules = egress.denies_by_default() || egress.rules().next().is_some();
    policy.forward.is_none() && (policy.member.is_some() || has_rules)
}

/// One rule on each line.
fn chain(guard: &Guard) -> Option<String> {
    let (mut rules, policy) = (String::new(), &guard.policy);
    if let Some(forward) = &policy.forward {
        return translation(forward);
    }
    rules.extend(policy.member.iter().map(|it| format!("ip daddr @{} accept\n", it.project)));
    rules += "jump fence\n";
    // Only the platform's resolver can tell the rules what a name's addresses are.
    if policy.has_names() {
        rules += &format!("{DNS} goto refuse\n");
    }
    for rule in &policy.egress.deny {
        rules +=
            &each(guard.ranges(rule).into_iter().chain(implied(rule)), rule.port, "goto refuse");
    }
    if policy.egress.denies_by_default() {
        rules.extend(policy.egress.allow.iter().map(|rule| allow(guard, rule)));
        rules += "goto refuse\n";
    }
    is_guarded(guard).then_some(rules)
}

fn translation(forward: &Forward) -> Option<String> {
    let Forward::To(instances) = forward else {
        return Some(format!("meta l4proto tcp dnat ip to {GATEWAY}:{ROUTER_PORT}"));
    };
    let turns =
        Vec::from_iter(instances.iter().zip(0..).map(|(it, turn)| format!("{turn} : {it}")));
    let rule =
        || format!("dnat ip to numgen inc mod {} map {{ {} }}", turns.len(), turns.join(", "));
    (!turns.is_empty()).then(rule)
}

/// A name's older addresses are forgotten in time. So its connections are marked, and stay open
/// for as long as the rule stands.
fn allow(guard: &Guard, rule: &EgressRule) -> String {
    if let Target::Range(range) = rule.target {
        return each([range], rule.port, "accept");
    }
    // Never 0, which unmarked connections have.
    let mark = format!("0x{:.7}1", blake3::hash(rule.to_string().as_bytes()).to_hex());
    let first = each(guard.ranges(rule), rule.port, &format!("ct mark set {mark} accept"));
    format!("ct mark {mark} accept\n{first}")
}

/// Whoever denies all of IPv4 does not mean to leave IPv6 open.
fn implied(rule: &EgressRule) -> Option<IpNet> {
    let is_all = matches!(rule.target, Target::Range(IpNet::V4(range)) if range.prefix_len() == 0);
    is_all.then(|| Ipv6Net::default().into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::policy::tests::policy;

    #[test]
    fn the_default_policy_takes_no_command() {
        let addresses = Addresses { ipv4: GATEWAY, ipv6: None };
        let spelled_out = Guard::default().under(policy(json!({"default": "allow"})));
        assert_eq!(change(addresses, &Guard::default(), &spelled_out), "");
    }

    #[test]
    fn the_fence_comes_before_denials_and_those_before_allowances() {
        let rules = json!({
            "default": "deny",
            "allow": ["a.test:443", "10.0.0.0/8"],
            "deny": ["0.0.0.0/0:25"],
        });
        let mut guard = Guard::default().under(policy(rules));
        guard.learn(["192.0.2.1", "2001:db8::1"].map(|it| ("a.test".into(), it.parse().unwrap())));
        let expected = "jump fence
            meta l4proto { tcp, udp } th dport 53 goto refuse
            ip daddr { 0.0.0.0/0 } meta l4proto { tcp, udp } th dport 25 goto refuse
            ip6 daddr { ::/0 } meta l4proto { tcp, udp } th dport 25 goto refuse
            ct mark M accept
            ip daddr { 192.0.2.1/32 } meta l4proto { tcp, udp } th dport 443 ct mark set M accept
            ip6 daddr { 2001:db8::1/128 } meta l4proto { tcp, udp } th dport 443 ct mark set M accept
            ip daddr { 10.0.0.0/8 } accept
            goto refuse";
        let chain = chain(&guard).unwrap();
        let mark = chain.split(' ').find(|word| word.starts_with("0x")).unwrap();
        assert!(chain.replace(mark, "M").lines().eq(expected.lines().map(str::trim)), "{chain}");
    }
}
