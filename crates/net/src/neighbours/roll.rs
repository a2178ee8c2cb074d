//! Which neighbours have been heard of, and which of them are in effect. There is no I/O here.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::sync::Arc;

use glac_types::ProjectId;

use super::Neighbour;

#[derive(Debug, Default)]
pub struct Roll {
    noted: HashMap<String, Arc<Neighbour>>,
    /// The id of the one that is noted at each address.
    holders: HashMap<Ipv4Addr, String>,
    in_effect: HashMap<String, Arc<Neighbour>>,
    /// Those in effect, by project, name and id. Two may have one name for a while.
    named: BTreeMap<[String; 3], Ipv4Addr>,
    /// The ids whose records, rules or routes may be out of date.
    unsettled: BTreeSet<String>,
}

/// What is to become of one id.
#[derive(Debug)]
pub struct Change {
    pub id: String,
    pub noted: Option<Arc<Neighbour>>,
    /// What is in effect, and what is to be.
    pub old: Option<Arc<Neighbour>>,
    pub new: Option<Arc<Neighbour>>,
}

impl Roll {
    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.noted.keys()
    }

    /// It replaces any that has its id or its address.
    pub fn note(&mut self, neighbour: Neighbour) {
        if self.noted.get(&neighbour.id).is_some_and(|known| **known == neighbour) {
            return;
        }
        self.forget(&neighbour.id);
        self.evict(neighbour.address, &neighbour.id);
        self.unsettled.insert(neighbour.id.clone());
        self.holders.insert(neighbour.address, neighbour.id.clone());
        self.noted.insert(neighbour.id.clone(), neighbour.into());
    }

    pub fn forget(&mut self, id: &str) {
        if let Some(known) = self.noted.remove(id) {
            self.holders.remove(&known.address);
            self.unsettled.insert(id.into());
        }
    }

    /// Forgets any other that is at an address which has been given to `id`.
    pub fn evict(&mut self, address: Ipv4Addr, id: &str) {
        if let Some(holder) = self.holders.get(&address).filter(|it| *it != id).cloned() {
            self.forget(&holder);
        }
    }

    /// A place has come or gone. Says whether that concerns any neighbour.
    pub fn review(&mut self, id: &str, address: Ipv4Addr) -> bool {
        let namesake = self.noted.get_key_value(id).map(|(id, _)| id);
        let concerned = Vec::from_iter(namesake.into_iter().chain(self.holders.get(&address)));
        self.unsettled.extend(concerned.iter().map(|id| (*id).clone()));
        !concerned.is_empty()
    }

    /// Takes the work that there is to do. One that `is_here` is to have no effect.
    pub fn changes(&mut self, is_here: impl Fn(&Neighbour) -> bool) -> Vec<Change> {
        let change = |id: String| {
            let (noted, old) = (self.noted.get(&id).cloned(), self.in_effect.get(&id).cloned());
            Change { new: noted.clone().filter(|it| !is_here(it)), id, noted, old }
        };
        std::mem::take(&mut self.unsettled).into_iter().map(change).collect()
    }

    /// The rules have been changed so.
    pub fn enact(&mut self, changes: &[Change]) {
        let key = |it: &Neighbour| {
            Some([it.member.project.to_string(), it.member.name.clone()?, it.id.clone()])
        };
        for Change { id, new, .. } in changes {
            if let Some(key) = self.in_effect.remove(id).and_then(|old| key(&old)) {
                self.named.remove(&key);
            }
            if let Some(new) = new {
                self.named.extend(key(new).map(|key| (key, new.address)));
                self.in_effect.insert(id.clone(), new.clone());
            }
        }
    }

    /// Gives back work that could not be finished.
    pub fn put_off(&mut self, changes: &[Change]) {
        self.unsettled.extend(changes.iter().map(|change| change.id.clone()));
    }

    /// The address of the member with this name or id.
    pub fn find(&self, project: &ProjectId, name: &str) -> Option<Ipv4Addr> {
        let first = [project.to_string(), name.into(), String::new()];
        let by_name = self.named.range(first.clone()..).next();
        let by_name = by_name.filter(|(key, _)| key[..2] == first[..2]).map(|(_, it)| *it);
        let by_id = self.in_effect.get(name).filter(|it| it.member.project == *project);
        by_id.map(|it| it.address).or(by_name)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Member;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn whatever_the_order_and_the_failures_the_latest_news_that_no_place_hides_is_in_effect(
            steps in prop::collection::vec((0..4u8, 0..4u8, 0..4u8, any::<bool>()), 0..40),
        ) {
            let project = ProjectId::from_digest(&[0; 32]);
            let (mut roll, mut news) = (Roll::default(), Vec::<Neighbour>::new());
            let mut places = HashMap::new();
            for (kind, id, at, fails) in steps {
                let (id, address) = (id.to_string(), Ipv4Addr::new(10, 186, 0, at));
                match kind {
                    0 | 1 => {
                        let name = Some(format!("name-{id}"));
                        let member = Member { project: project.clone(), name, cube: None };
                        news.retain(|it| it.id != id && it.address != address);
                        news.push(Neighbour { id, address, member, host: (address, 1).into() });
                        roll.note(news[news.len() - 1].clone());
                    }
                    2 => {
                        news.retain(|it| it.id != id);
                        roll.forget(&id);
                    }
                    _ => {
                        let gone = places.remove(&id);
                        places.extend(gone.is_none().then(|| (id.clone(), address)));
                        roll.review(&id, gone.unwrap_or(address));
                    }
                }
                let is_here = |it: &Neighbour| {
                    places.iter().any(|(id, at)| *id == it.id || *at == it.address)
                };
                let changes = roll.changes(is_here);
                if fails {
                    roll.put_off(&changes);
                    continue;
                }
                roll.enact(&changes);
                for id in ["0", "1", "2", "3"] {
                    let wanted = news.iter().find(|it| it.id == id && !is_here(it));
                    for name in [id, &format!("name-{id}")] {
                        prop_assert_eq!(roll.find(&project, name), wanted.map(|it| it.address));
                        prop_assert_eq!(roll.find(&ProjectId::from_digest(&[1; 32]), name), None);
                    }
                }
            }
        }
    }
}
