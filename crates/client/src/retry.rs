//! When to send a call again.

use std::time::{Duration, Instant};

use glac_types::ErrorCode;

use crate::{Error, Result};

const FIRST_DELAY: Duration = Duration::from_millis(25);
const LONGEST_DELAY: Duration = Duration::from_secs(1);

/// An attempt that lasted this long was working, so its failure begins a new outage.
const HEALTHY: Duration = Duration::from_secs(15);

/// What sending a call twice would do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Repeat {
    /// No more than sending it once.
    Harmless,
    /// Its work twice, unless the server refused it.
    IfRefused,
}

/// The attempts at one call, or at one stream.
#[derive(Debug)]
pub(crate) struct Retry {
    repeat: Repeat,
    patience: Duration,
    /// A server that has never answered is more likely absent than restarting.
    server_seen: bool,
    outage_began: Option<Instant>,
    attempt_began: Instant,
    delay: Duration,
}

impl Retry {
    pub(crate) fn new(repeat: Repeat, patience: Duration, server_seen: bool) -> Self {
        let attempt_began = Instant::now();
        Self {
            repeat,
            patience,
            server_seen,
            outage_began: None,
            attempt_began,
            delay: FIRST_DELAY,
        }
    }

    /// Notes that a stream has moved on, which ends the outage.
    pub(crate) fn progressed(&mut self) {
        *self = Self::new(self.repeat, self.patience, true);
    }

    /// Waits until it is time for the next attempt, or gives the error back.
    pub(crate) async fn after(&mut self, error: Error) -> Result<()> {
        let Some(delay) = self.decide(&error, Instant::now()) else { return Err(error) };
        tokio::time::sleep(delay).await;
        Ok(())
    }

    fn decide(&mut self, error: &Error, now: Instant) -> Option<Duration> {
        let asked = match error {
            _ if error.is_in_doubt() && self.repeat == Repeat::IfRefused => return None,
            Error::Unreachable { .. } if self.server_seen => None,
            Error::Broken(_) => None,
            Error::Api { error, retry_after } if error.retryable => *retry_after,
            // It came to a host that the sandbox has left, which did nothing with it.
            Error::Api { error, .. } if error.code == ErrorCode::Moved => None,
            _ => return None,
        };
        self.server_seen = true;
        if matches!(error, Error::Broken(_)) && now - self.attempt_began >= HEALTHY {
            (self.outage_began, self.delay) = (None, FIRST_DELAY);
        }
        let delay = self.delay.max(asked.unwrap_or_default());
        let outage = now - *self.outage_began.get_or_insert(now);
        if outage.saturating_add(delay) > self.patience {
            return None;
        }
        self.delay = LONGEST_DELAY.min(self.delay * 2);
        self.attempt_began = now + delay;
        Some(delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(30);

    fn unreachable() -> Error {
        Error::Unreachable { url: String::new(), source: "refused".into() }
    }

    #[test]
    fn a_call_is_repeated_only_where_that_cannot_do_its_work_twice() {
        let api = |code| Error::from(glac_types::Error::new(code, ""));
        for (error, expected) in [
            (unreachable(), [true, true]),
            (api(ErrorCode::Standby), [true, true]),
            (api(ErrorCode::Fenced), [true, true]),
            (api(ErrorCode::Moved), [true, true]),
            (api(ErrorCode::NodeUnavailable), [true, false]),
            (Error::broken(""), [true, false]),
            (api(ErrorCode::NotFound), [false, false]),
        ] {
            let repeated = [Repeat::Harmless, Repeat::IfRefused].map(|repeat| {
                Retry::new(repeat, PATIENCE, true).decide(&error, Instant::now()).is_some()
            });
            assert_eq!(repeated, expected, "{error:?}");
        }
    }

    #[test]
    fn a_server_that_never_answered_is_not_waited_for() {
        let mut retry = Retry::new(Repeat::Harmless, PATIENCE, false);
        assert_eq!(retry.decide(&unreachable(), Instant::now()), None);
    }

    #[test]
    fn an_outage_is_waited_out_for_as_long_as_the_patience() {
        let mut retry = Retry::new(Repeat::Harmless, PATIENCE, true);
        let (start, mut waited) = (Instant::now(), Duration::ZERO);
        while let Some(delay) = retry.decide(&unreachable(), start + waited) {
            waited += delay;
        }
        assert!((PATIENCE - LONGEST_DELAY..=PATIENCE).contains(&waited));
    }
}
