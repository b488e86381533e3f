//! The memory that scratch tensors take turns in.
//!
//! A pooled tensor has none of its own. A recording gives it a block from its first level to its last. The recordings of
//! one queue run one after another, so they all share the same blocks. A block lives as long as the tensor that gave it
//! its size.

use std::cmp::Reverse;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;
use tickgraph_plan::Lifetime;
use tickgraph_vulkan::{Device, LANES, Lane, Location, Storage};

use crate::Error;
use crate::memory::TensorMemory;

#[derive(Default)]
pub(crate) struct ScratchPool {
    /// For each lane, in descending order of size.
    pub blocks: [Vec<Block>; LANES],
}

pub(crate) struct Block {
    storage: Arc<Storage>,
    /// The last tensor to need all of it.
    owner: Weak<TensorMemory>,
}

/// A scratch tensor for which there is no memory.
pub(crate) struct OutOfScratch {
    pub tensor: u64,
    pub error: Error,
}

impl ScratchPool {
    /// Gives up the blocks that are too small for those `wanted`, and says whether there were any. Recordings may still
    /// hold them.
    pub(super) fn drop_outgrown(&mut self, lane: Lane, wanted: &[Vec<Lifetime>]) -> bool {
        let blocks = &mut self.blocks[lane.index()];
        let mut fitting = 0;
        for tensors in wanted {
            fitting += usize::from(blocks.get(fitting).is_some_and(|block| block.storage.size() >= tensors[0].bytes));
        }
        blocks.drain(fitting..blocks.len().min(wanted.len())).count() > 0
    }

    /// Finds or creates a block for each of those `wanted`, and gives the storage of each of `tensors`.
    pub(super) fn supply(
        &mut self,
        device: &Arc<Device>,
        lane: Lane,
        wanted: &[Vec<Lifetime>],
        tensors: &FxHashMap<u64, &Arc<TensorMemory>>,
    ) -> Result<FxHashMap<u64, Arc<Storage>>, OutOfScratch> {
        let blocks = &mut self.blocks[lane.index()];
        let mut spare = blocks.iter_mut().peekable();
        let mut new = Vec::new();
        let mut supplied = FxHashMap::default();
        for sharing in wanted {
            let largest = tensors[&sharing[0].resource];
            let storage = if let Some(block) = spare.next_if(|block| block.storage.size() >= largest.size) {
                if block.storage.size() == largest.size {
                    block.owner = Arc::downgrade(largest);
                }
                block.storage.clone()
            } else {
                let created = device.create_buffer(largest.size, Location::Device, None, &"scratch");
                let storage =
                    created.map_err(|it| OutOfScratch { tensor: largest.id, error: largest.label.blame(it) })?;
                new.push(Block { storage: storage.clone(), owner: Arc::downgrade(largest) });
                storage
            };
            supplied.extend(sharing.iter().map(|tensor| (tensor.resource, storage.clone())));
        }
        blocks.append(&mut new);
        blocks.sort_by_key(|block| Reverse(block.storage.size()));
        Ok(supplied)
    }

    /// Gives up the blocks whose tensors are gone or have left the pool, and says whether there were any.
    pub(super) fn trim(&mut self) -> bool {
        let is_unowned = |block: &mut Block| !block.owner.upgrade().is_some_and(|owner| owner.is_pooled());
        self.blocks.iter_mut().flat_map(|blocks| blocks.extract_if(.., is_unowned)).count() > 0
    }
}
