//! Deciding how to store what has changed in a disk: a rule, with no I/O.
//!
//! A chunk that is mostly new is *folded*: stored whole, as part of a new base. The rest goes into a
//! patch, so that a small write costs a small upload. The *trail* is the patches since the base, and
//! is kept short, since whoever opens the disk elsewhere must read all of it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::blocks::{BlockSet, Blocks};
use super::digest::Digest;
use super::patch::Outline;

/// Of the 64 in a chunk.
const FOLD_FROM_BLOCKS: u64 = 48;
/// 16 MiB. Past this the fullest chunks are folded, a few with each capture.
const MOST_BLOCKS: u64 = 4096;
const MOST_PATCHES: usize = 32;
/// Patches may hold as many outdated blocks as current ones, and this many more.
const SLACK_BLOCKS: u64 = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Folding {
    WhereItPays,
    All,
    /// At most this many, and no patch: a step that frees space, and gives no whole image.
    Only(usize),
}

#[derive(Debug, Default)]
pub struct Trail {
    /// The blocks for which a patch counts, and not the base.
    pub held: BlockSet,
    /// Oldest first.
    pub patches: Vec<(Digest, Outline)>,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// The chunks to fold, each with the blocks that differ from the old base.
    pub folded: BlockSet,
    pub patch: Outline,
}

impl Trail {
    /// Takes in the blocks that have been written since the last plan. The caller stores the patch,
    /// unless it is empty, and adds it to `patches`. `damaged` are the chunks whose base cannot be read.
    pub fn plan(&mut self, fresh: &BlockSet, folding: Folding, damaged: &BTreeSet<u64>) -> Plan {
        self.held.extend(fresh.iter());
        let folded = self.fold(folding, damaged);
        if let Folding::Only(_) = folding {
            return Plan { folded, patch: Outline::default() };
        }
        if self.held.is_empty() {
            self.patches.clear();
        }
        let mut patch = Outline {
            blocks: fresh.within(&self.held).collect(),
            whole: folded.iter().map(|(chunk, _)| chunk).collect(),
        };
        // Merging those of like size writes each block again only a few times in all.
        let is_merging = self.is_too_long(&patch);
        while let Some((_, last)) = self.patches.last()
            && is_merging
            && (last.blocks.count() <= 2 * patch.blocks.count() || self.is_too_long(&patch))
        {
            patch.blocks.extend(last.blocks.within(&self.held));
            patch.whole.extend(&last.whole);
            self.patches.pop();
        }
        let is_in_trail =
            |chunk: &u64| self.patches.iter().any(|(_, it)| it.blocks.get(*chunk) != Blocks::NONE);
        patch.whole.retain(is_in_trail);
        Plan { folded, patch }
    }

    /// How many blocks its patches have.
    pub fn length(&self) -> u64 {
        self.patches.iter().map(|(_, patch)| patch.blocks.count()).sum()
    }

    fn fold(&mut self, folding: Folding, damaged: &BTreeSet<u64>) -> BlockSet {
        let mut fullest = Vec::from_iter(self.held.iter());
        fullest.retain(|(chunk, it)| {
            folding == Folding::All || *it == Blocks::ALL || !damaged.contains(chunk)
        });
        fullest.sort_by_key(|(_, blocks)| Reverse(blocks.count()));
        if let Folding::Only(most) = folding {
            fullest.truncate(most);
        }
        let fold = |(chunk, blocks): (u64, Blocks)| {
            let pays = blocks.count() >= FOLD_FROM_BLOCKS || self.held.count() > MOST_BLOCKS;
            (pays || folding == Folding::All).then(|| (chunk, self.held.remove(chunk)))
        };
        fullest.into_iter().map_while(fold).collect()
    }

    fn is_too_long(&self, next: &Outline) -> bool {
        self.patches.len() >= MOST_PATCHES
            || self.length() + next.blocks.count() > 2 * self.held.count() + SLACK_BLOCKS
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    /// For each block, the round in which it was last written.
    type Content = BTreeMap<(u64, u64), usize>;

    fn each(set: &BlockSet) -> impl Iterator<Item = (u64, u64)> {
        set.iter().flat_map(|(chunk, it)| {
            (0..64).filter(move |block| it.0 >> block & 1 == 1).map(move |block| (chunk, block))
        })
    }

    fn advance(trail: &mut Trail, fresh: &BlockSet, number: u8) -> Plan {
        let plan = trail.plan(fresh, Folding::WhereItPays, &BTreeSet::new());
        if !plan.patch.is_empty() {
            trail.patches.push((Digest([number; 32]), plan.patch.clone()));
        }
        plan
    }

    #[test]
    fn a_guest_that_keeps_changing_the_same_few_blocks_never_pays_for_the_rest() {
        let mut trail = Trail::default();
        advance(&mut trail, &(0..100).map(|chunk| (chunk, Blocks(0xffff_ffff))).collect(), 0);
        for round in 0..500 {
            let fresh = (0..100).map(|chunk| (chunk, Blocks(1 << (round % 2)))).collect();
            let plan = advance(&mut trail, &fresh, 0);
            assert!(plan.folded.is_empty() && plan.patch.blocks.count() <= 200);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(12))]

        #[test]
        fn a_base_and_its_trail_are_always_the_disk_and_the_trail_stays_short(
            rounds in prop::collection::vec(
                prop::collection::vec(
                    (0..300u64, prop_oneof![(0..64).prop_map(|n| 1u64 << n), any::<u64>(), Just(!0)]),
                    0..12,
                ),
                0..120,
            ),
        ) {
            let (mut trail, mut disk, mut base) = (Trail::default(), Content::new(), Content::new());
            let mut stored = Vec::<Content>::new();
            for (round, writes) in rounds.into_iter().enumerate() {
                let fresh = writes.into_iter().map(|(chunk, bits)| (chunk, Blocks(bits))).collect();
                disk.extend(each(&fresh).map(|block| (block, round)));
                let plan = advance(&mut trail, &fresh, round as u8);
                base.extend(each(&plan.folded).map(|block| (block, disk[&block])));
                stored.push(each(&plan.patch.blocks).map(|block| (block, disk[&block])).collect());
                prop_assert!(trail.patches.len() <= MOST_PATCHES && trail.held.count() <= MOST_BLOCKS);
                prop_assert!(trail.length() <= 2 * trail.held.count() + SLACK_BLOCKS);
                if round % 8 != 0 {
                    continue;
                }
                let mut patched = Content::new();
                for (digest, patch) in &trail.patches {
                    patched.retain(|(chunk, _), _| !patch.whole.contains(chunk));
                    patched.extend(&stored[usize::from(digest.0[0])]);
                }
                prop_assert!(patched.keys().copied().eq(each(&trail.held)));
                prop_assert!(Content::from_iter(base.clone().into_iter().chain(patched)) == disk);
            }
        }
    }
}
