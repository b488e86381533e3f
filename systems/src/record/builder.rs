//! Writes laid-out commands into a command buffer.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tickgraph_plan::recipe::Slot;
use tickgraph_plan::{Access, Item, Workload, split_parts};
use tickgraph_vulkan::{Descriptor, Dispatch, Groups, Lane, Level, RecordOptions, Span, Storage, Work};

use super::commands::{Command, CommandList};
use super::laid_out::LaidOut;
use super::shadow::Shadow;
use crate::context::Context;
use crate::memory::{TensorRange, Use};
use crate::nodes::{Extras, Matched, Step};
use crate::queue::{Recorded, Request, Task, Timed, Transfer};
use crate::shaders::{BatchedPipeline, Shaders, finished};
use crate::{Error, Result};

pub(super) struct RecordingBuilder<'a> {
    context: &'a Context,
    shaders: &'a Shaders,
    list: &'a CommandList<'a>,
    laid_out: &'a LaidOut<'a>,
    /// The storage of the resources that are pooled or swappable. All others are their tensors' own.
    storage: FxHashMap<u64, Arc<Storage>>,
    /// The tables of batches and fused groups. Equal ones are shared, so that a repeat need not be bound again.
    tables: FxHashMap<Vec<u8>, Descriptor>,
    shadow: Shadow,
}

impl<'a> RecordingBuilder<'a> {
    /// `pooled` has the storage of each tensor in the scratch pool.
    pub fn new(
        shaders: &'a Shaders,
        laid_out: &'a LaidOut<'a>,
        pooled: FxHashMap<u64, Arc<Storage>>,
        shadow: Shadow,
    ) -> Self {
        let LaidOut { context, list, .. } = *laid_out;
        Self { context, shaders, list, laid_out, storage: pooled, tables: FxHashMap::default(), shadow }
    }

    pub fn table_bytes(&self) -> usize {
        self.tables.keys().map(Vec::len).sum()
    }

    /// `measured` is the time that the same work took before.
    pub fn record(&mut self, lane: Lane, options: &RecordOptions, measured: Option<Duration>) -> Result<Recorded> {
        for (&id, (memory, _)) in &self.list.swappable {
            self.storage.insert(id, memory.storage()?);
        }
        let swaps = self.list.swappable.values().map(|&(memory, after)| {
            (memory.clone(), [memory.id, after].map(|resource| self.storage[&resource].clone()))
        });
        let swaps = swaps.collect();

        let layout = &self.laid_out.layout;
        let mut poison = self.poison();
        let mut is_batched = vec![false; layout.placements.len()];
        let mut levels = Vec::with_capacity(layout.levels.len());
        let mut timed = Vec::new();
        // One for each piece of work in `levels`.
        let mut estimates = Vec::new();
        for (number, planned) in layout.levels.iter().enumerate() {
            let mut before = Vec::from_iter(self.shadow.first.take());
            before.extend(poison.remove(&number));
            // Nothing is fused while sanitizing, so the layout's indices are those of the commands.
            for &index in planned.work.iter().filter(|_| self.context.options.sanitize) {
                before.extend(self.shadow.take_levels_before(index));
            }
            for fills in before {
                estimates.extend(fills.work.iter().map(|_| Duration::ZERO));
                levels.push(fills);
            }
            let mut level = Level::default();
            for group in &planned.groups {
                // Until its pipeline has been built, a group's dispatches stay apart.
                let Ok(job) = self.laid_out.batched_pipeline(self.shaders, group) else { continue };
                let (Some(pipeline), Ok(batches)) = (finished(&job), &group.batches) else { continue };
                for range in &batches.ranges {
                    let members = &group.members[range.clone()];
                    level.work.push(Work::Dispatch(self.batch(pipeline, members)?));
                    estimates.push(self.slow_time(members));
                }
                for &member in &group.members {
                    is_batched[member] = true;
                }
            }
            level.work.reserve(planned.work.iter().filter(|&&index| !is_batched[index]).count());
            for &index in planned.work.iter().filter(|&&index| !is_batched[index]) {
                level.work.push(match self.laid_out.item(index) {
                    Item::Single(index) => self.command(index)?,
                    Item::Fused(group) => Work::Dispatch(self.fused(group)?),
                });
                estimates.push(self.slow_time(&[index]));
            }
            if let Some(what) = self.timed(&planned.work).filter(|_| lane != Lane::TRANSFER) {
                level.timed = true;
                timed.push(what);
            }
            levels.extend((!level.work.is_empty()).then_some(level));
        }
        tracing::trace!(target: "tickgraph", items = self.list.commands.len(), levels = levels.len(), "recording");
        let device = self.context.working_device()?;
        let starts = device.longest_submit().map(|longest| split_parts(&estimates, measured, longest));
        let recording = Arc::new(device.record(lane, in_parts(levels, &starts.unwrap_or_default()), options)?);
        Ok(Recorded { recording, timed, swaps, checked: std::mem::take(&mut self.shadow.checked) })
    }

