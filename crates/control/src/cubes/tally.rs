//! Counting a cube's requests.

use std::collections::VecDeque;

use glac_types::{AppMetrics, AppMinute, InstanceCounts, Latencies, LoggedRequest, Timestamp};

const KEPT_LATENCIES: usize = 1024;
const KEPT_SECONDS: i64 = 3600;

#[derive(Debug, Default)]
pub struct Tally {
    pub in_flight: u32,
    since: Timestamp,
    requests: u64,
    errors: u64,
    wakes: u64,
    latencies: VecDeque<f64>,
    minutes: VecDeque<AppMinute>,
}

impl Tally {
    pub fn new() -> Self {
        Self { since: Timestamp::now(), ..Self::default() }
    }

    pub fn count(&mut self, request: &LoggedRequest, now: Timestamp) {
        let error = u64::from(request.status >= 500);
        self.requests += 1;
        self.errors += error;
        self.wakes += u64::from(request.wake_ms.is_some());
        if self.latencies.len() == KEPT_LATENCIES {
            self.latencies.pop_front();
        }
        self.latencies.push_back(request.duration_ms);

        let at = Timestamp::from_second(now.as_second() / 60 * 60).expect("it is in range");
        match self.minutes.back_mut().filter(|minute| minute.at >= at) {
            Some(minute) => {
                (minute.requests, minute.errors) = (minute.requests + 1, minute.errors + error)
            }
            None => {
                self.minutes.retain(|minute| is_recent(minute, now));
                self.minutes.push_back(AppMinute { at, requests: 1, errors: error });
            }
        }
    }

    pub fn report(&self, now: Timestamp, queued: u32, instances: InstanceCounts) -> AppMetrics {
        let mut sorted = Vec::from(self.latencies.clone());
        sorted.sort_by(f64::total_cmp);
        let at = |percent: usize| sorted[(sorted.len() * percent).div_ceil(100) - 1];
        let Self { in_flight, since, requests, errors, wakes, .. } = *self;
        AppMetrics {
            latency_ms: (!sorted.is_empty()).then(|| Latencies {
                p50: at(50),
                p95: at(95),
                p99: at(99),
            }),
            minutes: self.minutes.iter().filter(|it| is_recent(it, now)).copied().collect(),
            since,
            requests,
            errors,
            wakes,
            in_flight,
            queued,
            instances,
        }
    }
}

fn is_recent(minute: &AppMinute, now: Timestamp) -> bool {
    now.as_second() - minute.at.as_second() < KEPT_SECONDS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_are_of_all_requests_and_the_rest_of_the_latest() {
        let (mut tally, time) = (Tally::new(), |second| Timestamp::from_second(second).unwrap());
        for n in 1..=2000 {
            let (method, path, wake_ms) = Default::default();
            let status = if n % 10 == 0 { 502 } else { 200 };
            let request = LoggedRequest { method, path, status, duration_ms: n as f64, wake_ms };
            tally.count(&request, time(n * 3 - 1));
        }
        let report = tally.report(time(5999), 0, InstanceCounts::default());
        assert_eq!((report.requests, report.errors, report.minutes.len()), (2000, 200, 60));
        assert_eq!(report.latency_ms, Some(Latencies { p50: 1488.0, p95: 1949.0, p99: 1990.0 }));
        assert!(report.minutes.iter().all(|it| (it.requests, it.errors) == (20, 2)));
    }
}
