//! Which of an account's instances may run: a rule, with no I/O and no clock.
//!
//! An instance has a seat from before it starts or wakes until it is asleep again. One that is
//! beyond its plan keeps its seat until then too, but is barred from further use.

use std::collections::{BTreeMap, HashSet};

use glac_types::{Limits, Plan, ProjectId, SandboxId};

/// Who wants a seat.
#[derive(Debug, Clone)]
pub struct Claimant {
    /// Its own among all claimants, even those of the same sandbox.
    pub number: u64,
    pub sandbox: SandboxId,
    pub project: ProjectId,
    pub limits: Limits,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bar {
    SpendCap,
    Vcpus,
    Memory,
    Count,
}

#[derive(Debug, Clone, Copy)]
pub struct Rules<'a> {
    pub plan: &'a Plan,
    /// The projects that are at their caps.
    pub capped: &'a HashSet<ProjectId>,
}

#[derive(Debug, Default)]
pub struct Seats {
    taken: BTreeMap<u64, Seat>,
    turns: u64,
}

#[derive(Debug)]
struct Seat {
    claimant: Claimant,
    /// Those that came last are the first to go.
    turn: u64,
    bar: Option<Bar>,
}

pub fn size_bar(plan: &Plan, Limits { vcpus, memory_bytes, .. }: Limits) -> Option<Bar> {
    let vcpus = (vcpus > plan.max_vcpus).then_some(Bar::Vcpus);
    vcpus.or((memory_bytes > plan.max_memory_bytes).then_some(Bar::Memory))
}

impl Rules<'_> {
    fn bar(&self, claimant: &Claimant, others: usize) -> Option<Bar> {
        let is_full = self.plan.max_running_instances.is_some_and(|most| others >= most as usize);
        (self.capped.contains(&claimant.project).then_some(Bar::SpendCap))
            .or(size_bar(self.plan, claimant.limits))
            .or(is_full.then_some(Bar::Count))
    }
}

impl Seats {
    pub fn count(&self) -> usize {
        self.taken.len()
    }

    pub fn take(&mut self, claimant: &Claimant, rules: Rules) -> Result<(), Bar> {
        let bar = match self.taken.get(&claimant.number) {
            Some(seat) => seat.bar,
            None => rules.bar(claimant, self.count()),
        };
        if bar.is_none() {
            self.force(claimant, rules);
        }
        bar.map_or(Ok(()), Err)
    }

    /// Seats one that runs already, and bars it if it should not.
    pub fn force(&mut self, claimant: &Claimant, rules: Rules) {
        let (bar, turn) = (rules.bar(claimant, self.count()), self.turns);
        self.turns += 1;
        let seat = || Seat { claimant: claimant.clone(), turn, bar };
        self.taken.entry(claimant.number).or_insert_with(seat);
    }

    pub fn leave(&mut self, claimant: &Claimant) {
        self.taken.remove(&claimant.number);
    }

    pub fn clear_of(&mut self, project: &ProjectId) {
        self.taken.retain(|_, seat| seat.claimant.project != *project);
    }

    /// Decides again who is barred, and says.
    pub fn review(&mut self, rules: Rules) -> Vec<(SandboxId, Bar)> {
        let mut seats = Vec::from_iter(self.taken.values_mut());
        seats.sort_by_key(|seat| seat.turn);
        let (mut staying, mut barred) = (0, Vec::new());
        for seat in seats {
            seat.bar = rules.bar(&seat.claimant, staying);
            match seat.bar {
                Some(bar) => barred.push((seat.claimant.sandbox.clone(), bar)),
                None => staying += 1,
            }
        }
        barred
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn those_that_may_be_used_are_always_within_the_plan_and_none_is_barred_needlessly(
            steps in prop::collection::vec((0..7u8, 0..6usize), 0..60),
        ) {
            let projects = [ProjectId::random(), ProjectId::random()];
            let claimants = Vec::from_iter((0..6).map(|number| Claimant {
                number,
                sandbox: SandboxId::random(),
                project: projects[number as usize % 2].clone(),
                limits: Limits { vcpus: 1 + number as u32 / 4, memory_bytes: 1, disk_bytes: 1 },
            }));
            let mut plan = Plan {
                name: String::new(),
                max_vcpus: 2,
                max_memory_bytes: 1,
                max_running_instances: Some(3),
                max_requests_per_second: None,
            };
            let (mut seats, mut capped) = (Seats::default(), HashSet::new());
            for (step, choice) in steps {
                let (claimant, before) = (&claimants[choice], seats.count());
                match step {
                    0..=1 => drop(seats.take(claimant, Rules { plan: &plan, capped: &capped })),
                    2 => seats.force(claimant, Rules { plan: &plan, capped: &capped }),
                    3 => seats.leave(claimant),
                    4 => plan.max_running_instances = Some(choice as u32),
                    5 => plan.max_vcpus = 1 + choice as u32 % 2,
                    _ => capped = projects.iter().take(choice % 3).cloned().collect(),
                }
                let most = plan.max_running_instances.unwrap() as usize;
                prop_assert!(step > 1 || seats.count() <= most.max(before));

                let fits = |seat: &&Seat| {
                    let Claimant { project, limits, .. } = &seat.claimant;
                    !capped.contains(project) && limits.vcpus <= plan.max_vcpus
                };
                if step >= 4 {
                    let barred = seats.review(Rules { plan: &plan, capped: &capped }).len();
                    let fitting = seats.taken.values().filter(fits).count();
                    prop_assert_eq!(seats.count() - barred, fitting.min(most));
                }
                let usable = Vec::from_iter(seats.taken.values().filter(|seat| seat.bar.is_none()));
                prop_assert!(usable.len() <= most && usable.iter().all(fits));
            }
        }
    }
}
