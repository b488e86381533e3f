//! A linked sequence, which is what a run holds.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bevy_ecs::prelude::Entity;
use tickgraph_plan::{Access, Footprint};
use tickgraph_vulkan::Lane;

use super::{Derivation, OpSteps, Step, Steps, WriteCounter};
use crate::context::Context;
use crate::error::Label;
use crate::memory::{TensorMemory, TensorRange, Use};
use crate::shaders::Shaders;
use crate::{Memory, Result};

pub(crate) struct SequenceNode {
    /// Differs for every linking, so it can key recordings.
    pub id: u64,
    pub label: Label,
    /// Empty if linking failed.
    pub steps: Steps,
    /// For each operation, the end of its steps.
    pub op_ends: Vec<usize>,
    pub after: Vec<Entity>,
    /// The sequences that it stands for, if it is [merged](Self::merged) from several.
    pub members: Vec<Arc<SequenceNode>>,
    /// The entities that a run of it runs.
    pub entities: Arc<[Entity]>,
    pub lane: Lane,
    /// If it is timed, what is measured apart. These cover its steps in order.
    pub timed: Option<Vec<OpSteps>>,
    /// The count of landings at which all that it writes was last marked stale.
    pub marked_stale_at: AtomicU64,
    /// When its writes were last counted, for [`WriteCounter::must_count`].
    counted_at: AtomicU64,
    /// Whether its entity shows the failure of a run, to be cleared by the next that succeeds.
    pub shows_failed_run: AtomicBool,
    /// Whether its entity has let go of it.
    pub is_superseded: AtomicBool,
    summary: OnceLock<Result<Summary>>,
}

/// What is known of a sequence once its shaders have compiled.
pub(crate) struct Summary {
    pub footprint: Footprint,
    /// What it writes, of the tensors that have a host copy, in the order of their ids.
    pub written: Vec<TensorRange>,
    /// Its scratch tensors that other sequences can name too.
    pub scratch: Vec<Arc<TensorMemory>>,
    /// The steps that a run may leave out, in order. The sequence itself writes none of their sources.
    pub derived: Vec<(usize, Arc<Derivation>)>,
}

