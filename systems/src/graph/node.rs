//! Linked algorithms and sequences.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bevy_ecs::prelude::Entity;
use smallvec::SmallVec;
use tickgraph_plan::Footprint;
use tickgraph_vulkan::Lane;

use super::{Cell, DispatchNode, Part};
use crate::context::Context;
use crate::error::Label;
use crate::{ErrorKind, Memory, Result};

/// The smallest unit of work. No part is empty.
#[derive(Clone)]
pub(crate) enum Step {
    Dispatch(Arc<DispatchNode>),
    Copy { from: Part, to: Part },
    Fill { to: Part, word: u32 },
    Swap(Arc<Cell>, Arc<Cell>),
}

impl Step {
    /// Calls `visit` with each part that it touches, and whether it may write it. Until a shader has
    /// compiled, it may write all that is bound.
    pub fn for_each_part(&self, mut visit: impl FnMut(&Part, bool)) {
        match self {
            Self::Dispatch(dispatch) => dispatch.for_each_part(visit),
            Self::Copy { from, to } => {
                visit(from, false);
                visit(to, true);
            }
            Self::Fill { to, .. } => visit(to, true),
            Self::Swap(first, second) => {
                [first, second].into_iter().for_each(|cell| visit(&Part::whole(cell.clone()), true))
            }
        }
    }

    /// Whether it may reach any memory through addresses.
    pub fn is_unbounded(&self) -> bool {
        matches!(self, Self::Dispatch(dispatch) if dispatch.lowered().is_some_and(|lowered| lowered.unbounded))
    }

    fn poll(&self, context: &Context) -> Option<Result> {
        match self {
            Self::Dispatch(dispatch) => dispatch.poll(context),
            _ => {
                let mut outcome = Ok(());
                self.for_each_part(|part, _| outcome = outcome.clone().and_then(|()| part.cell.allocate(context)));
                Some(outcome)
            }
        }
    }
}

/// The work of an algorithm or a sequence.
#[derive(Default)]
pub(crate) struct Steps {
    pub list: SmallVec<[Step; 1]>,
    pub uploads: Vec<Part>,
    pub downloads: Vec<Part>,
    pub error_words: Vec<Arc<ErrorWord>>,
}

impl Steps {
    /// The first failure; else `None` if a shader is still compiling. Every step is moved along.
    fn poll(&self, context: &Context) -> Option<Result> {
        let mut ready = true;
        for step in &self.list {
            match step.poll(context) {
                Some(Err(error)) => return Some(Err(error)),
                outcome => ready &= outcome.is_some(),
            }
        }
        ready.then(|| self.uploads.iter().chain(&self.downloads).try_for_each(|part| part.cell.allocate(context)))
    }
}

/// Where an operator's shaders report an invalid value. Each run zeroes it first, and fetches it last.
pub(crate) struct ErrorWord {
    pub cell: Arc<Cell>,
    pub owner: Label,
    pub explain: Box<dyn Fn(u32) -> String + Send + Sync>,
}

impl ErrorWord {
    pub fn check(&self, code: u32) -> Result {
        if code == 0 { Ok(()) } else { Err(self.owner.blame(ErrorKind::InvalidValue((self.explain)(code)))) }
    }
}

pub(crate) struct AlgorithmNode {
    pub label: Label,
    pub steps: Steps,
    outcome: OnceLock<Result>,
}

impl AlgorithmNode {
    pub fn new(label: Label, steps: Result<Steps>) -> Self {
        let (steps, outcome) = split(&label, steps);
        Self { label, steps, outcome }
    }

    pub fn outcome(&self) -> Option<Result> {
        self.outcome.get().cloned()
    }

    pub fn poll(&self, context: &Context) {
        if self.outcome.get().is_none()
            && let Some(outcome) = self.steps.poll(context)
        {
            self.outcome.get_or_init(|| outcome.map_err(|error| self.label.blame(error)));
        }
    }
}

/// The steps of one dispatch, copy, fill or swap, in one round of the loops around it.
#[derive(Clone)]
pub(crate) struct Stretch {
    pub steps: Range<usize>,
    pub algorithm: Option<Label>,
}

pub(crate) struct SequenceNode {
    /// Differs for every linking, so it can key recordings.
    pub id: u64,
    pub label: Label,
    pub steps: Steps,
    /// For each operation, the end of its steps.
    pub op_ends: Vec<usize>,
    pub after: Vec<Entity>,
    /// The sequences that it stands for, if it is a convoy.
    pub members: Vec<Arc<SequenceNode>>,
    pub lane: Lane,
    pub timed: bool,
    /// They cover its steps in order, if it is timed.
    pub stretches: Vec<Stretch>,
    /// The count of landings at which all that it writes was last marked stale.
    pub marked_stale_at: AtomicU64,
    /// Whether its entity shows the failure of a run, to be cleared by the next that succeeds.
    pub shows_failed_run: AtomicBool,
    superseded: AtomicBool,
    program: OnceLock<Result<Program>>,
}

