//! Turns laid-out requests into the levels of a recording.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tickgraph_vulkan::{Descriptor, Dispatch, Groups, Level, Span, Storage, Work};

use super::scratch::{Demand, Pooled};
use super::{Holders, Item, Layout, Request, Task};
use crate::context::Context;
use crate::graph::{Cell, Counts, DispatchNode, Part, SequenceNode, Step};
use crate::{Error, Result};

/// A tensor with the storage that it has at some point.
pub(super) type Holding = (Arc<Cell>, Arc<Storage>);

pub(super) struct Draft<'a> {
    context: &'a Context,
    pooled: Pooled,
    holders: Holders,
    swappable: FxHashMap<u64, Holding>,
    pub levels: Vec<Level>,
    /// For each level, its dispatches and the positions of their work.
    pub dispatches: Vec<Vec<(usize, &'a DispatchNode)>>,
    /// The sequence and the step of each timed level.
    pub timed: Vec<(Arc<SequenceNode>, usize)>,
}

impl<'a> Draft<'a> {
    pub fn new(context: &'a Context, items: &[Item<'a>], layout: &Layout, pooled: Pooled) -> Result<Self> {
        let is_download = |item: &&Item<'_>| matches!(item, Item::Transfer(Request { task: Task::Download(..), .. }));
        let first_download = items.len() - items.iter().rev().take_while(is_download).count();
        let mut levels: Vec<_> = layout.placements.iter().map(|placement| Some(placement.as_ref()?.level)).collect();
        // Nothing waits for the last downloads, so they can share a level and be gathered.
        let latest = levels[first_download..].iter().copied().max().flatten();
        levels[first_download..].fill(latest);

        let mut sizes = vec![0; levels.iter().flatten().max().map_or(0, |last| last + 1)];
        levels.iter().flatten().for_each(|&level| sizes[level] += 1);
        let mut draft = Self {
            context,
            pooled,
            holders: Holders::default(),
            swappable: FxHashMap::default(),
            levels: sizes.iter().map(|&size| Level { work: Vec::with_capacity(size), timed: false }).collect(),
            dispatches: vec![Vec::new(); sizes.len()],
            timed: Vec::new(),
        };
        items.iter().zip(levels).try_for_each(|(&item, level)| draft.add(item, level))?;
        Ok(draft)
    }

    /// The storage that each swappable tensor has before, and that each swapped one has afterwards.
    pub fn swaps(&mut self) -> Result<[Vec<Holding>; 2]> {
        let after = self.holders.swapped().map(|(cell, holder)| Ok((cell.clone(), holder.storage()?)));
        Ok([self.swappable.drain().map(|(_, holding)| holding).collect(), after.collect::<Result<_>>()?])
    }

    /// Sets every bit of each pooled tensor, in a level of its own before the first that uses it.
    pub fn poison(&mut self, demand: &Demand) -> Result {
        let mut fills: Vec<_> = self.levels.iter().map(|_| Level::default()).collect();
        for (cell, level) in demand.arrivals() {
            fills[level].work.push(Work::Fill { to: self.span(&Part::words_from(cell.clone(), 0))?, word: u32::MAX });
        }
        self.levels = fills.into_iter().zip(self.levels.drain(..)).flat_map(<[Level; 2]>::from).collect();
        Ok(())
    }

    fn add(&mut self, item: Item<'a>, level: Option<usize>) -> Result {
        if let Some(Step::Swap(first, second)) = item.step() {
            self.storage(first)?;
            self.storage(second)?;
            self.holders.pass(item);
        }
        let Some(level) = level else { return Ok(()) };
        let work = match item {
            Item::Transfer(request) => self.transfer(request)?,
            Item::ClearError(cell) => Work::Fill { to: self.span(&Part::whole(cell.clone()))?, word: 0 },
            Item::FetchError(cell, request, number) => {
                Work::Copy { from: self.span(&Part::whole(cell.clone()))?, to: staged(request, 4 * number, 4)? }
            }
            Item::Step(node, index) => {
                if node.timed {
                    self.levels[level].timed = true;
                    self.timed.push((node.clone(), index));
                }
                match &node.steps.list[index] {
                    Step::Dispatch(dispatch) => {
                        self.dispatches[level].push((self.levels[level].work.len(), dispatch));
                        Work::Dispatch(self.dispatch(dispatch)?)
                    }
                    Step::Copy { from, to } => Work::Copy { from: self.span(from)?, to: self.span(to)? },
                    Step::Fill { to, word } => Work::Fill { to: self.span(to)?, word: *word },
                    Step::Swap(..) => return Ok(()),
                }
            }
        };
        self.levels[level].work.push(work);
        Ok(())
    }

    fn transfer(&mut self, request: &Request) -> Result<Work> {
        Ok(match &request.task {
            Task::Upload(part, _) => Work::Copy { from: staged(request, 0, part.len())?, to: self.span(part)? },
            Task::Download(part, _) => Work::Copy { from: self.span(part)?, to: staged(request, 0, part.len())? },
            Task::Fill(part, word) => Work::Fill { to: self.span(part)?, word: *word },
            Task::InitializeImage(part) => Work::Initialize(self.span(part)?),
            Task::Run(..) => return Err(Error::invalid("a run is not a transfer")),
        })
    }

    fn dispatch(&mut self, node: &DispatchNode) -> Result<Dispatch> {
        let pipeline = node.pipelines().and_then(|pipelines| pipelines.plain.clone());
        let (lowered, pipeline) =
            node.lowered().zip(pipeline).ok_or_else(|| Error::invalid("a dispatch has no pipeline"))?;
        let mut descriptors = SmallVec::with_capacity(lowered.bound.len());
        for bound in &lowered.bound {
            // A descriptor cannot be empty. One byte holds no element of an array of words.
            let bytes = bound.part.bytes.start..bound.part.bytes.end.max(bound.part.bytes.start + 1);
            let (span, filled) = (self.storage(&bound.part.cell)?.into_span(bytes), bound.part.len() > 0);
            descriptors.push(Descriptor { span, reads: bound.reads && filled, writes: bound.writes && filled });
        }
        Ok(Dispatch {
            pipeline,
            descriptors,
            push: SmallVec::from_slice(&lowered.push),
            groups: match &lowered.counts {
                Counts::Direct(counts) => Groups::Direct(*counts),
                Counts::Indirect(part) => Groups::Indirect(self.span(part)?),
            },
            unbounded: lowered.unbounded,
            label: self.context.options.device.debug.then(|| node.label.short()),
        })
    }

    fn span(&mut self, part: &Part) -> Result<Span> {
        Ok(self.storage(&part.cell)?.into_span(part.bytes.clone()))
    }

    /// The storage that `cell` has at this point of the recording.
    fn storage(&mut self, cell: &Arc<Cell>) -> Result<Arc<Storage>> {
        if let Some(storage) = self.pooled.get(&cell.id) {
            return Ok(storage.clone());
        }
        if cell.swappable.load(Relaxed) {
            self.swappable.insert(cell.id, (cell.clone(), cell.storage()?));
        }
        self.holders.of(cell).storage()
    }
}

fn staged(request: &Request, offset: u64, len: u64) -> Result<Span> {
    let staged = request.staged.as_ref().ok_or_else(|| Error::invalid("a transfer has no staging memory"))?;
    Ok(staged.span(offset, len))
}
