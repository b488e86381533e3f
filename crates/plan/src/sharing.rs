//! Lets tenants whose levels do not overlap take turns in one block of memory.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

/// A block is lent only to a tenant of at least this part of it. A small one that stays long would
/// otherwise keep a large block from those that need it.
const MOST_SLACK: u64 = 4;

/// Memory that is needed from one level to another, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tenant {
    /// The first level that touches it.
    pub first: usize,
    /// The last.
    pub last: usize,
    /// Its size.
    pub bytes: u64,
}

/// The tenants of each block, as indices. A block's largest tenant comes first and gives it its size,
/// and the blocks are in descending order of size.
pub fn share(tenants: &[Tenant]) -> Vec<Vec<usize>> {
    let mut order: Vec<_> = (0..tenants.len()).collect();
    order.sort_by_key(|&index| (tenants[index].first, Reverse(tenants[index].bytes)));
    let mut blocks = Vec::<Vec<usize>>::new();
    let (mut free, mut taken) = (BTreeSet::new(), BinaryHeap::<Reverse<(usize, usize)>>::new());
    for index in order {
        let Tenant { first, last, bytes } = tenants[index];
        while let Some(&Reverse((_, block))) = taken.peek().filter(|Reverse((until, _))| *until < first) {
            taken.pop();
            free.insert((tenants[blocks[block][0]].bytes, block));
        }
        // No memory has been allocated yet, so a block that is too small can still grow.
        let fitting = free.range((bytes, 0)..=(bytes.saturating_mul(MOST_SLACK), usize::MAX)).next();
        let chosen = fitting.or_else(|| free.range(..(bytes, 0)).next_back()).copied();
        let (size, block) = chosen.unwrap_or((0, blocks.len()));
        free.remove(&(size, block));
        blocks.resize_with(blocks.len().max(block + 1), Vec::new);
        let own = &mut blocks[block];
        own.push(index);
        if bytes > size {
            let newest = own.len() - 1;
            own.swap(0, newest);
        }
        taken.push(Reverse((last, block)));
    }
    blocks.sort_by_key(|block| Reverse(tenants[block[0]].bytes));
    blocks
}