    /// How long a slow GPU might take for one command that stands for these indices of the layout.
    fn slow_time(&self, indices: &[usize]) -> Duration {
        let commands = indices.iter().flat_map(|&index| self.laid_out.members(index));
        Workload::slow_time(commands.map(|index| self.list.commands[index].workload()))
    }

    /// What the time of a level is reported as, if it is timed.
    fn timed(&self, level: &[usize]) -> Option<Timed> {
        // A step of a timed sequence has a level to itself.
        let considered = if self.context.options.times_levels { level } else { &level[..level.len().min(1)] };
        let commands = considered.iter().flat_map(|&index| self.laid_out.members(index));
        let mut steps = commands.filter_map(|index| match self.list.commands[index] {
            Command::Step(node, step) => Some((node, step)),
            _ => None,
        });
        let (node, step) = steps.clone().next()?;
        if node.timed.is_some() {
            return Some(Timed { node: node.clone(), step, level: None });
        }
        self.context.options.times_levels.then(|| {
            let name = steps.by_ref().map(|(node, step)| node.describe(step).1).unique().join(" + ");
            Timed { node: node.clone(), step, level: Some(name) }
        })
    }

    /// If the options ask for it, fills that set every bit of each pooled tensor, by the first level that uses it.
    fn poison(&self) -> FxHashMap<usize, Level> {
        let mut fills = FxHashMap::<usize, Level>::default();
        let pooled = self.laid_out.layout.scratch_blocks.iter().flatten();
        for tensor in pooled.filter(|_| self.context.options.poison_scratch) {
            let words = TensorRange::words_from(self.list.pooled[&tensor.resource].clone(), 0);
            let to = self.storage[&tensor.resource].span(words.bytes);
            fills.entry(tensor.first).or_default().work.push(Work::Fill { to, word: u32::MAX });
        }
        fills
    }

    fn command(&mut self, index: usize) -> Result<Work> {
        if self.list.commands[index].dispatch().is_some() {
            return self.dispatch(index).map(Work::Dispatch);
        }
        let span = |nth| self.span(index, nth);
        Ok(match self.list.commands[index] {
            Command::ClearErrorWord(_) => Work::Fill { to: span(0)?, word: 0 },
            Command::FetchErrorWord(_, run, number) => Work::Copy { from: span(0)?, to: staged(run, 4 * number, 4)? },
            Command::Transfer(request) => match &request.task {
                Task::Transfer(Use { range, .. }, Transfer::Upload { .. }) => {
                    Work::Copy { from: staged(request, 0, range.len())?, to: span(0)? }
                }
                Task::Transfer(Use { range, .. }, Transfer::Download(_)) => {
                    Work::Copy { from: span(0)?, to: staged(request, 0, range.len())? }
                }
                Task::Transfer(_, Transfer::Fill(word)) => Work::Fill { to: span(0)?, word: *word },
                _ => Work::Initialize(span(0)?),
            },
            Command::Step(node, step) => match &node.steps.list[step] {
                Step::Fill(_, word) => Work::Fill { to: span(0)?, word: *word },
                _ => Work::Copy { from: span(0)?, to: span(1)? },
            },
        })
    }

