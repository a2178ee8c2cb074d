//! Moving a saved guest's clocks on, by editing its device state.
//!
//! The state is a run of sections. Each starts with the length of its name, the name, an instance
//! number and a version, and its fields follow, big-endian.
//!
//! | Accelerator | Section | Fields |
//! |---|---|---|
//! | TCG | `timer`, version 2 | time-stamp counter, unused, nanoseconds |
//! | KVM | `kvmclock`, version 1 | nanoseconds |

use std::time::Duration;

use anyhow::Context;

const TIMER: &[u8] = b"\x05timer\0\0\0\0\0\0\0\x02";
const KVMCLOCK: &[u8] = b"\x08kvmclock\0\0\0\0\0\0\0\x01";

/// `tsc_khz` is present for an emulated guest.
pub fn advance(state: &mut [u8], by: Duration, tsc_khz: Option<u64>) -> anyhow::Result<()> {
    let nanos = by.as_nanos();
    let (section, steps) = match tsc_khz {
        Some(khz) => (TIMER, vec![nanos * u128::from(khz) / 1_000_000, 0, nanos]),
        None => (KVMCLOCK, vec![nanos]),
    };
    let at = state.windows(section.len()).position(|window| window == section);
    let fields = &mut state[at.context("the device state has no clock")? + section.len()..];
    for (field, step) in fields.as_chunks_mut().0.iter_mut().zip(steps) {
        *field = u64::from_be_bytes(*field).wrapping_add(step as u64).to_be_bytes();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(section: &[u8], fields: [u64; 4]) -> Vec<u8> {
        [b"before", section, fields.map(u64::to_be_bytes).as_flattened()].concat()
    }

    #[test]
    fn only_the_clocks_fields_move_and_each_by_its_own_unit() {
        let mut emulated = state(TIMER, [1, 2, 3, 4]);
        advance(&mut emulated, Duration::from_millis(2), Some(3000)).unwrap();
        assert_eq!(emulated, state(TIMER, [6001, 2, 2_000_003, 4]));

        let mut hardware = state(KVMCLOCK, [1, 2, 3, 4]);
        advance(&mut hardware, Duration::from_millis(2), None).unwrap();
        assert_eq!(hardware, state(KVMCLOCK, [2_000_001, 2, 3, 4]));
        assert!(advance(&mut emulated, Duration::ZERO, None).is_err());
    }
}
