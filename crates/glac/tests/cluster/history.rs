//! Judging what the clients of one counter saw.
//!
//! Each increment has a number, which the guest adds to a list in its memory; the answer is the
//! list's length. The list at the end is the one line of history that survived, so an increment
//! that was answered and is not in it was *lost*. That is allowed only to a run of the guest that
//! the platform says it went back on, and only while no later run had yet answered. One that a
//! checkpoint caught half done is finished by both runs, which need not give it the same place.
//!
//! Times are seconds, all on one clock.

use std::collections::{HashMap, HashSet};

/// How long a guest may run on after a checkpoint's time, which is when it was told to stand still.
const BLUR: f64 = 2.0;

#[derive(Debug, Clone, Copy)]
pub struct Increment {
    pub number: u32,
    pub sent: f64,
    /// When it was answered, and the count. One with no answer may or may not have had its effect.
    pub answer: Option<(f64, usize)>,
}

/// The platform's word, given `at`, that the guest carries on from `state_at`.
#[derive(Debug, Clone, Copy)]
pub struct Rollback {
    pub at: f64,
    pub state_at: f64,
}

impl Rollback {
    /// Whether its state may hold the request, but not yet the answer.
    fn divides(&self, Increment { sent, answer, .. }: Increment) -> bool {
        sent <= self.state_at + BLUR && answer.is_some_and(|(at, _)| at >= self.state_at)
    }
}

/// The platform's word, given `at`, that the store has a checkpoint of `state_at`.
#[derive(Debug, Clone, Copy)]
pub struct Promise {
    pub at: f64,
    pub state_at: f64,
}

#[derive(Debug, Clone, Default)]
pub struct History {
    pub increments: Vec<Increment>,
    pub rollbacks: Vec<Rollback>,
    pub promises: Vec<Promise>,
    /// The guest's list at the end.
    pub survivors: Vec<u32>,
}

/// Each names an increment, but for the last.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Violation {
    NeverSent(u32),
    AppliedTwice(u32),
    WrongCount(u32),
    /// It comes after one that was sent when it had already been answered.
    OutOfOrder(u32),
    /// It is lost, and no rollback went back that far.
    LostSilently(u32),
    /// It was answered by an old run of the guest, though sent when a new run had taken over.
    TwoOwners(u32),
    /// The rollback at this time went back beyond a checkpoint that had been promised.
    BrokenPromise(f64),
}

/// Gives how many answered increments were lost, as they were allowed to be.
pub fn check(history: &History) -> Result<usize, Violation> {
    let survivors = check_survivors(history)?;
    for rollback in &history.rollbacks {
        let is_broken = |it: &Promise| it.at < rollback.at && it.state_at > rollback.state_at;
        if history.promises.iter().any(is_broken) {
            return Err(Violation::BrokenPromise(rollback.at));
        }
    }

    // What was sent after a rollback's state and has survived can only have met a later run.
    let first_answer_after = |rollback: &Rollback| {
        let later = survivors.iter().filter(|it| it.sent > rollback.state_at + BLUR);
        later.filter_map(|it| Some(it.answer?.0)).fold(f64::INFINITY, f64::min)
    };
    let rollbacks = Vec::from_iter(history.rollbacks.iter().map(|it| (it, first_answer_after(it))));
    let kept = HashSet::<&u32>::from_iter(&history.survivors);
    let mut lost = 0;
    for &Increment { number, sent, answer } in &history.increments {
        let Some((answered, _)) = answer.filter(|_| !kept.contains(&number)) else { continue };
        let undoing = rollbacks.iter().filter(|(it, _)| it.state_at <= answered);
        let mut undoing = undoing.peekable();
        if undoing.peek().is_none() {
            return Err(Violation::LostSilently(number));
        } else if !undoing.any(|(it, new_run)| sent <= it.at.min(*new_run)) {
            return Err(Violation::TwoOwners(number));
        }
        lost += 1;
    }
    Ok(lost)
}