    fn dispatch(&mut self, index: usize) -> Result<Dispatch> {
        let node = self.list.commands[index].dispatch().ok_or_else(not_ready)?;
        let matched = self.matched(index)?;
        let mut count = matched.uses.len();
        let groups = match matched.workgroups {
            Some(counts) => Groups::Direct(counts),
            None => {
                count -= 1;
                Groups::Indirect(self.span(index, count)?)
            }
        };
        count -= matched.addresses();
        let mut dispatch = Dispatch {
            pipeline: node.pipelines().and_then(|pipelines| pipelines.plain.clone()).ok_or_else(not_ready)?,
            descriptors: (0..count).map(|nth| self.descriptor(index, nth)).collect::<Result<_>>()?,
            push: SmallVec::from_slice(&matched.push),
            groups,
            unbounded: matched.is_unbounded,
            label: self.context.options.device.debug.then(|| node.label.short()),
            extras: None,
        };
        if let Some(extras) = &matched.extras {
            self.add_extras(index, extras, &mut dispatch)?;
        }
        dispatch.descriptors.extend(self.shadow.descriptors(index).iter().cloned());
        Ok(dispatch)
    }

    /// Gives `dispatch` its samplers and texel formats, and the addresses that its tensors have by then.
    fn add_extras(&mut self, index: usize, Extras { forms, addresses }: &Extras, dispatch: &mut Dispatch) -> Result {
        let mut uniforms = addresses.uniforms.clone();
        let mut addressed = Vec::new();
        for (nth, (uniform, place)) in (dispatch.descriptors.len()..).zip(&addresses.places) {
            let span = self.span(index, nth)?;
            let block = uniform.map_or(&mut dispatch.push[..], |uniform| &mut uniforms[uniform].1);
            let address = span.address().ok_or_else(not_ready)?;
            block[place.clone()].copy_from_slice(&address.to_le_bytes());
            self.shadow.set_address(index, nth, address)?;
            addressed.push(span);
        }
        for (descriptor, bytes) in uniforms {
            dispatch.descriptors[descriptor] = self.table(bytes)?;
        }
        dispatch.extras = Some(Box::new(tickgraph_vulkan::Extras { forms: forms.clone(), addressed }));
        Ok(())
    }

    fn fused(&mut self, group: usize) -> Result<Dispatch> {
        let fused = &self.laid_out.fusions.groups[group];
        let mut descriptors = SmallVec::new();
        for slot in fused.bound_slots() {
            let Slot { reads, writes, .. } = fused.recipe.slots[slot];
            let Access { start, end, .. } = fused.accesses[slot];
            let span = self.stage_storage(fused.sources[slot])?.into_span(start..end.max(start + 1));
            descriptors.push(Descriptor { span, reads, writes, skipped: fused.skipped[slot] as u32 });
        }
        let mut push = SmallVec::new();
        if fused.recipe.has_table {
            descriptors.push(self.table(fused.constants.clone())?);
        } else {
            push.extend_from_slice(&fused.constants);
        }
        if fused.recipe.has_counter() {
            // Each dispatch has its own, and leaves it at 0 for the next time.
            let span = self.context.working_device()?.create_table(&[0; 4])?.into_span(0..4);
            descriptors.push(Descriptor { span, reads: true, writes: true, skipped: 0 });
        }
        let pipeline = self.laid_out.fused_pipeline(group).and_then(|it| it.pipelines.plain.clone());
        let groups = Groups::Direct([fused.workgroups, 1, 1]);
        Ok(Dispatch {
            pipeline: pipeline.ok_or_else(not_ready)?,
            descriptors,
            push,
            groups,
            unbounded: false,
            label: None,
            extras: None,
        })
    }

    /// The storage at the `nth` binding of a command, as [`stages`](super::stages) has described it.
    fn stage_storage(&mut self, (index, nth): (usize, usize)) -> Result<Arc<Storage>> {
        if self.list.commands[index].dispatch().is_some() {
            return self.span(index, nth).map(Span::into_storage);
        }
        match self.command(index)? {
            Work::Copy { from, .. } if nth == 0 => Ok(from.into_storage()),
            Work::Copy { to, .. } | Work::Fill { to, .. } => Ok(to.into_storage()),
            _ => Err(not_ready()),
        }
    }

