//! Which hosts an instance should go to: a rule, with no I/O and no clock.

use glac_host::{Inventory, Origin};
use glac_types::Region;

/// Having its template is worth as much as having this much more of its memory free.
const WORTH_OF_STOCK: f64 = 0.25;

/// No more are tried.
const MOST_TRIED: usize = 8;

#[derive(Debug, Clone, Default)]
pub struct Need<'a> {
    /// In order of preference. No other will do.
    pub regions: Vec<Region>,
    /// What it takes at once, which is nothing for one that comes asleep.
    pub memory_bytes: u64,
    /// The only host that will do.
    pub only: Option<&'a str>,
    /// The host that has its drive.
    pub near: Option<&'a str>,
    /// The VMM that its memory was saved by.
    pub vmm: Option<&'a str>,
    /// It would rather stay where it is than lose that memory.
    pub keeps_its_memory: bool,
    /// It comes from the object store.
    pub needs_a_store: bool,
    pub origin: Option<&'a Origin>,
}

/// A host that is open for work.
#[derive(Debug, Clone, Copy)]
pub struct Offer<'a> {
    pub name: &'a str,
    pub region: Region,
    pub has_store: bool,
    pub inventory: &'a Inventory,
    pub promised_bytes: u64,
}

/// The places in `offers` of those to try, the best first.
pub fn rank(need: &Need, offers: &[Offer]) -> Vec<usize> {
    let (original, mut template) = (need.origin.and_then(original_of), None);
    let has = |offer: &Offer, name: &str| offer.inventory.stock.contains(name);
    // What a host without a store has made is nowhere else.
    let is_stranded = original
        .as_ref()
        .is_some_and(|name| offers.iter().any(|it| !it.has_store && has(it, name)));
    let mut ranked = Vec::with_capacity(offers.len());
    for (at, offer) in offers.iter().enumerate() {
        let Inventory { figures, platform, .. } = offer.inventory;
        let Some(distance) = need.regions.iter().position(|region| *region == offer.region) else {
            continue;
        };
        let can_load = need.vmm.is_none_or(|vmm| vmm == figures.vmm);
        let has_original = original.as_ref().map(|name| has(offer, name));
        let reserved = figures.memory_reserved_bytes + offer.promised_bytes + need.memory_bytes;
        if need.only.is_some_and(|only| only != offer.name)
            || (need.keeps_its_memory && !can_load)
            || (need.needs_a_store && !offer.has_store)
            || (has_original == Some(false) && (is_stranded || !offer.has_store))
            || !has_platform_image(need.origin, offer.inventory)
        {
            continue;
        }
        // Most hosts are alike, so the id is seldom worked out anew.
        template.take_if(|(made_on, _)| *made_on != platform);
        let (_, id) = template.get_or_insert_with(|| match need.origin {
            Some(Origin::Template(recipe)) => {
                (platform, recipe.template_on(platform).map(|id| id.to_string()))
            }
            _ => (platform, original.clone()),
        });
        let share = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        let available = share(figures.memory_available_bytes, figures.memory_total_bytes);
        let free = available.min(1.0) - share(reserved, figures.memory_capacity_bytes);
        let score =
            free + if id.as_ref().is_some_and(|id| has(offer, id)) { WORTH_OF_STOCK } else { 0.0 };
        // Its figures may be out of date, so one that seems full is still asked, though last.
        let is_full = need.memory_bytes > 0 && reserved > figures.memory_capacity_bytes;
        ranked.push(((is_full, distance, !can_load, need.near != Some(offer.name)), score, at));
    }
    let order = |a: &(_, f64, usize), b: &(_, f64, usize)| {
        Ord::cmp(&a.0, &b.0).then(b.1.total_cmp(&a.1)).then(a.2.cmp(&b.2))
    };
    if ranked.len() > MOST_TRIED {
        ranked.select_nth_unstable_by(MOST_TRIED, order);
        ranked.truncate(MOST_TRIED);
    }
    ranked.sort_by(order);
    ranked.into_iter().map(|(.., at)| at).collect()
}

