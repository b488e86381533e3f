//! The memory that scratch tensors take turns in.
//!
//! A pooled tensor has none of its own. A recording gives it a block from its first level to its
//! last. The recordings of one queue run one after another, so they all share the same blocks. A block
//! lives as long as the tensor that gave it its size.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;
use tickgraph_plan::{Tenant, share};
use tickgraph_vulkan::{Device, LANES, Lane, Location, Storage};

use super::{Item, Layout};
use crate::graph::Cell;
use crate::{Error, Result};

/// The storage of each pooled tensor in one recording, by its id.
pub(super) type Pooled = FxHashMap<u64, Arc<Storage>>;

/// A tensor's hold on the blocks that it gave their size.
pub(crate) struct Lease {
    has_ended: Arc<AtomicBool>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.has_ended.store(true, Relaxed);
    }
}

struct Block {
    storage: Arc<Storage>,
    lease: Weak<Lease>,
}

/// A scratch tensor for which there is no memory.
pub(crate) struct Starved(pub Arc<Cell>, pub Error);

/// The pooled tensors of one recording, and which of them share.
pub(crate) struct Demand {
    cells: Vec<Arc<Cell>>,
    tenants: Vec<Tenant>,
    blocks: Vec<Vec<usize>>,
}

impl Demand {
    pub fn new(items: &[Item<'_>], layout: &Layout) -> Self {
        let (mut cells, mut tenants, mut known) = (Vec::new(), Vec::new(), FxHashMap::default());
        for (item, placement) in items.iter().zip(&layout.placements) {
            let Some(level) = placement.map(|placement| placement.level) else { continue };
            item.for_each_bound_cell(|cell| {
                if cell.is_pooled() {
                    let index = *known.entry(cell.id).or_insert_with(|| {
                        cells.push(cell.clone());
                        tenants.push(Tenant { first: level, last: level, bytes: cell.size });
                        tenants.len() - 1
                    });
                    let tenant = &mut tenants[index];
                    (tenant.first, tenant.last) = (tenant.first.min(level), tenant.last.max(level));
                }
            });
        }
        Self { blocks: share(&tenants), cells, tenants }
    }

    /// Each tensor with the first level that uses it.
    pub fn arrivals(&self) -> impl Iterator<Item = (&Arc<Cell>, usize)> {
        self.cells.iter().zip(self.tenants.iter().map(|tenant| tenant.first))
    }

    /// The tensor that gives each block its size, the largest first.
    fn largest(&self) -> impl Iterator<Item = &Arc<Cell>> {
        self.blocks.iter().map(|tenants| &self.cells[tenants[0]])
    }
}

#[derive(Default)]
pub(crate) struct ScratchPool {
    /// For each lane, in descending order of size.
    blocks: [Vec<Block>; LANES],
    a_lease_ended: Arc<AtomicBool>,
}

impl ScratchPool {
    pub fn len(&self) -> usize {
        self.blocks.iter().map(Vec::len).sum()
    }

    /// Gives up the blocks that `demand` has outgrown, and says whether there were any. Recordings may
    /// still hold them.
    pub fn make_way(&mut self, lane: Lane, demand: &Demand) -> bool {
        let blocks = &mut self.blocks[lane.index()];
        let fits =
            |taken: usize, cell: &Arc<Cell>| blocks.get(taken).is_some_and(|own| own.storage.size() >= cell.size);
        let taken = demand.largest().fold(0, |taken, cell| taken + usize::from(fits(taken, cell)));
        blocks.drain(taken..blocks.len().min(demand.blocks.len())).count() > 0
    }

    pub fn supply(&mut self, device: &Arc<Device>, lane: Lane, demand: &Demand) -> Result<Pooled, Starved> {
        let blocks = &mut self.blocks[lane.index()];
        let (mut spare, mut new, mut storages) = (blocks.iter_mut().peekable(), Vec::new(), FxHashMap::default());
        for (largest, tenants) in demand.largest().zip(&demand.blocks) {
            let lease = || largest.lease(|| Lease { has_ended: self.a_lease_ended.clone() });
            let storage = if let Some(block) = spare.next_if(|block| block.storage.size() >= largest.size) {
                if block.storage.size() == largest.size {
                    block.lease = lease();
                }
                block.storage.clone()
            } else {
                let created = device.create_buffer(largest.size, Location::Device, None, &"scratch");
                let storage = created.map_err(|error| Starved(largest.clone(), largest.label.blame(error)))?;
                new.push(Block { storage: storage.clone(), lease: lease() });
                storage
            };
            storages.extend(tenants.iter().map(|&tenant| (demand.cells[tenant].id, storage.clone())));
        }
        blocks.append(&mut new);
        blocks.sort_by_key(|block| std::cmp::Reverse(block.storage.size()));
        Ok(storages)
    }

    /// Gives up the blocks whose tensors are gone, and says whether there were any.
    pub fn trim(&mut self) -> bool {
        if !self.a_lease_ended.load(Relaxed) {
            return false;
        }
        self.a_lease_ended.store(false, Relaxed);
        let ended = |blocks: &mut Vec<Block>| blocks.extract_if(.., |block| block.lease.strong_count() == 0).count();
        self.blocks.iter_mut().map(ended).sum::<usize>() > 0
    }
}
