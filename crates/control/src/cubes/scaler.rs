//! Which of a version's instances gets a request, and when it needs another: rules, with no I/O and
//! no clock.
//!
//! Requests are spread over the instances that never sleep, and packed into the oldest of the rest.
//! So nothing has to scale down: an instance that is not needed gets no request, and falls asleep.

#[derive(Debug, Clone, Copy)]
pub struct Rules {
    pub min: usize,
    pub max: usize,
    pub concurrency: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Starting,
    Awake,
    Asleep,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Load {
    /// It is one of the `min` that never sleep.
    pub is_pinned: bool,
    pub phase: Phase,
    pub requests: usize,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Demand {
    /// Requests for which [`pick`] has found no instance.
    pub queued: usize,
    /// Instances that are wanted even without a request.
    pub at_least: usize,
}

/// The place, among instances that are oldest first, of the one to give a request.
pub fn pick(rules: Rules, instances: impl IntoIterator<Item = Load>) -> Option<usize> {
    let has_room = |it: &Load| it.phase != Phase::Starting && it.requests < rules.concurrency;
    let rank = |it: &Load| {
        let must_wake = it.phase == Phase::Asleep && it.requests == 0;
        (must_wake, !it.is_pinned, if it.is_pinned { it.requests } else { 0 })
    };
    let open = instances.into_iter().enumerate().filter(|(_, it)| has_room(it));
    open.min_by_key(|(_, it)| rank(it)).map(|(at, _)| at)
}

/// The instance to start, if one is lacking.
pub fn lacking(rules: Rules, instances: &[Load], demand: Demand) -> Option<Load> {
    let pinned = instances.iter().filter(|it| it.is_pinned).count();
    let starting = instances.iter().filter(|it| it.phase == Phase::Starting).count();
    let is_wanted =
        instances.len() < demand.at_least || demand.queued > starting * rules.concurrency;
    let has_room = instances.len() - pinned < rules.max - rules.min;
    let is_pinned = pinned < rules.min;
    let new = Load { is_pinned, phase: Phase::Starting, requests: 0 };
    (is_pinned || (is_wanted && has_room)).then_some(new)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A fleet that does all that the rules say, at once.
    #[derive(Debug)]
    struct Model {
        rules: Rules,
        instances: Vec<Load>,
        queued: usize,
    }

    impl Model {
        fn settle(&mut self) {
            while self.queued > 0
                && let Some(at) = pick(self.rules, self.instances.iter().copied())
            {
                self.queued -= 1;
                self.instances[at].requests += 1;
                self.instances[at].phase = Phase::Awake;
            }
            let demand = Demand { queued: self.queued, at_least: 0 };
            while let Some(new) = lacking(self.rules, &self.instances, demand) {
                self.instances.push(new);
            }
        }

        fn happen(&mut self, event: u8, which: usize) {
            let at = which.checked_rem(self.instances.len());
            match (event, at.map(|at| &mut self.instances[at])) {
                (0, _) => self.queued += which,
                (1, Some(it)) if it.phase == Phase::Starting => it.phase = Phase::Awake,
                (2, Some(it)) => it.requests = it.requests.saturating_sub(1),
                (3, Some(it @ Load { is_pinned: false, phase: Phase::Awake, requests: 0 })) => {
                    it.phase = Phase::Asleep;
                }
                (4, Some(_)) => _ = at.map(|at| self.instances.remove(at)),
                _ => {}
            }
            self.settle();
        }

        fn count(&self, phase: Phase) -> usize {
            self.instances.iter().filter(|it| it.phase == phase).count()
        }
    }

    fn rules() -> impl Strategy<Value = Rules> {
        (0..3usize, 0..4usize, 1..4usize).prop_map(|(min, more, concurrency)| Rules {
            min,
            max: (min + more).max(1),
            concurrency,
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn bounds_hold_and_no_request_waits_in_vain(
            rules in rules(),
            events in prop::collection::vec((0..5u8, 0..6usize), 0..80),
        ) {
            let mut model = Model { rules, instances: Vec::new(), queued: 0 };
            for (event, which) in events {
                let before = model.instances.len();
                model.happen(event, which);
                let Model { instances, queued, .. } = &model;
                let coming = model.count(Phase::Starting) * rules.concurrency;
                prop_assert!(instances.len() <= rules.max);
                prop_assert_eq!(instances.iter().filter(|it| it.is_pinned).count(), rules.min);
                prop_assert!(instances.iter().all(|it| it.requests <= rules.concurrency));
                let is_full =
                    |it: &Load| it.phase == Phase::Starting || it.requests == rules.concurrency;
                prop_assert!(*queued == 0 || instances.iter().all(is_full));
                prop_assert!(*queued <= coming || instances.len() == rules.max);
                let has_grown = instances.len() > before.max(rules.min);
                prop_assert!(!has_grown || coming < queued + rules.concurrency, "one too many");
            }
        }

        #[test]
        fn a_trickle_of_requests_leaves_all_but_the_pinned_or_one_alone(
            rules in rules(),
            burst in 1..20usize,
        ) {
            let mut model = Model { rules, instances: Vec::new(), queued: 0 };
            model.happen(0, burst);
            for turn in 0..200 {
                model.happen(1, turn);
                model.happen(2, turn);
            }
            prop_assert_eq!(model.queued, 0);
            model.instances.reverse();
            let chosen = pick(rules, model.instances.iter().copied()).unwrap();
            let first_pinned = model.instances.iter().position(|it| it.is_pinned);
            prop_assert_eq!(chosen, first_pinned.unwrap_or(0));
        }
    }

    #[test]
    fn a_sleeper_is_woken_only_when_the_awake_are_full() {
        let rules = Rules { min: 0, max: 2, concurrency: 2 };
        let load = |phase, requests| Load { is_pinned: false, phase, requests };
        assert_eq!(pick(rules, [load(Phase::Asleep, 0), load(Phase::Awake, 1)]), Some(1));
        assert_eq!(pick(rules, [load(Phase::Asleep, 0), load(Phase::Awake, 2)]), Some(0));
    }
}
