//! An amount of usage over a span of time, and how it is divided among hours and days.

use std::ops::{AddAssign, Range};

use glac_types::{Prices, Timestamp};
use jiff::tz::TimeZone;

/// Since the Unix epoch.
pub type Micros = i64;

pub const HOUR: Micros = 3_600_000_000;
pub const DAY: Micros = 24 * HOUR;

/// A twelfth of a year, so that a day costs the same in every month.
const MONTH: Micros = 730 * HOUR;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Amounts {
    pub cpu_ms: f64,
    pub memory_mib_ms: f64,
    pub state_gb_months: f64,
    pub cost_usd: f64,
}

impl AddAssign for Amounts {
    fn add_assign(&mut self, more: Self) {
        self.cpu_ms += more.cpu_ms;
        self.memory_mib_ms += more.memory_mib_ms;
        self.state_gb_months += more.state_gb_months;
        self.cost_usd += more.cost_usd;
    }
}

/// It is taken to be spread evenly over its time, which is never empty.
#[derive(Debug, Clone, PartialEq)]
pub struct Charge {
    pub time: Range<Micros>,
    pub amounts: Amounts,
}

impl Charge {
    pub fn for_vm(time: Range<Micros>, cpu_us: u64, memory_bytes: u64, prices: &Prices) -> Self {
        // CPU time counts even if the clock has stood still or gone back.
        let span = (time.end - time.start).max(0);
        let mib = (memory_bytes.next_multiple_of(128 << 20) >> 20) as f64;
        let (cpu_ms, memory_mib_ms) = (cpu_us as f64 / 1e3, mib * span as f64 / 1e3);
        let cost =
            cpu_ms * prices.cpu_hour_usd + memory_mib_ms / 1024.0 * prices.memory_gib_hour_usd;
        let amounts =
            Amounts { cpu_ms, memory_mib_ms, state_gb_months: 0.0, cost_usd: cost / 3.6e6 };
        Self { time: time.start..time.start + span.max(1), amounts }
    }

    pub fn for_bytes(time: Range<Micros>, bytes: u64, prices: &Prices) -> Option<Self> {
        let state_gb_months = bytes as f64 / 1e9 * (time.end - time.start) as f64 / MONTH as f64;
        let cost_usd = state_gb_months * prices.state_gb_month_usd;
        let amounts = Amounts { state_gb_months, cost_usd, ..Amounts::default() };
        (state_gb_months > 0.0).then_some(Self { time, amounts })
    }

    /// The length of the periods that it is kept by. Stored bytes change so seldom that a day will do.
    pub fn period_length(&self) -> Micros {
        if self.amounts.state_gb_months > 0.0 { DAY } else { HOUR }
    }

    pub fn within(&self, bounds: &Range<Micros>) -> Option<Self> {
        let time = self.time.start.max(bounds.start)..self.time.end.min(bounds.end);
        let span = time.end.saturating_sub(time.start);
        let share = span as f64 / (self.time.end - self.time.start) as f64;
        let Amounts { cpu_ms, memory_mib_ms, state_gb_months, cost_usd } = self.amounts;
        let amounts = Amounts {
            cpu_ms: cpu_ms * share,
            memory_mib_ms: memory_mib_ms * share,
            state_gb_months: state_gb_months * share,
            cost_usd: cost_usd * share,
        };
        (span > 0).then_some(Self { time, amounts })
    }

    /// Its part of each period that it touches, with the period's beginning.
    pub fn by_period(&self) -> impl Iterator<Item = (Micros, Self)> {
        let length = self.period_length();
        let first = self.time.start - self.time.start.rem_euclid(length);
        let periods = (first..self.time.end).step_by(length as usize);
        periods.filter_map(move |period| Some((period, self.within(&(period..period + length))?)))
    }

    pub fn absorb(&mut self, other: &Self) {
        self.time = self.time.start.min(other.time.start)..self.time.end.max(other.time.end);
        self.amounts += other.amounts;
    }
}

/// Such as 2030-01-31.
pub fn day_of(time: Micros) -> String {
    TimeZone::UTC.to_datetime(timestamp(time)).date().to_string()
}

/// The beginning of its calendar month.
pub fn month_of(time: Micros) -> Micros {
    let day = TimeZone::UTC.to_datetime(timestamp(time)).day();
    time - time.rem_euclid(DAY) - Micros::from(day - 1) * DAY
}

fn timestamp(time: Micros) -> Timestamp {
    Timestamp::from_microsecond(time).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PRICES: Prices =
        Prices { cpu_hour_usd: 5.0, memory_gib_hour_usd: 2.0, state_gb_month_usd: 0.02 };

    #[test]
    fn memory_is_rounded_up_and_each_meter_has_its_price() {
        let vm = Charge::for_vm(0..HOUR, HOUR as u64 / 2, 386 << 20, &PRICES).amounts;
        assert_eq!((vm.cpu_ms, vm.memory_mib_ms, vm.cost_usd), (1.8e6, 512.0 * 3.6e6, 3.5));
        let kept = Charge::for_bytes(0..MONTH, 2_000_000_000, &PRICES).unwrap().amounts;
        assert_eq!((kept.state_gb_months, kept.cost_usd), (2.0, 0.04));
    }

    #[test]
    fn a_month_begins_at_midnight_on_its_first_day() {
        let micros = |text: &str| text.parse::<Timestamp>().unwrap().as_microsecond();
        assert_eq!(month_of(micros("2032-02-29T23:59:59Z")), micros("2032-02-01T00:00:00Z"));
        assert_eq!(day_of(micros("2032-02-29T23:59:59Z")), "2032-02-29");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_parts_of_a_charge_lie_in_their_periods_and_add_up_to_it(
            start in 0..9 * DAY, span in 1..3 * DAY, is_vm: bool,
        ) {
            let charge = match is_vm {
                true => Charge::for_vm(start..start + span, 7, 1, &PRICES),
                false => Charge::for_bytes(start..start + span, 7, &PRICES).unwrap(),
            };
            let (mut cost, mut reached) = (0.0, start);
            for (period, part) in charge.by_period() {
                prop_assert_eq!(part.time.start, reached.max(period));
                prop_assert!(part.time.end <= period + charge.period_length());
                (cost, reached) = (cost + part.amounts.cost_usd, part.time.end);
            }
            prop_assert_eq!(reached, start + span);
            prop_assert!((cost / charge.amounts.cost_usd - 1.0).abs() < 1e-9);
        }
    }
}