/// The name of what a host cannot make for itself.
fn original_of(origin: &Origin) -> Option<String> {
    match origin {
        Origin::Snapshot(id) => Some(id.to_string()),
        Origin::Template(recipe) if let glac_host::ImageSource::Local(_) = recipe.image => {
            recipe.image.expected()
        }
        _ => None,
    }
}

fn has_platform_image(origin: Option<&Origin>, inventory: &Inventory) -> bool {
    match origin {
        Some(Origin::Template(recipe))
            if let glac_host::ImageSource::Platform(image) = &recipe.image =>
        {
            inventory.platform_images.iter().any(|it| it.name == image.name)
        }
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use glac_types::SnapshotId;
    use proptest::prelude::*;

    use super::*;

    fn inventory(reserved: u64, vmm: &str, stock: Option<&SnapshotId>) -> Inventory {
        let figures = glac_types::Host {
            vmm: vmm.into(),
            memory_total_bytes: 100,
            memory_available_bytes: 100,
            memory_capacity_bytes: 100,
            memory_reserved_bytes: reserved,
            ..Default::default()
        };
        Inventory {
            figures,
            stock: stock.iter().map(ToString::to_string).collect(),
            ..Default::default()
        }
    }

    fn offer(region: Region, inventory: &Inventory) -> Offer<'_> {
        Offer { name: "", region, has_store: true, inventory, promised_bytes: 0 }
    }

    #[test]
    fn the_region_comes_first_then_the_vmm_and_stock_outweighs_only_a_little_memory() {
        let id = SnapshotId::random();
        let all = [
            inventory(0, "new", None),
            inventory(50, "old", Some(&id)),
            inventory(10, "old", None),
            inventory(30, "old", Some(&id)),
            inventory(100, "old", Some(&id)),
            inventory(0, "old", Some(&id)),
        ];
        let mut offers = all.each_ref().map(|it| offer(Region::Eu, it));
        offers[5].region = Region::Ap;
        let (origin, regions) = (Origin::Snapshot(id), Region::Eu.and_next().into());
        let need = Need {
            regions,
            memory_bytes: 1,
            vmm: Some("old"),
            origin: Some(&origin),
            ..Need::default()
        };
        assert_eq!(rank(&need, &offers), [3, 2, 1, 0, 5, 4]);
        assert_eq!(
            rank(&Need { keeps_its_memory: true, ..need.clone() }, &offers),
            [3, 2, 1, 5, 4]
        );
        offers[1].has_store = false;
        assert_eq!(rank(&need, &offers), [3, 1, 5, 4]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_burst_fills_the_hosts_of_its_region_evenly_and_no_other(
            hosts in prop::collection::vec((0..3usize, 0..50u64), 1..30),
        ) {
            let all = Vec::from_iter(hosts.iter().map(|(_, reserved)| inventory(*reserved, "", None)));
            let mut offers = Vec::from_iter(hosts.iter().zip(&all).map(|(host, it)| offer(Region::ALL[host.0], it)));
            let need = Need { regions: vec![offers[0].region], memory_bytes: 1, ..Need::default() };
            let there = offers.iter().filter(|it| it.region == need.regions[0]).count();
            for _ in 0..50 * there {
                let best = rank(&need, &offers)[0];
                offers[best].promised_bytes += 1;
            }
            let (ours, others): (Vec<&Offer>, Vec<_>) = offers.iter().partition(|it| it.region == need.regions[0]);
            let loads = Vec::from_iter(ours.iter().map(|it| it.promised_bytes + it.inventory.figures.memory_reserved_bytes));
            prop_assert!(loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1);
            prop_assert!(others.iter().all(|it| it.promised_bytes == 0));
        }
    }
}