/// What is known of a sequence once its shaders have compiled.
pub(crate) struct Program {
    pub footprint: Footprint,
    /// What it writes, of the tensors that have a host copy.
    pub written: Vec<Part>,
    /// Its scratch tensors that other sequences can name too.
    pub scratch: Vec<Arc<Cell>>,
}

impl SequenceNode {
    /// An untimed node on the main lane, with no operations marked.
    pub fn new(label: Label, steps: Result<Steps>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (mut steps, program) = split(&label, steps);
        steps.error_words.sort_by_key(|word| word.cell.id);
        steps.error_words.dedup_by_key(|word| word.cell.id);
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            label,
            steps,
            op_ends: Vec::new(),
            after: Vec::new(),
            members: Vec::new(),
            lane: Lane::MAIN,
            timed: false,
            stretches: Vec::new(),
            marked_stale_at: AtomicU64::new(u64::MAX),
            shows_failed_run: AtomicBool::new(false),
            superseded: AtomicBool::new(false),
            program,
        }
    }

    /// One node for running `members` in turn, which share a lane. It goes by the first one's name.
    pub fn convoy(members: Vec<Arc<Self>>) -> Self {
        let mut steps = Steps::default();
        for Steps { list, uploads, downloads, .. } in members.iter().map(|member| &member.steps) {
            steps.list.extend(list.iter().cloned());
            steps.uploads.extend_from_slice(uploads);
            steps.downloads.extend_from_slice(downloads);
        }
        let (label, lane) = (members[0].label.clone(), members[0].lane);
        Self { members, lane, ..Self::new(label, Ok(steps)) }
    }

    /// The sequences that a run of it runs.
    pub fn sequences(self: &Arc<Self>) -> &[Arc<Self>] {
        if self.members.is_empty() { std::slice::from_ref(self) } else { &self.members }
    }

    pub fn outcome(&self) -> Option<Result> {
        self.program.get().map(|program| program.as_ref().map(drop).map_err(Clone::clone))
    }

    pub fn program(&self) -> Option<&Program> {
        self.program.get()?.as_ref().ok()
    }

    pub fn poll(&self, context: &Context) {
        if self.program.get().is_none()
            && let Some(outcome) = self.steps.poll(context)
        {
            self.program.get_or_init(|| outcome.map(|()| self.summarize()).map_err(|error| self.label.blame(error)));
        }
    }

    /// The position of the operation that `step` belongs to, and the operation's name.
    pub fn describe(&self, step: usize) -> (usize, String) {
        let name = match &self.steps.list[step] {
            Step::Dispatch(dispatch) => match dispatch.purpose {
                Some(purpose) => format!("{purpose} {}", dispatch.label.short()),
                None => dispatch.label.short(),
            },
            Step::Copy { from, to } if from.cell.label.entity.is_some() && from.cell.id != to.cell.id => {
                format!("copy {} to {}", from.cell.label.short(), to.cell.label.short())
            }
            Step::Copy { to, .. } | Step::Fill { to, .. } => format!("fill {}", to.cell.label.short()),
            Step::Swap(first, second) => format!("swap {} and {}", first.label.short(), second.label.short()),
        };
        (self.op_ends.partition_point(|&end| end <= step), name)
    }

    /// Notes that its entity has let go of it.
    pub fn supersede(&self) {
        self.superseded.store(true, Relaxed);
    }

    pub fn is_superseded(&self) -> bool {
        self.superseded.load(Relaxed)
    }

    fn summarize(&self) -> Program {
        let (mut accesses, mut written) = (Vec::with_capacity(self.steps.list.len()), Vec::new());
        let mut scratch = Vec::new();
        for step in &self.steps.list {
            step.for_each_part(|part, write| {
                if part.cell.memory == Memory::Scratch && part.cell.label.entity.is_some() {
                    scratch.push(part.cell.clone());
                }
                accesses.push(part.access(write));
                if write && part.cell.has_host_copy() {
                    written.push(part.clone());
                }
            });
        }
        // A download must not overtake the first values of its tensor.
        accesses.extend(
            self.steps.downloads.iter().filter(|part| part.cell.has_host_copy()).map(|part| part.access(false)),
        );
        written.sort_unstable_by_key(|part| part.access(true));
        written.dedup_by_key(|part| part.access(true));
        scratch.sort_unstable_by_key(|cell| cell.id);
        scratch.dedup_by_key(|cell| cell.id);
        let footprint = Footprint::new(accesses, self.steps.list.iter().any(Step::is_unbounded));
        Program { footprint, written, scratch }
    }
}

/// A node whose linking failed has no steps, and has its outcome already.
fn split<T>(label: &Label, steps: Result<Steps>) -> (Steps, OnceLock<Result<T>>) {
    match steps {
        Ok(steps) => (steps, OnceLock::new()),
        Err(error) => (Steps::default(), Err(label.blame(error)).into()),
    }
}
