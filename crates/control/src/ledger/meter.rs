//! One instance's meter: it turns readings into charges, and arrivals into events.
//!
//! A reading is a total, never a difference, and the meter is stored in the same transaction as
//! what it has charged. So a server that starts from a stored meter charges for all that has been
//! used since, once, however long there was no server.

use std::time::{Duration, SystemTime};

use glac_host::{Arrival, Holding, Reading, State};
use glac_types::{Cause, EventData, Prices, SleepTier};
use serde::{Deserialize, Serialize};

use super::charge::{Charge, Micros};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meter {
    pub state: State,
    /// All before this has been charged.
    until: Micros,
    held: Held,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Held {
    Vm { started_at: Micros, cpu_us: u64 },
    Bytes(u64),
}

impl Meter {
    pub fn new(created_at: Micros) -> Self {
        Self { state: State::Starting, until: created_at, held: Held::Bytes(0) }
    }

    pub fn has_vm(&self) -> bool {
        matches!(self.held, Held::Vm { .. })
    }

    pub fn read(&mut self, reading: Reading, memory_bytes: u64, prices: &Prices) -> Vec<Charge> {
        let now = micros(reading.at);
        match reading.holding {
            Holding::Bytes(bytes) => {
                // Nobody saw when its VM ended, so the time since counts as the cheaper state.
                if self.has_vm() {
                    self.held = Held::Bytes(bytes);
                }
                let stored = self.settle(now, prices);
                self.held = Held::Bytes(bytes);
                stored.into_iter().collect()
            }
            Holding::Vm { started_at, cpu, spare_cpu, checkpoint_bytes } => {
                let (started_at, cpu_us) = (micros(started_at), cpu.as_micros() as u64);
                let charged_us = match self.held {
                    Held::Vm { started_at: known, cpu_us } if known == started_at => cpu_us,
                    _ => spare_cpu.as_micros() as u64,
                };
                let stored = self.settle(started_at.min(now), prices);
                let time = self.until.max(started_at.min(now))..now;
                let kept = Charge::for_bytes(time.clone(), checkpoint_bytes, prices);
                let used =
                    Charge::for_vm(time, cpu_us.saturating_sub(charged_us), memory_bytes, prices);
                (self.until, self.held) = (self.until.max(now), Held::Vm { started_at, cpu_us });
                stored.into_iter().chain([used]).chain(kept).collect()
            }
        }
    }

    /// What its stored bytes have come to since they were last charged for.
    pub fn accruing(&self, now: Micros, prices: &Prices) -> Option<Charge> {
        let Held::Bytes(bytes) = self.held else { return None };
        Charge::for_bytes(self.until..now, bytes, prices)
    }

    /// Charges for that.
    pub fn settle(&mut self, now: Micros, prices: &Prices) -> Option<Charge> {
        self.accruing(now, prices).inspect(|_| self.until = now)
    }

    /// The event that it makes, if any.
    pub fn arrive(&mut self, arrival: Arrival) -> Option<(&'static str, EventData)> {
        use State::*;
        let Arrival { state, cause, took, failure } = arrival;
        let before = std::mem::replace(&mut self.state, state);
        let because = |tier| EventData { tier, cause: Some(cause), ..EventData::default() };
        Some(match (before, state) {
            (Failed, Failed) if cause == Cause::Recovery => return None,
            (_, Failed) => {
                ("sandbox.failed", EventData { failure_code: failure, ..EventData::default() })
            }
            _ if before == state => return None,
            (Starting | Failed, Running) => ("sandbox.started", EventData::default()),
            (Disk, Running) if cause == Cause::Restart => ("sandbox.started", because(None)),
            (_, Running) => {
                let duration_ms = Some(took.as_millis() as u64);
                ("sandbox.woke", EventData { duration_ms, ..because(tier(before)) })
            }
            (Paused, Saved) => ("sandbox.saved", EventData::default()),
            (Running, Disk) if cause == Cause::Call => ("sandbox.slept", because(tier(state))),
            (Starting | Running | Paused, Disk) => ("sandbox.stopped", because(None)),
            (_, Disk | Starting) => return None,
            (_, Paused | Saved) => ("sandbox.slept", because(tier(state))),
        })
    }
}

fn tier(state: State) -> Option<SleepTier> {
    match state {
        State::Paused => Some(SleepTier::Paused),
        State::Saved => Some(SleepTier::Saved),
        State::Disk => Some(SleepTier::Disk),
        State::Starting | State::Running | State::Failed => None,
    }
}

fn micros(time: SystemTime) -> Micros {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or(Duration::ZERO).as_micros() as Micros
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::ledger::Amounts;

    fn at(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    fn vm(started: u64, cpu: u64, spare_cpu: u64) -> Holding {
        let [cpu, spare_cpu] = [cpu, spare_cpu].map(Duration::from_secs);
        Holding::Vm { started_at: at(started), cpu, spare_cpu, checkpoint_bytes: 0 }
    }

    fn read(meter: &mut Meter, seconds: u64, holding: Holding, total: &mut Amounts) {
        let charges = meter.read(Reading { at: at(seconds), holding }, 1, &Prices::default());
        charges.into_iter().for_each(|charge| *total += charge.amounts);
    }

    #[test]
    fn a_spare_is_charged_for_from_its_handing_out_and_a_woken_vm_from_its_start() {
        let (mut meter, mut total) = (Meter::new(100_000_000), Amounts::default());
        read(&mut meter, 110, vm(40, 5, 3), &mut total);
        assert_eq!((total.cpu_ms, total.memory_mib_ms), (2e3, 128.0 * 10e3));
        read(&mut meter, 110, Holding::Bytes(1_000_000_000), &mut total);
        let month = 730 * 3600;
        read(&mut meter, 112 + month, vm(110 + month, 1, 0), &mut total);
        let Amounts { cpu_ms, memory_mib_ms, state_gb_months, .. } = total;
        assert_eq!((cpu_ms, memory_mib_ms, state_gb_months), (3e3, 128.0 * 12e3, 1.0));
    }

    #[test]
    fn a_vm_that_ended_unseen_is_not_charged_for_past_its_last_reading() {
        let (mut meter, mut total) = (Meter::new(0), Amounts::default());
        read(&mut meter, 10, vm(0, 1, 0), &mut total);
        read(&mut meter, 9000, Holding::Bytes(0), &mut total);
        read(&mut meter, 9901, vm(9900, 0, 0), &mut total);
        assert_eq!(total.memory_mib_ms, 128.0 * 11e3);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn crashes_and_outages_change_nothing_in_what_a_surviving_vm_is_charged(
            steps in prop::collection::vec((0..100u64, 0..9u64, 0..3u8), 0..30),
        ) {
            let (mut now, mut cpu) = (0, 0);
            let mut live = (Meter::new(0), Amounts::default());
            let mut stored = live;
            for (passed, used, fate) in steps {
                (now, cpu) = (now + passed, cpu + used);
                read(&mut live.0, now, vm(0, cpu, 0), &mut live.1);
                match fate {
                    0 => stored = live,
                    1 => live = stored,
                    _ => {}
                }
            }
            read(&mut live.0, now, vm(0, cpu, 0), &mut live.1);
            prop_assert_eq!(live.1.cpu_ms, cpu as f64 * 1e3);
            prop_assert_eq!(live.1.memory_mib_ms, now as f64 * 128e3);
        }
    }
}
