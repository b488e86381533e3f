//! Lets scratch tensors whose levels do not overlap take turns in one block of memory.
//!
//! A block holds one tensor at a time, so an overrun cannot reach a live neighbour.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use rustc_hash::FxHashMap;

use super::levels::Placement;
use crate::{ScratchSizes, Work};

/// A block goes only to a tensor of at least this part of its size. A small one that stays long would otherwise keep
/// a large block from those that need it.
const MOST_SLACK: u64 = 4;

/// When a scratch tensor needs its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lifetime {
    /// The tensor.
    pub resource: u64,
    /// The first level that uses it.
    pub first: usize,
    /// The last.
    pub last: usize,
    /// Its size.
    pub bytes: u64,
}

/// The tensors of each block. The largest of a block comes first and gives it its size, and the blocks are in
/// descending order of size. Unless `shares`, each tensor has a block of its own.
pub fn share_scratch(work: &[Work], sizes: &ScratchSizes, places: &[Placement], shares: bool) -> Vec<Vec<Lifetime>> {
    if sizes.is_empty() {
        return Vec::new();
    }
    let mut blocks = Vec::<Vec<Lifetime>>::new();
    // The free blocks by their size, and the others by the last level of the tensor that is in them.
    let mut free = BTreeSet::<(u64, usize)>::new();
    let mut taken = BinaryHeap::<Reverse<(usize, usize)>>::new();
    for tensor in lifetimes(work, sizes, places) {
        while let Some(&Reverse((last, block))) = taken.peek()
            && last < tensor.first
            && shares
        {
            taken.pop();
            free.insert((blocks[block][0].bytes, block));
        }
        let fitting = free.range((tensor.bytes, 0)..=(tensor.bytes.saturating_mul(MOST_SLACK), usize::MAX)).next();
        // No memory has been allocated yet, so a block that is too small can still grow.
        let chosen = fitting.or_else(|| free.range(..(tensor.bytes, 0)).next_back()).copied();
        let (size, block) = chosen.unwrap_or_else(|| {
            blocks.push(Vec::new());
            (0, blocks.len() - 1)
        });
        free.remove(&(size, block));
        taken.push(Reverse((tensor.last, block)));
        let newest = blocks[block].len();
        blocks[block].push(tensor);
        if tensor.bytes > size {
            blocks[block].swap(0, newest);
        }
    }
    blocks.sort_by_key(|block| Reverse(block[0].bytes));
    blocks
}

/// In order of their first levels, and within a level the largest first.
fn lifetimes(work: &[Work], sizes: &ScratchSizes, placements: &[Placement]) -> Vec<Lifetime> {
    let mut lifetimes = FxHashMap::default();
    for (piece, &Placement { level, .. }) in work.iter().zip(placements) {
        for resource in piece.accesses.iter().map(|access| access.resource) {
            let Some(&bytes) = sizes.get(&resource) else { continue };
            let known = lifetimes.entry(resource).or_insert(Lifetime { resource, first: level, last: level, bytes });
            known.first = known.first.min(level);
            known.last = known.last.max(level);
        }
    }
    let mut lifetimes: Vec<_> = lifetimes.into_values().collect();
    lifetimes.sort_unstable_by_key(|tensor| (tensor.first, Reverse(tensor.bytes), tensor.resource));
    lifetimes
}
