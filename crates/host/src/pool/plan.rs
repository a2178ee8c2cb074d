//! What the pools do next: a rule, with no I/O and no clock.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use crate::memory::HostMemory;

#[derive(Debug, Clone, Copy)]
pub struct Rules {
    /// How many spares each template should have.
    pub size: usize,
    /// For all spares together.
    pub memory_bytes: u64,
    pub idle: Duration,
    /// How many spares may be in the making at once.
    pub most_making: usize,
}

/// The pool of one template.
#[derive(Debug, Clone, Copy)]
pub struct Count {
    pub ready: usize,
    pub making: usize,
    /// What its last spare took, or a guess.
    pub bytes_each: u64,
    pub used_at: Instant,
    /// No spare is begun before this.
    pub resting_until: Instant,
}

/// Each names a pool by its index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Make(usize),
    /// Destroy one spare.
    Shed(usize),
    /// Destroy all spares, and make no more.
    Close(usize),
    /// Until something changes, or at most until then.
    Wait(Option<Instant>),
}

/// What all spares may take. They never take the host's last tenth, and give way to whoever does.
pub fn allowance(setting: Option<u64>, memory: HostMemory, pools: &[Count]) -> u64 {
    let unused = (bytes_used(pools) + memory.available).saturating_sub(memory.total / 10);
    setting.unwrap_or(memory.total / 10).min(unused)
}

fn bytes_used(pools: &[Count]) -> u64 {
    pools.iter().map(|pool| (pool.ready + pool.making) as u64 * pool.bytes_each).sum()
}

pub fn next(rules: Rules, pools: &[Count], now: Instant) -> Step {
    let shares = shares(rules, pools);
    let all =
        || pools.iter().enumerate().map(|(index, pool)| (index, pool, pool.ready + pool.making));
    if let Some((index, ..)) = all().find(|(_, pool, _)| now >= pool.used_at + rules.idle) {
        return Step::Close(index);
    }
    if let Some((index, ..)) =
        all().find(|(index, pool, has)| pool.ready > 0 && *has > shares[*index])
    {
        return Step::Shed(index);
    }

    let short = || all().filter(|(index, _, has)| *has < shares[*index]);
    let due = short().filter(|(_, pool, _)| pool.resting_until <= now);
    let neediest = due.min_by_key(|(_, pool, has)| (*has, Reverse(pool.used_at)));
    let is_free = pools.iter().map(|pool| pool.making).sum::<usize>() < rules.most_making;
    if let Some((index, pool, _)) = neediest
        && is_free
        && bytes_used(pools) + pool.bytes_each <= rules.memory_bytes
    {
        return Step::Make(index);
    }
    let rests = short().map(|(_, pool, _)| pool.resting_until).filter(|until| *until > now);
    Step::Wait(rests.chain(pools.iter().map(|pool| pool.used_at + rules.idle)).min())
}

/// How many spares each pool may have. When memory is short, it goes to those that were used last.
fn shares(rules: Rules, pools: &[Count]) -> Vec<usize> {
    let mut order: Vec<_> = (0..pools.len()).collect();
    order.sort_by_key(|index| Reverse(pools[*index].used_at));
    let (mut shares, mut left) = (vec![0; pools.len()], rules.memory_bytes);
    for index in order {
        let each = pools[index].bytes_each.max(1);
        shares[index] = rules.size.min((left / each) as usize);
        left -= shares[index] as u64 * each;
    }
    shares
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const IDLE: Duration = Duration::from_secs(100);

    fn pool(start: Instant, used_at: u64, ready: usize, bytes_each: u64) -> Count {
        let used_at = start + Duration::from_secs(used_at);
        Count { ready, making: 0, bytes_each, used_at, resting_until: start }
    }

    /// Follows the plan until it waits with nothing in the making.
    fn settle(rules: Rules, pools: &mut Vec<Count>, now: Instant) {
        for _ in 0..1000 {
            match next(rules, pools, now) {
                Step::Make(index) => {
                    pools[index].making += 1;
                    assert!(bytes_used(pools) <= rules.memory_bytes);
                    assert!(pools.iter().map(|it| it.making).sum::<usize>() <= rules.most_making);
                }
                Step::Shed(index) => pools[index].ready -= 1,
                Step::Close(index) => drop(pools.remove(index)),
                Step::Wait(until) => match pools.iter_mut().find(|pool| pool.making > 0) {
                    Some(pool) => (pool.making, pool.ready) = (pool.making - 1, pool.ready + 1),
                    None => return assert!(until.is_none_or(|until| until > now)),
                },
            }
        }
        panic!("it never comes to rest");
    }

    #[test]
    fn memory_passes_from_a_stale_pool_to_one_in_use() {
        let start = Instant::now();
        let rules = Rules { size: 2, memory_bytes: 30, idle: IDLE, most_making: 1 };
        let mut pools = vec![pool(start, 1, 2, 10), pool(start, 2, 0, 10)];
        settle(rules, &mut pools, start + Duration::from_secs(3));
        assert_eq!([pools[0].ready, pools[1].ready], [1, 2]);
    }

    #[test]
    fn spares_get_a_tenth_of_the_host_by_default_and_never_its_last_tenth() {
        let pools = [pool(Instant::now(), 0, 2, 10)];
        let with =
            |setting, available| allowance(setting, HostMemory { total: 1000, available }, &pools);
        assert_eq!([with(None, 900), with(Some(500), 900)], [100, 500]);
        assert_eq!([with(Some(500), 300), with(None, 90), with(None, 0)], [220, 10, 0]);
    }

    #[test]
    fn a_resting_pool_is_woken_when_its_rest_ends() {
        let start = Instant::now();
        let rules = Rules { size: 1, memory_bytes: 30, idle: IDLE, most_making: 1 };
        let resting_until = start + Duration::from_secs(1);
        let pools = [Count { resting_until, ..pool(start, 0, 0, 10) }];
        assert_eq!(next(rules, &pools, start), Step::Wait(Some(resting_until)));
        assert_eq!(next(rules, &pools, resting_until), Step::Make(0));
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn pools_come_to_rest_as_full_as_memory_allows_and_unused_ones_go(
            found in vec((0..150u64, 0..6usize, 1..40u64), 0..8),
            (size, memory_bytes, most_making) in (0..5usize, 0..300u64, 1..3usize),
        ) {
            let start = Instant::now();
            let (rules, now) = (Rules { size, memory_bytes, idle: IDLE, most_making }, start + Duration::from_secs(150));
            let mut pools = found.iter().map(|&(at, ready, each)| pool(start, at, ready, each)).collect();
            settle(rules, &mut pools, now);

            prop_assert_eq!(pools.len(), found.iter().filter(|(at, ..)| *at > 50).count());
            let free = memory_bytes.checked_sub(bytes_used(&pools)).expect("within the bound");
            for pool in &pools {
                prop_assert!(pool.ready == size || (pool.ready < size && pool.bytes_each > free));
            }
        }
    }
}
