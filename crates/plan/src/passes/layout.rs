//! The list of the passes that lay out one submit, fused or not.

use smallvec::SmallVec;

use super::batches::{self, BatchLimits, Batching, Group};
use super::delay;
use super::levels::{self, Placement};
use super::scratch::{self, Lifetime};
use crate::{ScratchSizes, Work};

/// The switches of [`lay_out`], and the limits that it keeps to.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Whether independent work shares a level. If not, there is a barrier after everything.
    pub shares_levels: bool,
    /// Whether scratch tensors share memory, and work is delayed so that more of them can.
    pub shares_scratch: bool,
    /// When dispatches are batched.
    pub batching: Batching,
    /// Whether each dispatch must stay visible to a debugger.
    pub debug: bool,
    /// What the device allows a batch.
    pub limits: BatchLimits,
}

/// What the passes have decided for a list of [`Work`].
#[derive(Clone, Debug)]
pub struct Layout {
    /// The levels, in order.
    pub levels: Vec<Level>,
    /// For each piece of work, its level and why.
    pub placements: Vec<Placement>,
    /// The scratch tensors that take turns in each block of memory, as [`share_scratch`](crate::share_scratch) gives.
    pub scratch_blocks: Vec<Vec<Lifetime>>,
}

/// Independent work, with a barrier before it.
#[derive(Clone, Debug, Default)]
pub struct Level {
    /// Its work, in serial order.
    pub work: SmallVec<[usize; 2]>,
    /// Those of its dispatches that share a pipeline.
    pub groups: Vec<Group>,
}

/// Runs the passes that turn the work of one submit into levels. Recordings and printed plans both come from here.
pub fn lay_out(work: &[Work], scratch: &ScratchSizes, settings: &Settings) -> Layout {
    let mut placements = levels::level(work, settings.shares_levels);
    delay::delay(work, scratch, &mut placements, settings.shares_levels && settings.shares_scratch);
    let scratch_blocks = scratch::share_scratch(work, scratch, &placements, settings.shares_scratch);

    let depth = placements.iter().map(|placement| placement.level + 1).max().unwrap_or(0);
    let mut levels = vec![Level::default(); depth];
    for (index, placement) in placements.iter().enumerate() {
        levels[placement.level].work.push(index);
    }
    for level in &mut levels {
        level.groups = batches::batch(work, &level.work, settings.batching, settings.debug, &settings.limits);
    }
    Layout { levels, placements, scratch_blocks }
}

impl Layout {
    /// How many commands the device is given, with a batch counted once.
    pub(crate) fn launches(&self) -> usize {
        let groups = self.levels.iter().flat_map(|level| &level.groups);
        let saved = groups.filter_map(|group| Some(group.members.len() - group.batches.as_ref().ok()?.ranges.len()));
        self.placements.len() - saved.sum::<usize>()
    }

    /// The size of all blocks of scratch memory.
    pub(crate) fn scratch_bytes(&self) -> u64 {
        self.scratch_blocks.iter().map(|block| block[0].bytes).sum()
    }
}
