//! Neighbours' part of the fabric's table, as text.
//!
//! What arrives from one goes through a chain of its project's, which lets it on to members alone.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Arc;

use super::Neighbour;
use super::roll::Change;

/// Deletions come first, since an address may go from one neighbour to another.
pub fn change(changes: &[Change]) -> String {
    let had: BTreeSet<_> = changes.iter().filter_map(|it| it.old.as_ref()).map(entry).collect();
    let has: BTreeSet<_> = changes.iter().filter_map(|it| it.new.as_ref()).map(entry).collect();
    let mut script = String::new();
    for (project, addresses) in by_project(had.difference(&has)) {
        for set in [project, "neighbours"] {
            script += &format!("delete element inet glac {set} {{ {} }}\n", addresses.join(", "));
        }
    }
    for (project, addresses) in by_project(has.difference(&had)) {
        let chain = format!("among-{project}");
        let jumps = Vec::from_iter(addresses.iter().map(|it| format!("{it} : jump {chain}")));
        script += &format!(
            "add set inet glac {project} {{ type ipv4_addr; }}
            add chain inet glac {chain}
            flush chain inet glac {chain}
            add rule inet glac {chain} ip daddr @{project} accept
            add element inet glac {project} {{ {} }}
            add element inet glac neighbours {{ {} }}\n",
            addresses.join(", "),
            jumps.join(", "),
        );
    }
    script
}

/// All that the rules know of one.
fn entry(neighbour: &Arc<Neighbour>) -> (&str, Ipv4Addr) {
    (neighbour.member.project.as_str(), neighbour.address)
}

fn by_project<'a>(
    entries: impl Iterator<Item = &'a (&'a str, Ipv4Addr)>,
) -> BTreeMap<&'a str, Vec<String>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    entries.for_each(|(project, it)| all.entry(*project).or_default().push(it.to_string()));
    all
}

#[cfg(test)]
mod tests {
    use glac_types::ProjectId;

    use super::*;
    use crate::Member;

    #[test]
    fn a_move_between_other_hosts_takes_no_command_and_an_address_is_freed_before_it_is_taken() {
        let [ours, theirs] = [0, 1].map(|it| ProjectId::from_digest(&[it; 32]));
        let at = |project: &ProjectId, host: u8| {
            let member = Member { project: project.clone(), name: None, cube: None };
            let (address, host) = ([10, 186, 0, 1].into(), ([192, 0, 2, host], 4790).into());
            Some(Arc::new(Neighbour { id: String::new(), address, member, host }))
        };
        let step = |old, new| Change { id: String::new(), noted: None, old, new };
        assert_eq!(change(&[step(at(&ours, 1), at(&ours, 2))]), "");

        let script = change(&[step(None, at(&theirs, 1)), step(at(&ours, 1), None)]);
        let script = script.replace(ours.as_str(), "A").replace(theirs.as_str(), "B");
        let expected = "delete element inet glac A { 10.186.0.1 }
            delete element inet glac neighbours { 10.186.0.1 }
            add set inet glac B { type ipv4_addr; }
            add chain inet glac among-B
            flush chain inet glac among-B
            add rule inet glac among-B ip daddr @B accept
            add element inet glac B { 10.186.0.1 }
            add element inet glac neighbours { 10.186.0.1 : jump among-B }";
        assert!(script.lines().map(str::trim).eq(expected.lines().map(str::trim)), "{script}");
    }
}