impl SequenceNode {
    /// An untimed node on the main lane, with no operations marked. If `steps` is an error, it has failed already.
    pub fn new(label: Label, steps: Result<Steps>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (mut steps, summary) = match steps {
            Ok(steps) => (steps, OnceLock::new()),
            Err(error) => (Steps::default(), Err(label.blame(error)).into()),
        };
        // An algorithm that is dispatched twice has one error word.
        steps.error_words.sort_by_key(|error| error.word.memory().id);
        steps.error_words.dedup_by_key(|error| error.word.memory().id);
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            entities: label.entity.as_slice().into(),
            label,
            steps,
            op_ends: Vec::new(),
            after: Vec::new(),
            members: Vec::new(),
            lane: Lane::MAIN,
            timed: None,
            marked_stale_at: u64::MAX.into(),
            counted_at: 0.into(),
            shows_failed_run: false.into(),
            is_superseded: false.into(),
            summary,
        }
    }

    /// A node of steps that are all ready.
    pub fn ready(label: Label, steps: Steps) -> Self {
        let node = Self::new(label, Ok(steps));
        Self { summary: Ok(node.summarize()).into(), ..node }
    }

    /// One node for running `members` in turn, which are ready and share a lane. It goes by the first one's name.
    pub fn merged(members: Vec<Arc<Self>>) -> Self {
        let mut steps = Steps::default();
        for member in &members {
            steps.list.extend(member.steps.list.iter().cloned());
            steps.uploads.extend_from_slice(&member.steps.uploads);
            steps.downloads.extend_from_slice(&member.steps.downloads);
        }
        let node = Self::ready(members[0].label.clone(), steps);
        let entities = members.iter().filter_map(|member| member.label.entity).collect();
        Self { lane: members[0].lane, entities, members, ..node }
    }

    /// The nodes of the sequences that a run of it runs.
    pub fn sequences(self: &Arc<Self>) -> &[Arc<Self>] {
        if self.members.is_empty() { std::slice::from_ref(self) } else { &self.members }
    }

    /// `None` while a shader is compiling.
    pub fn outcome(&self) -> Option<Result> {
        self.summary.get().map(|summary| summary.as_ref().map(drop).map_err(Clone::clone))
    }

    /// `None` unless it is ready.
    pub fn summary(&self) -> Option<&Summary> {
        self.summary.get()?.as_ref().ok()
    }

    /// Moves it along as its shaders compile, and says whether it has its outcome.
    pub fn poll(&self, context: &Context, shaders: &mut Shaders) -> bool {
        if self.summary.get().is_none() {
            let _ = match self.steps.poll(context, shaders) {
                Ok(false) => return false,
                Ok(true) => {
                    for dispatch in self.steps.list.iter().filter_map(Step::dispatch) {
                        dispatch.warn_of_workgroups(context);
                    }
                    self.summary.set(Ok(self.summarize()))
                }
                Err(error) => self.summary.set(Err(self.label.blame(error))),
            };
        }
        true
    }

    /// All that it may touch, step by step, as far as is known now.
    pub fn accesses(&self) -> impl Iterator<Item = Access> {
        // A download must not overtake the first values of its tensor.
        let downloads = self.steps.downloads.iter().filter(|range| range.memory.has_host_copy());
        self.steps.uses().map(Use::access).chain(downloads.map(|range| range.access(false)))
    }

    /// The position of the operation that `step` belongs to, and the operation's name.
    pub fn describe(&self, step: usize) -> (usize, String) {
        let name = |used: &Use| used.memory().label.short();
        let described = match &self.steps.list[step] {
            Step::Dispatch(dispatch) => match dispatch.purpose {
                Some(purpose) => format!("{purpose} {}", dispatch.label.short()),
                None => dispatch.label.short(),
            },
            Step::Copy(both) => match &**both {
                // Fills that Vulkan cannot do are copies from a pattern, or within the tensor.
                [from, to] if from.memory().label.entity.is_none() || from.memory().id == to.memory().id => {
                    format!("fill {}", name(to))
                }
                [from, to] => format!("copy {} to {}", name(from), name(to)),
            },
            Step::Fill(to, _) => format!("fill {}", name(to)),
            Step::Swap(both) => format!("swap {} and {}", name(&both[0]), name(&both[1])),
        };
        (self.op_ends.partition_point(|&end| end <= step), described)
    }

    /// Counts what a run of it writes, and gives those of its [derived](Summary::derived) steps that the run needs.
    pub fn count_run(&self, changes: &mut WriteCounter) -> Vec<usize> {
        let Some(summary) = self.summary() else { return Vec::new() };
        if summary.footprint.is_unbounded() {
            changes.reset();
        }
        if changes.must_count(&self.counted_at) {
            for used in self.steps.uses().filter(|used| used.writes) {
                used.memory().changes.fetch_add(1, Relaxed);
            }
        }
        summary.derived.iter().filter(|(_, derivation)| changes.must_run(derivation)).map(|&(step, _)| step).collect()
    }

    fn derived_steps(&self, footprint: &Footprint) -> Vec<(usize, Arc<Derivation>)> {
        let derived = self.steps.list.iter().enumerate().filter_map(|(index, step)| {
            let derivation = step.dispatch()?.arguments.derivation.as_ref()?;
            let source = TensorRange::whole(derivation.source.clone()).access(false);
            let is_unchanged = !footprint.is_unbounded() && !footprint.conflicts_with_access(&source);
            is_unchanged.then(|| (index, derivation.clone()))
        });
        derived.collect()
    }

    fn summarize(&self) -> Summary {
        let mut written = Vec::with_capacity(self.steps.list.len());
        let mut scratch = Vec::new();
        for Use { range, writes, .. } in self.steps.uses() {
            match range.memory.spec.memory {
                Memory::Scratch if range.memory.label.entity.is_some() => scratch.push(&range.memory),
                Memory::Device if *writes => written.push(range),
                _ => {}
            }
        }
        written.sort_unstable_by_key(|range| range.access(true));
        written.dedup_by_key(|range| range.access(true));
        scratch.sort_unstable_by_key(|memory| memory.id);
        scratch.dedup_by_key(|memory| memory.id);
        let footprint = Footprint::new(self.accesses(), self.steps.list.iter().any(Step::is_unbounded));
        Summary {
            derived: self.derived_steps(&footprint),
            footprint,
            written: written.into_iter().cloned().collect(),
            scratch: scratch.into_iter().cloned().collect(),
        }
    }
}
