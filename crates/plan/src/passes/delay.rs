//! Moves work from its earliest level to a later one where that is better. It adds no level, and reorders no conflict.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::levels::Placement;
use crate::{Kind, ScratchSizes, Work};

/// Work that fills at least this much scratch memory is put off until its results are needed. Below it, staying
/// together and being batched is worth more than the memory.
const LEAST_DELAYED_BYTES: u64 = 1 << 20;

/// Delays the last downloads and, if `saves_scratch`, the work that only fills large scratch tensors.
pub fn delay(work: &[Work], scratch: &ScratchSizes, placements: &mut [Placement], saves_scratch: bool) {
    if saves_scratch && scratch.values().any(|&bytes| bytes >= LEAST_DELAYED_BYTES) {
        delay_scratch_fills(work, scratch, placements);
    }

    // Nothing waits for the last downloads, so they can share a level and be gathered into one command.
    let downloads = work.iter().rev().take_while(|piece| piece.kind == Kind::Download).count();
    let downloads = &mut placements[work.len() - downloads..];
    let level = downloads.iter().map(|download| download.level).max().unwrap_or(0);
    for download in downloads.iter_mut().filter(|download| download.level < level) {
        *download = Placement { level, cause: None };
    }
}

/// Goes backwards through the work, by whole resources, which errs on the side of leaving it where it is.
fn delay_scratch_fills(work: &[Work], scratch: &ScratchSizes, placements: &mut [Placement]) {
    // The lowest level at which later work touches each resource, and at which it writes it.
    let mut next_access = FxHashMap::<u64, usize>::default();
    let mut next_write = FxHashMap::<u64, usize>::default();
    let mut next_alone = None;
    for (piece, placement) in work.iter().zip(placements).rev() {
        let waiting = piece.touched().filter_map(|access| {
            let conflicting = if access.write { &next_access } else { &next_write };
            conflicting.get(&access.resource).copied()
        });
        if piece.is_alone {
            next_alone = Some(placement.level);
        } else if let Some(needed_at) = waiting.chain(next_alone).min()
            && needed_at > placement.level + 1
            && only_fills_scratch(piece, scratch)
        {
            *placement = Placement { level: needed_at - 1, cause: None };
        }

        for access in piece.touched() {
            let lower = |next: &mut usize| *next = placement.level.min(*next);
            lower(next_access.entry(access.resource).or_insert(usize::MAX));
            if access.write {
                lower(next_write.entry(access.resource).or_insert(usize::MAX));
            }
        }
    }
}

/// Whether doing it later would leave less scratch memory in use until then.
fn only_fills_scratch(piece: &Work, scratch: &ScratchSizes) -> bool {
    let written: SmallVec<[u64; 4]> = piece.touched().filter(|it| it.write).map(|it| it.resource).collect();
    let Some(filled) = written.iter().map(|resource| scratch.get(resource)).sum::<Option<u64>>() else { return false };
    let only_read = piece.touched().filter(|access| !written.contains(&access.resource));
    let kept_longer: u64 = only_read.filter_map(|access| scratch.get(&access.resource)).sum();
    filled >= kept_longer.max(LEAST_DELAYED_BYTES)
}
