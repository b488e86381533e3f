//! Gives steps their levels, following tensors through swaps.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tickgraph_plan::{Access, Leveler, Placement};

use crate::Barriers;
use crate::graph::{Cell, Part, Step};

/// Takes steps in serial order. The resource of a placement's cause is the id of a cell.
pub(crate) struct Layout {
    leveler: Leveler,
    isolates_everything: bool,
    /// For each tensor that has been swapped, itself and the one whose storage it now has.
    swapped: FxHashMap<u64, (Arc<Cell>, Arc<Cell>)>,
}

impl Layout {
    /// `tensors` is a guess at how many the steps touch.
    pub fn new(barriers: Barriers, tensors: usize) -> Self {
        Self {
            leveler: Leveler::with_capacity(tensors),
            isolates_everything: barriers == Barriers::AfterEverything,
            swapped: FxHashMap::default(),
        }
    }

    /// Places `step`, in a level of its own if `alone`; `None` if it gives the device nothing to do.
    pub fn place_step(&mut self, step: &Step, alone: bool) -> Option<Placement> {
        match step {
            Step::Swap(first, second) => {
                let holders = [self.holder(first).clone(), self.holder(second).clone()];
                for (cell, holder) in [second, first].into_iter().zip(holders) {
                    self.swapped.insert(cell.id, (cell.clone(), holder));
                }
                None
            }
            Step::Dispatch(dispatch) if dispatch.lowered().is_none_or(|lowered| lowered.is_empty()) => None,
            _ => {
                let mut accesses = SmallVec::<[Access; 8]>::new();
                step.for_each_part(|part, write| accesses.push(self.access(part, write)));
                Some(self.leveler.place(&accesses, alone || self.isolates_everything || step.is_unbounded()))
            }
        }
    }

    pub fn place_transfer(&mut self, part: &Part, write: bool) -> Placement {
        self.leveler.place(&[self.access(part, write)], self.isolates_everything)
    }

    /// The tensor that, before any step, had the storage that `cell` has now.
    pub fn holder<'a>(&'a self, cell: &'a Arc<Cell>) -> &'a Arc<Cell> {
        self.swapped.get(&cell.id).map_or(cell, |(_, holder)| holder)
    }

    /// Each swapped tensor with its [`Self::holder`].
    pub fn swapped(&self) -> impl Iterator<Item = &(Arc<Cell>, Arc<Cell>)> {
        self.swapped.values()
    }

    fn access(&self, part: &Part, write: bool) -> Access {
        Access { resource: self.holder(&part.cell).id, ..part.access(write) }
    }
}
