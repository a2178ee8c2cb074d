//! What is to be done for a replica next: a rule, with no I/O and no clock.

use std::time::{Duration, SystemTime};

use glac_types::SleepTier;

/// Many sleeps are shorter than this, and are not worth a copy. And a guest that has just died may be
/// the first casualty of its host's end, which is what its checkpoint is for.
const HESITATION: Duration = Duration::from_secs(3);

/// How an instance is, or how its head shows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Seen {
    Running,
    Asleep { tier: SleepTier, since: SystemTime },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Duty {
    /// Copy the memory of its VM, running or paused.
    Checkpoint,
    CopySaved,
    /// Leave the head with its records alone.
    Withdraw,
}

/// Gives the duty, and how long after the last one, or after it fell asleep, that is due.
pub fn next(
    is: Seen,
    shown: Option<Seen>,
    every: Option<Duration>,
    is_copied: bool,
) -> Option<(Duty, Duration)> {
    let is_same_sleep = |a, b| match (a, b) {
        (Seen::Asleep { tier: a, since: x }, Seen::Asleep { tier: b, since: y }) => {
            x == y && (a == SleepTier::Disk) == (b == SleepTier::Disk)
        }
        _ => a == b,
    };
    let is_shown = shown.is_some_and(|shown| is_same_sleep(is, shown));
    let hesitation = if every.is_some() { Duration::ZERO } else { HESITATION };
    Some(match (is, every) {
        (_, None) if !is_copied => return None,
        (Seen::Running, Some(every)) => {
            (Duty::Checkpoint, if is_shown { every } else { Duration::ZERO })
        }
        _ if is_shown => return None,
        (Seen::Running, None) => (Duty::Withdraw, Duration::ZERO),
        (Seen::Asleep { tier: SleepTier::Paused, .. }, _) => (Duty::Checkpoint, hesitation),
        (Seen::Asleep { tier: SleepTier::Saved, .. }, _) => (Duty::CopySaved, Duration::ZERO),
        (Seen::Asleep { tier: SleepTier::Disk, .. }, _) => (Duty::Withdraw, HESITATION),
    })
}

#[cfg(test)]
mod tests {
    use SleepTier::*;

    use super::*;

    fn asleep(tier: SleepTier, since: u64) -> Seen {
        Seen::Asleep { tier, since: SystemTime::UNIX_EPOCH + Duration::from_secs(since) }
    }

    #[test]
    fn only_a_running_instance_with_checkpoints_has_more_to_do_once_its_head_shows_it() {
        let states = [Seen::Running, asleep(Paused, 1), asleep(Saved, 2), asleep(Disk, 2)];
        for (is, every) in states.into_iter().flat_map(|it| [(it, None), (it, Some(HESITATION))]) {
            for shown in states.map(Some).into_iter().chain([None]) {
                let goes_on = is == Seen::Running && every.is_some();
                assert_eq!(next(is, shown, every, true).is_some(), goes_on || shown != Some(is));
                assert_eq!(next(is, shown, None, false), None);
            }
        }
    }

    #[test]
    fn a_sleep_is_copied_once_however_deep_it_gets() {
        assert_eq!(next(asleep(Saved, 1), Some(asleep(Paused, 1)), None, true), None);
        let again = next(asleep(Saved, 2), Some(asleep(Paused, 1)), None, true);
        assert_eq!(again, Some((Duty::CopySaved, Duration::ZERO)));
    }
}
