//! Gives the work of some requests its levels, following tensors through swaps.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tickgraph_plan::{Access, Leveler, Placement, Sinker};

use super::Request;
use crate::Barriers;
use crate::graph::{Cell, Part, SequenceNode, Step};

/// Work that fills at least this much scratch memory is put off until its results are needed. Below
/// it, staying together and being batched is worth more than the memory.
const LEAST_SUNK_BYTES: u64 = 1 << 20;

/// A piece of a request's work.
#[derive(Clone, Copy)]
pub(crate) enum Item<'a> {
    Transfer(&'a Request),
    Step(&'a Arc<SequenceNode>, usize),
    ClearError(&'a Arc<Cell>),
    /// Copies a run's error word of this number to its staging memory.
    FetchError(&'a Arc<Cell>, &'a Request, u64),
}

impl<'a> Item<'a> {
    /// The work of `request`, in serial order.
    pub fn all_of(request: &'a Request, items: &mut Vec<Self>) {
        let Some(node) = request.node() else { return items.push(Self::Transfer(request)) };
        let words = node.steps.error_words.iter().map(|word| &word.cell);
        items.extend(words.clone().map(Self::ClearError));
        items.extend(Self::steps_of(node));
        items.extend((0..).zip(words).map(|(number, cell)| Self::FetchError(cell, request, number)));
    }

    pub fn steps_of(node: &'a Arc<SequenceNode>) -> impl Iterator<Item = Self> {
        (0..node.steps.list.len()).map(|index| Self::Step(node, index))
    }

    pub fn step(self) -> Option<&'a Step> {
        if let Self::Step(node, index) = self { Some(&node.steps.list[index]) } else { None }
    }

    pub fn for_each_part(self, mut visit: impl FnMut(&Part, bool)) {
        match self {
            Self::Transfer(request) => request.part().into_iter().for_each(|(part, write)| visit(part, write)),
            Self::Step(node, index) => node.steps.list[index].for_each_part(visit),
            Self::ClearError(cell) => visit(&Part::whole(cell.clone()), true),
            Self::FetchError(cell, ..) => visit(&Part::whole(cell.clone()), false),
        }
    }

    /// As [`Self::for_each_part`], with what a shader only asks the length of.
    pub fn for_each_bound_cell(self, mut visit: impl FnMut(&Arc<Cell>)) {
        self.for_each_part(|part, _| visit(&part.cell));
        if let Some(Step::Dispatch(dispatch)) = self.step() {
            let bound = dispatch.lowered().into_iter().flat_map(|lowered| &lowered.bound);
            bound.filter(|bound| !bound.reads && !bound.writes).for_each(|bound| visit(&bound.part.cell));
        }
    }

    /// Whether it gives the device something to do.
    fn is_work(self) -> bool {
        match self.step() {
            Some(Step::Swap(..)) => false,
            Some(Step::Dispatch(dispatch)) => dispatch.lowered().is_some_and(|lowered| !lowered.is_empty()),
            _ => true,
        }
    }

    fn needs_own_level(self, barriers: Barriers) -> bool {
        barriers == Barriers::AfterEverything
            || matches!(self, Self::Step(node, index) if node.timed || node.steps.list[index].is_unbounded())
    }

    /// Whether doing it later would leave less scratch memory in use until then.
    fn only_fills_scratch(self) -> bool {
        let (mut written, mut read, mut has_other_effects) = (SmallVec::<[_; 4]>::new(), Vec::new(), false);
        self.for_each_part(|Part { cell, .. }, write| match (cell.is_pooled(), write) {
            (true, true) => written.push((cell.id, cell.size)),
            (true, false) => read.push((cell.id, cell.size)),
            (false, _) => has_other_effects |= write,
        });
        let filled: u64 = written.iter().map(|(_, size)| size).sum();
        let kept: u64 = read.iter().filter(|cell| !written.contains(cell)).map(|(_, size)| size).sum();
        !has_other_effects && filled >= kept.max(LEAST_SUNK_BYTES)
    }
}

/// For each tensor that has been swapped, itself and the one whose storage it now has.
#[derive(Default)]
pub(crate) struct Holders(FxHashMap<u64, (Arc<Cell>, Arc<Cell>)>);

impl Holders {
    /// Moves past `item`, forwards or backwards.
    pub fn pass(&mut self, item: Item<'_>) {
        let Some(Step::Swap(first, second)) = item.step() else { return };
        let holders = [self.of(first).clone(), self.of(second).clone()];
        for (cell, holder) in [second, first].into_iter().zip(holders) {
            self.0.insert(cell.id, (cell.clone(), holder));
        }
    }

    /// The tensor that, before any swap, had the storage that `cell` has now.
    pub fn of<'a>(&'a self, cell: &'a Arc<Cell>) -> &'a Arc<Cell> {
        self.0.get(&cell.id).map_or(cell, |(_, holder)| holder)
    }

    /// Each swapped tensor with its holder.
    pub fn swapped(&self) -> impl Iterator<Item = &(Arc<Cell>, Arc<Cell>)> {
        self.0.values()
    }
}

/// Where each item goes.
pub(crate) struct Layout {
    /// `None` for an item that gives the device nothing to do. A cause counts only the others, and its
    /// resource is the id of a holder. An item that has been put off has none.
    pub placements: Vec<Option<Placement>>,
    /// Whether some item touches pooled scratch memory.
    pub uses_pool: bool,
}

impl Layout {
    pub fn new(items: &[Item<'_>], barriers: Barriers) -> Self {
        let (mut leveler, mut holders) = (Leveler::with_capacity(items.len()), Holders::default());
        let mut largest_pooled = 0;
        let place = |&item: &Item<'_>| {
            holders.pass(item);
            let accesses = item.is_work().then(|| accesses(item, &holders))?;
            item.for_each_bound_cell(|cell| {
                largest_pooled = largest_pooled.max(cell.size * u64::from(cell.is_pooled()))
            });
            Some(leveler.place(&accesses, item.needs_own_level(barriers)))
        };
        let mut placements: Vec<_> = items.iter().map(place).collect();

        if largest_pooled >= LEAST_SUNK_BYTES {
            let mut sinker = Sinker::default();
            for (&item, placement) in items.iter().zip(&mut placements).rev() {
                holders.pass(item);
                let Some(placement) = placement else { continue };
                let (accesses, alone) = (accesses(item, &holders), item.needs_own_level(barriers));
                let latest = sinker.latest(&accesses).filter(|&latest| latest > placement.level);
                if let Some(level) = latest.filter(|_| !alone && item.only_fills_scratch()) {
                    *placement = Placement { level, cause: None };
                }
                sinker.fix(&accesses, alone, placement.level);
            }
        }
        Self { placements, uses_pool: largest_pooled > 0 }
    }
}

fn accesses(item: Item<'_>, holders: &Holders) -> SmallVec<[Access; 8]> {
    let mut accesses = SmallVec::new();
    item.for_each_part(|part, write| {
        accesses.push(Access { resource: holders.of(&part.cell).id, ..part.access(write) })
    });
    accesses
}