/// Checks that the surviving line is that of one counter, and gives its increments.
fn check_survivors(history: &History) -> Result<Vec<Increment>, Violation> {
    let mut unseen = HashMap::<u32, _>::from_iter(
        history.increments.iter().map(|increment| (increment.number, Some(*increment))),
    );
    let (mut survivors, mut last_sent) = (Vec::new(), f64::NEG_INFINITY);
    for (&number, place) in history.survivors.iter().zip(1..) {
        let increment = unseen.get_mut(&number).ok_or(Violation::NeverSent(number))?;
        let increment = increment.take().ok_or(Violation::AppliedTwice(number))?;
        let is_divided = history.rollbacks.iter().any(|it| it.divides(increment));
        match increment.answer.filter(|_| !is_divided) {
            Some((_, count)) if count != place => return Err(Violation::WrongCount(number)),
            Some((at, _)) if at < last_sent => return Err(Violation::OutOfOrder(number)),
            _ => last_sent = last_sent.max(increment.sent),
        }
        survivors.push(increment);
    }
    Ok(survivors)
}

mod tests {
    use super::Violation::*;
    use super::*;

    /// A host counts to 4 and is lost. Another carries on from its checkpoint of 2.
    fn takeover() -> History {
        let mut history = History {
            rollbacks: vec![Rollback { at: 62.0, state_at: 25.0 }],
            promises: vec![Promise { at: 28.0, state_at: 25.0 }],
            survivors: vec![1, 2, 6, 7],
            ..History::default()
        };
        for (number, count) in [(1, 1), (2, 2), (3, 3), (4, 4), (6, 3), (7, 4)] {
            history.add(number, f64::from(number * 10), count);
        }
        history.increments.insert(4, Increment { number: 5, sent: 50.0, answer: None });
        history
    }

    impl History {
        fn add(&mut self, number: u32, sent: f64, count: usize) {
            self.increments.push(Increment { number, sent, answer: Some((sent + 1.0, count)) });
        }
    }

    fn check_with(change: impl FnOnce(&mut History)) -> Result<usize, Violation> {
        let mut history = takeover();
        change(&mut history);
        check(&history)
    }

    #[test]
    fn what_came_after_the_checkpoint_may_be_lost() {
        assert_eq!(check(&takeover()), Ok(2));
    }

    #[test]
    fn an_increment_with_no_answer_may_have_had_its_effect_at_any_later_time() {
        assert_eq!(check_with(|it| it.survivors.push(5)), Ok(2));
    }

    #[test]
    fn only_one_that_the_checkpoint_caught_half_done_may_take_another_place() {
        let sent_at = |sent| {
            check_with(|it| {
                it.add(8, sent, 9);
                it.survivors.push(8);
            })
        };
        assert_eq!(sent_at(24.5), Ok(2));
        assert_eq!([23.5, 27.5].map(sent_at), [Err(WrongCount(8)); 2]);
    }

    #[test]
    fn an_old_host_may_not_answer_once_the_new_one_has() {
        assert_eq!(check_with(|it| it.add(8, 61.5, 5)), Err(TwoOwners(8)));
        assert_eq!(check_with(|it| it.add(8, 65.0, 5)), Err(TwoOwners(8)));
    }

    #[test]
    fn a_later_rollback_does_not_excuse_that() {
        let verdict = check_with(|it| {
            it.add(8, 65.0, 5);
            it.rollbacks.push(Rollback { at: 90.0, state_at: 75.0 });
        });
        assert_eq!(verdict, Err(TwoOwners(8)));
    }

    #[test]
    fn nothing_may_be_lost_unannounced_or_from_before_the_state_that_is_announced() {
        assert_eq!(check_with(|it| it.rollbacks.clear()), Err(LostSilently(3)));
        assert_eq!(check_with(|it| it.rollbacks[0].state_at = 35.0), Err(LostSilently(3)));
    }

    #[test]
    fn a_rollback_may_not_go_beyond_a_checkpoint_that_was_promised() {
        let promise = Promise { at: 38.0, state_at: 35.0 };
        assert_eq!(check_with(|it| it.promises.push(promise)), Err(BrokenPromise(62.0)));
    }

    #[test]
    fn the_surviving_line_is_that_of_one_counter() {
        assert_eq!(check_with(|it| it.survivors.push(9)), Err(NeverSent(9)));
        assert_eq!(check_with(|it| it.survivors.push(7)), Err(AppliedTwice(7)));
        assert_eq!(check_with(|it| it.survivors.swap(0, 1)), Err(WrongCount(2)));
        assert_eq!(check_with(|it| it.increments[0].sent = 22.0), Err(OutOfOrder(2)));
    }
}
