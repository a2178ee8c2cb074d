//! What the operator is shown of the server as a whole. No label is a user's text, or has many values.

use std::time::Duration;

use glac_host::State;
use glac_types::{EventData, Host};
use prometheus::core::Collector;
use prometheus::{
    Counter, Gauge, HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry,
    TextEncoder,
};

use crate::ledger::Amounts;
use crate::{Control, Operator};

/// From a millisecond to a minute.
const SECONDS: [f64; 11] = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 60.0];

/// Counted since the server started.
#[derive(Debug)]
pub struct Metrics {
    registry: Registry,
    requests: IntCounterVec,
    request_seconds: HistogramVec,
    events: IntCounterVec,
    wake_seconds: HistogramVec,
    cpu_seconds: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        let registry = Registry::new();
        let counter = |name, help, labels: &[&str]| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let histogram = |name, help, labels: &[&str]| {
            let options = HistogramOpts::new(name, help).buckets(SECONDS.into());
            register(&registry, HistogramVec::new(options, labels))
        };
        let cpu = Counter::new("glac_sandbox_cpu_seconds_total", "CPU time that has been metered.");
        Self {
            requests: counter(
                "glac_requests_total",
                "Calls to the API.",
                &["method", "route", "status"],
            ),
            request_seconds: histogram(
                "glac_request_duration_seconds",
                "The time until a call's answer begins.",
                &["method", "route"],
            ),
            events: counter("glac_events_total", "Events, in all projects.", &["type"]),
            wake_seconds: histogram(
                "glac_wake_duration_seconds",
                "The time that a wake takes.",
                &["tier"],
            ),
            cpu_seconds: register(&registry, cpu),
            registry,
        }
    }
}

impl Metrics {
    pub fn count_usage(&self, amounts: Amounts) {
        self.cpu_seconds.inc_by(amounts.cpu_ms / 1e3);
    }

    pub fn count_event(&self, kind: &str, data: &EventData) {
        self.events.with_label_values(&[kind]).inc();
        if let Some((tier, millis)) = data.tier.zip(data.duration_ms) {
            self.wake_seconds.with_label_values(&[word(tier)]).observe(millis as f64 / 1e3);
        }
    }
}

impl Control {
    /// `route` is a pattern, not a path.
    pub fn count_request(&self, method: &str, route: &str, status: &str, took: Duration) {
        self.metrics.requests.with_label_values(&[method, route, status]).inc();
        self.metrics
            .request_seconds
            .with_label_values(&[method, route])
            .observe(took.as_secs_f64());
    }

    /// In Prometheus's text format.
    pub fn metrics_text(&self, _: &Operator) -> String {
        let (now, census, (hosts, spares)) =
            (Registry::new(), self.ledger.census(), self.hosts.figures());
        let sum = |figure: fn(&Host) -> u64| hosts.iter().map(figure).sum();
        let sandboxes = Opts::new("glac_sandboxes", "Sandboxes, by status or sleep tier.");
        let sandboxes = register(&now, IntGaugeVec::new(sandboxes, &["state"]));
        use State::*;
        for state in [Starting, Running, Paused, Saved, Disk, Failed] {
            sandboxes
                .with_label_values(&[word(state)])
                .set(census.get(&state).copied().unwrap_or(0));
        }
        for (name, help, value) in [
            ("pool_spares", "Spares in all pools.", spares as u64),
            ("hosts_connected", "The hosts that the rest are summed over.", hosts.len() as u64),
            ("host_memory_total_bytes", "The host's memory.", sum(|it| it.memory_total_bytes)),
            (
                "host_memory_available_bytes",
                "What is available of it.",
                sum(|it| it.memory_available_bytes),
            ),
            (
                "host_memory_reserved_bytes",
                "The sizes of running sandboxes.",
                sum(|it| it.memory_reserved_bytes),
            ),
            (
                "host_memory_capacity_bytes",
                "The most that they may come to.",
                sum(|it| it.memory_capacity_bytes),
            ),
            (
                "host_disk_total_bytes",
                "The data folder's file system.",
                sum(|it| it.disk_total_bytes),
            ),
            ("host_disk_available_bytes", "What is free of it.", sum(|it| it.disk_available_bytes)),
        ] {
            register(&now, Gauge::new(format!("glac_{name}"), help)).set(value as f64);
        }
        let families = [now.gather(), self.metrics.registry.gather()].concat();
        TextEncoder::new().encode_to_string(&families).expect("gathered families are not empty")
    }
}

fn register<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<M>,
) -> M {
    let metric = metric.expect("its name and labels are valid");
    registry.register(Box::new(metric.clone())).expect("its name is its own");
    metric
}

/// As the API spells it.
pub fn word(value: impl serde::Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|it| it.as_str().map(Into::into)).unwrap_or_default()
}
