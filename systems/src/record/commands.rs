//! Lists the commands of some requests in serial order.
//!
//! The passes know a tensor by its storage, so the list follows tensors through swaps: a *resource* is the id of the
//! tensor that had the storage before the first command.

use std::slice;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use tickgraph_plan::{Access, Dispatch, Kind, Work, Workload};

use crate::memory::{TensorMemory, Use};
use crate::nodes::{DispatchNode, SequenceNode, Step};
use crate::queue::{Request, Task};
use crate::shaders::Pipelines;

/// A piece of a request that gives the device something to do.
#[derive(Clone, Copy)]
pub(super) enum Command<'a> {
    Transfer(&'a Request),
    Step(&'a Arc<SequenceNode>, usize),
    ClearErrorWord(&'a Use),
    /// Copies a run's error word of this number to its staging memory.
    FetchErrorWord(&'a Use, &'a Request, u64),
}

#[derive(Default)]
pub(super) struct CommandList<'a> {
    pub commands: Vec<Command<'a>>,
    /// Each command as the passes see it, with an access for each of its uses.
    pub work: Vec<Work>,
    /// The tensors that have no storage of their own, by id.
    pub pooled: FxHashMap<u64, &'a Arc<TensorMemory>>,
    /// The tensors that some sequence swaps, by id, each with its resource behind the last command.
    pub swappable: FxHashMap<u64, (&'a Arc<TensorMemory>, u64)>,
}

impl<'a> Command<'a> {
    pub fn uses(self) -> &'a [Use] {
        match self {
            Self::Transfer(request) => request.transferred().map_or(&[], slice::from_ref),
            Self::Step(node, index) => node.steps.list[index].uses(),
            Self::ClearErrorWord(word) | Self::FetchErrorWord(word, ..) => slice::from_ref(word),
        }
    }

    pub fn workload(self) -> Workload {
        let moved = || Workload { bytes: self.uses().iter().map(|used| used.range.len()).sum(), ..Workload::default() };
        self.dispatch().and_then(DispatchNode::matched).map_or_else(moved, |matched| matched.workload)
    }

    pub fn dispatch(self) -> Option<&'a DispatchNode> {
        if let Self::Step(node, index) = self { node.steps.list[index].dispatch() } else { None }
    }
}

impl<'a> CommandList<'a> {
    /// All that `requests` give the device, which are ready.
    pub fn of(requests: &'a [Request]) -> Self {
        let count = requests.iter().map(|request| request.node().map_or(1, |node| node.steps.list.len())).sum();
        let mut list = Self { commands: Vec::with_capacity(count), work: Vec::with_capacity(count), ..Self::default() };
        for request in requests {
            let Task::Run(node, _) = &request.task else {
                let kind = if request.target().is_some() { Kind::Download } else { Kind::Transfer };
                list.add(Command::Transfer(request), kind, false);
                continue;
            };
            for error in &node.steps.error_words {
                list.add(Command::ClearErrorWord(&error.word), Kind::Transfer, false);
            }
            let derived = node.summary().map_or(&[][..], |summary| &summary.derived);
            let is_derived = |index| derived.binary_search_by_key(&index, |&(step, _)| step).is_ok();
            list.add_steps(node, |index| !is_derived(index) || request.needed_steps.binary_search(&index).is_ok());
            for (number, error) in (0..).zip(&node.steps.error_words) {
                list.add(Command::FetchErrorWord(&error.word, request, number), Kind::Transfer, false);
            }
        }
        list
    }

    pub fn add_steps(&mut self, node: &'a Arc<SequenceNode>, is_needed: impl Fn(usize) -> bool) {
        for (index, step) in node.steps.list.iter().enumerate().filter(|&(index, _)| is_needed(index)) {
            let kind = match step {
                Step::Copy(_) | Step::Fill(..) => Kind::Transfer,
                Step::Dispatch(dispatch) => match dispatch.matched().zip(dispatch.pipelines()) {
                    Some((matched, pipelines)) if !matched.is_empty() => {
                        let Pipelines { id: pipeline, descriptors, .. } = *pipelines;
                        Kind::Dispatch(Dispatch { pipeline, workgroups: matched.workgroups, descriptors })
                    }
                    _ => continue,
                },
                Step::Swap(both) => {
                    let [first, second] = both.each_ref().map(Use::memory);
                    let swapped = [(first, self.resource(second)), (second, self.resource(first))];
                    self.swappable.extend(swapped.map(|(memory, resource)| (memory.id, (memory, resource))));
                    continue;
                }
            };
            self.add(Command::Step(node, index), kind, node.timed.is_some() || step.is_unbounded());
        }
    }

    fn add(&mut self, command: Command<'a>, kind: Kind, is_alone: bool) {
        let mut work = Work { accesses: Default::default(), kind, is_alone };
        for used in command.uses() {
            work.accesses.push(Access { resource: self.resource(used.memory()), ..used.access() });
        }
        self.commands.push(command);
        self.work.push(work);
    }

    /// The resource that `memory` is behind the commands so far.
    fn resource(&mut self, memory: &'a Arc<TensorMemory>) -> u64 {
        if memory.is_pooled() {
            self.pooled.insert(memory.id, memory);
        } else if memory.is_swappable.load(Relaxed) {
            return self.swappable.entry(memory.id).or_insert((memory, memory.id)).1;
        }
        memory.id
    }
}
