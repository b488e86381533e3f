//! Sequences, and when they run.

use std::borrow::Cow;

use bevy_ecs::prelude::{Component, Name};
use bytemuck::Pod;

use super::hooks;
use crate::{Dispatch, Id, Op, Program, Status, View};

/// Operations that run as if one after another.
///
/// ```
/// # use tickgraph_systems::{EveryTick, Sequence};
/// # let mut world = bevy_ecs::world::World::new();
/// # let [step, state] = [(); 2].map(|()| world.spawn_empty().id());
/// world.spawn((Sequence::new().dispatch(step).download([state]), EveryTick));
/// ```
///
/// A run uses the sequence, its algorithms and its tensors as they were when it was asked for.
#[derive(Component, Clone, Debug, Default)]
#[component(immutable, on_insert = hooks::sequence_inserted, on_discard = hooks::sequence_discarded)]
#[require(Status, Program(None))]
#[must_use]
pub struct Sequence {
    pub(crate) ops: Vec<Op>,
    pub(crate) after: Vec<Id>,
    pub(crate) queue: Queue,
    pub(crate) timed: bool,
    pub(crate) name: Option<Name>,
}

/// Where a sequence runs. Dependencies between queues become semaphores by themselves, and a device
/// that lacks the queue uses one that it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Queue {
    /// The default queue.
    #[default]
    Main,
    /// Another compute queue, from 1 to 3. Queue 0 is the main one.
    Compute(u32),
    /// The queue for copies, fills, uploads and downloads. It cannot dispatch.
    Transfer,
}

/// Runs the entity's [`Sequence`] in every tick, unless the entity is disabled.
#[derive(Component, Clone, Copy, Debug, Default)]
#[component(on_insert = hooks::every_tick_inserted)]
#[require(EnabledAt)]
pub struct EveryTick;

/// When a sequence was set to run every tick, on the clock of requests.
#[derive(Component, Default)]
pub(crate) struct EnabledAt(pub u64);

/// Runs the entity's [`Sequence`] once, in the next tick. It removes itself, so it can be inserted again.
#[derive(Component, Clone, Copy, Debug, Default)]
#[component(storage = "SparseSet")]
pub struct RunOnce;

impl Sequence {
    /// A sequence that does nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends an operation.
    pub fn then(mut self, op: Op) -> Self {
        self.ops.push(op);
        self
    }

    /// Appends [`Op::dispatch`].
    pub fn dispatch(self, dispatch: impl Into<Dispatch>) -> Self {
        self.then(Op::dispatch(dispatch))
    }

    /// Appends [`Op::copy`].
    pub fn copy(self, from: impl Into<View>, to: impl Into<View>) -> Self {
        self.then(Op::copy(from, to))
    }

    /// Appends [`Op::fill`].
    pub fn fill<T: Pod>(self, to: impl Into<View>, value: T) -> Self {
        self.then(Op::fill(to, value))
    }

    /// Appends [`Op::upload`].
    pub fn upload(self, tensors: impl IntoIterator<Item = impl Into<View>>) -> Self {
        self.then(Op::upload(tensors))
    }

    /// Appends [`Op::download`].
    pub fn download(self, tensors: impl IntoIterator<Item = impl Into<View>>) -> Self {
        self.then(Op::download(tensors))
    }

    /// Appends [`Op::swap`].
    pub fn swap(self, first: impl Into<Id>, second: impl Into<Id>) -> Self {
        self.then(Op::swap(first, second))
    }

    /// Removes every operation, and keeps the rest.
    pub fn cleared(mut self) -> Self {
        self.ops.clear();
        self
    }

    /// In a tick that runs both, gives the results of running this behind `other`. Work that shares
    /// no data may still overlap. The members of a cycle of such edges fail.
    pub fn after(mut self, other: impl Into<Id>) -> Self {
        self.after.push(other.into());
        self
    }

    /// Sets the queue.
    pub fn on(mut self, queue: Queue) -> Self {
        self.queue = queue;
        self
    }

    /// Measures each operation on the device, into the entity's [`Timings`](crate::Timings). To be
    /// measured alone, each runs with nothing else of its queue beside it.
    pub fn timed(mut self) -> Self {
        self.timed = true;
        self
    }

    /// Gives the entity this [`Name`].
    pub fn named(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.name = Some(Name::new(name));
        self
    }
}

impl FromIterator<Op> for Sequence {
    fn from_iter<I: IntoIterator<Item = Op>>(ops: I) -> Self {
        Self { ops: ops.into_iter().collect(), ..Self::default() }
    }
}

impl From<Op> for Sequence {
    fn from(op: Op) -> Self {
        Self::new().then(op)
    }
}