    /// One dispatch for `members`, which are all single dispatches or all fused groups.
    fn batch(&mut self, batched: &BatchedPipeline, members: &[usize]) -> Result<Dispatch> {
        let mut singles = Vec::with_capacity(members.len());
        let mut groups = Vec::new();
        for &member in members {
            match self.laid_out.item(member) {
                Item::Single(index) => singles.push((index, self.matched(index)?)),
                Item::Fused(group) => groups.push((self.laid_out.fusions.groups[group].workgroups, self.fused(group)?)),
            }
        }
        let of_singles = singles.iter().map(|(_, it)| (it.workgroups.unwrap_or_default(), it.push.as_slice()));
        let of_groups = groups.iter().map(|(workgroups, it)| ([*workgroups, 1, 1], it.push.as_slice()));
        let (table, counts) = batched.table.fill(of_singles.chain(of_groups));

        // Each of the shader's bindings is an array, with an element for each member.
        let capacity = batched.table.capacity() as usize;
        let bindings = groups.first().map_or_else(|| singles[0].1.uses.len(), |(_, first)| first.descriptors.len());
        let mut descriptors = Vec::with_capacity(bindings * capacity + 1);
        for nth in 0..bindings {
            for &(index, _) in &singles {
                descriptors.push(self.descriptor(index, nth)?);
            }
            descriptors.extend(groups.iter().map(|(_, group)| group.descriptors[nth].clone()));
            // Every element of an array must be valid, whether or not a workgroup reaches it.
            let padding = Descriptor { reads: false, writes: false, ..descriptors[nth * capacity].clone() };
            descriptors.resize((nth + 1) * capacity, padding);
        }
        descriptors.insert(batched.table_position * capacity, self.table(table)?);
        Ok(Dispatch {
            pipeline: batched.pipeline.clone().ok_or_else(not_ready)?,
            descriptors: descriptors.into(),
            push: SmallVec::new(),
            groups: Groups::Direct(counts),
            unbounded: singles.iter().any(|(_, member)| member.is_unbounded),
            label: None,
            extras: None,
        })
    }

    fn table(&mut self, bytes: Vec<u8>) -> Result<Descriptor> {
        if let Some(known) = self.tables.get(&bytes) {
            return Ok(known.clone());
        }
        // A descriptor cannot be empty.
        let span = self.context.working_device()?.create_table(&bytes)?.into_span(0..bytes.len().max(1) as u64);
        Ok(self.tables.entry(bytes).or_insert(Descriptor { span, reads: true, writes: false, skipped: 0 }).clone())
    }

    fn matched(&self, index: usize) -> Result<&'a Matched> {
        self.list.commands[index].dispatch().and_then(|dispatch| dispatch.matched()).ok_or_else(not_ready)
    }

    fn descriptor(&self, index: usize, nth: usize) -> Result<Descriptor> {
        let Use { range, reads, writes } = &self.list.commands[index].uses()[nth];
        let has_bytes = range.len() > 0;
        Ok(Descriptor {
            span: self.span(index, nth)?,
            reads: *reads && has_bytes,
            writes: *writes && has_bytes,
            skipped: 0,
        })
    }

    /// The `nth` range that a command uses, in the storage that its tensor has by then.
    fn span(&self, index: usize, nth: usize) -> Result<Span> {
        let TensorRange { memory, bytes } = &self.list.commands[index].uses()[nth].range;
        let storage = match self.storage.get(&self.list.work[index].accesses[nth].resource) {
            Some(storage) => storage.clone(),
            None => memory.storage()?,
        };
        // A descriptor cannot be empty. One byte holds no element of an array of words.
        Ok(storage.into_span(bytes.start..bytes.end.max(bytes.start + 1)))
    }
}

/// The levels, with a new part at each piece of work in `starts`. A timed level stays whole.
fn in_parts(levels: Vec<Level>, starts: &[usize]) -> Vec<Level> {
    if starts.is_empty() {
        return levels;
    }
    let mut parts = Vec::<Level>::new();
    let mut index = 0;
    for Level { work, timed, .. } in levels {
        for (nth, piece) in work.into_iter().enumerate() {
            let starts_part = starts.binary_search(&index).is_ok();
            index += 1;
            match parts.last_mut().filter(|_| nth > 0 && (timed || !starts_part)) {
                Some(level) => level.work.push(piece),
                None => parts.push(Level { work: vec![piece], timed, starts_part }),
            }
        }
    }
    parts
}

fn staged(request: &Request, offset: u64, len: u64) -> Result<Span> {
    Ok(request.staged.as_ref().ok_or_else(not_ready)?.span(offset, len))
}

/// Admission lets no such request start.
fn not_ready() -> Error {
    Error::invalid("a request was recorded without its pipeline or its staging memory")
}
