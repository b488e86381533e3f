//! Writes laid-out commands into a command buffer.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tickgraph_plan::Layout;
use tickgraph_vulkan::{Descriptor, Dispatch, Groups, Lane, Level, RecordOptions, Span, Storage, Work};

use super::commands::{Command, CommandList};
use crate::context::Context;
use crate::memory::{TensorRange, Use};
use crate::nodes::{Matched, Step};
use crate::queue::{Recorded, Request, Task, Transfer};
use crate::shaders::{BatchedPipeline, Shaders, finished};
use crate::{Error, Result};

pub(super) struct RecordingBuilder<'a> {
    pub context: &'a Context,
    pub shaders: &'a Shaders,
    pub list: &'a CommandList<'a>,
    /// The storage of the resources that are pooled or swappable. All others are their tensors' own.
    pub storage: FxHashMap<u64, Arc<Storage>>,
    /// The tables of batches. Equal ones are shared, so that a batch that is repeated need not be bound again.
    pub tables: FxHashMap<Vec<u8>, Span>,
}

impl<'a> RecordingBuilder<'a> {
    pub fn record(&mut self, layout: &Layout, lane: Lane, options: &RecordOptions) -> Result<Recorded> {
        for (&id, (memory, _)) in &self.list.swappable {
            self.storage.insert(id, memory.storage()?);
        }
        let swaps = self.list.swappable.values().map(|&(memory, after)| {
            (memory.clone(), [memory.id, after].map(|resource| self.storage[&resource].clone()))
        });
        let swaps = swaps.collect();

        let mut poison = self.poison(layout);
        let mut is_batched = vec![false; self.list.commands.len()];
        let mut levels = Vec::with_capacity(layout.levels.len());
        let mut timed = Vec::new();
        for (number, planned) in layout.levels.iter().enumerate() {
            levels.extend(poison.remove(&number));
            let mut level = Level::default();
            for group in &planned.groups {
                // Until its pipeline has been built, a group's dispatches stay apart.
                let Ok(job) = self.list.batched_pipeline(self.shaders, group) else { continue };
                let (Some(pipeline), Ok(batches)) = (finished(&job), &group.batches) else { continue };
                for range in &batches.ranges {
                    level.work.push(Work::Dispatch(self.batch(pipeline, &group.members[range.clone()])?));
                }
                for &member in &group.members {
                    is_batched[member] = true;
                }
            }
            level.work.reserve(planned.work.iter().filter(|&&index| !is_batched[index]).count());
            for &index in &planned.work {
                if !is_batched[index] {
                    level.work.push(self.command(index)?);
                }
                if let Command::Step(node, step) = self.list.commands[index]
                    && node.timed.is_some()
                {
                    level.timed = true;
                    timed.push((node.clone(), step));
                }
            }
            levels.extend((!level.work.is_empty()).then_some(level));
        }
        tracing::trace!(target: "tickgraph", items = self.list.commands.len(), levels = levels.len(), "recording");
        let recording = Arc::new(self.context.working_device()?.record(lane, levels, options)?);
        Ok(Recorded { recording, timed, swaps })
    }

    /// If the options ask for it, fills that set every bit of each pooled tensor, by the first level that uses it.
    fn poison(&self, layout: &Layout) -> FxHashMap<usize, Level> {
        let mut fills = FxHashMap::<usize, Level>::default();
        for tensor in layout.scratch_blocks.iter().flatten().filter(|_| self.context.options.poison_scratch) {
            let words = TensorRange::words_from(self.list.pooled[&tensor.resource].clone(), 0);
            let to = self.storage[&tensor.resource].span(words.bytes);
            fills.entry(tensor.first).or_default().work.push(Work::Fill { to, word: u32::MAX });
        }
        fills
    }

    fn command(&self, index: usize) -> Result<Work> {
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
                Step::Copy(_) => Work::Copy { from: span(0)?, to: span(1)? },
                _ => Work::Dispatch(self.dispatch(index)?),
            },
        })
    }

    fn dispatch(&self, index: usize) -> Result<Dispatch> {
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
        Ok(Dispatch {
            pipeline: node.pipelines().and_then(|pipelines| pipelines.plain.clone()).ok_or_else(not_ready)?,
            descriptors: (0..count).map(|nth| self.descriptor(index, nth)).collect::<Result<_>>()?,
            push: SmallVec::from_slice(&matched.push),
            groups,
            unbounded: matched.is_unbounded,
            label: self.context.options.device.debug.then(|| node.label.short()),
        })
    }

    /// One dispatch for `members`, in which each of the shader's bindings is an array with an element for each of them.
    fn batch(&mut self, batched: &BatchedPipeline, members: &[usize]) -> Result<Dispatch> {
        let matched = members.iter().map(|&member| self.matched(member)).collect::<Result<Vec<_>>>()?;
        let instances = matched.iter().map(|member| (member.workgroups.unwrap_or_default(), member.push.as_slice()));
        let (table, counts) = batched.table.fill(instances);

        let capacity = batched.table.capacity() as usize;
        let bindings = matched[0].uses.len();
        let mut descriptors = Vec::with_capacity(bindings * capacity + 1);
        for nth in 0..bindings {
            for &member in members {
                descriptors.push(self.descriptor(member, nth)?);
            }
            // Every element of an array must be valid, whether or not a workgroup reaches it.
            let first = descriptors[nth * capacity].span.clone();
            descriptors.resize_with((nth + 1) * capacity, || Descriptor {
                span: first.clone(),
                reads: false,
                writes: false,
            });
        }
        let table = Descriptor { span: self.table(table)?, reads: true, writes: false };
        descriptors.insert(batched.table_position * capacity, table);
        Ok(Dispatch {
            pipeline: batched.pipeline.clone().ok_or_else(not_ready)?,
            descriptors: descriptors.into(),
            push: SmallVec::new(),
            groups: Groups::Direct(counts),
            unbounded: matched.iter().any(|member| member.is_unbounded),
            label: None,
        })
    }

    fn table(&mut self, bytes: Vec<u8>) -> Result<Span> {
        if let Some(known) = self.tables.get(&bytes) {
            return Ok(known.clone());
        }
        // A descriptor cannot be empty.
        let span = self.context.working_device()?.create_table(&bytes)?.into_span(0..bytes.len().max(1) as u64);
        Ok(self.tables.entry(bytes).or_insert(span).clone())
    }

    fn matched(&self, index: usize) -> Result<&'a Matched> {
        self.list.commands[index].dispatch().and_then(|dispatch| dispatch.matched()).ok_or_else(not_ready)
    }

    fn descriptor(&self, index: usize, nth: usize) -> Result<Descriptor> {
        let Use { range, reads, writes } = &self.list.commands[index].uses()[nth];
        let has_bytes = range.len() > 0;
        Ok(Descriptor { span: self.span(index, nth)?, reads: *reads && has_bytes, writes: *writes && has_bytes })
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

fn staged(request: &Request, offset: u64, len: u64) -> Result<Span> {
    Ok(request.staged.as_ref().ok_or_else(not_ready)?.span(offset, len))
}

/// Admission lets no such request start.
fn not_ready() -> Error {
    Error::invalid("a request was recorded without its pipeline or its staging memory")
}
