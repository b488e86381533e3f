//! What the engine adds to a sequence: the steps that its operations come to.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::prelude::{Component, Entity};

use crate::nodes::{SequenceNode, Steps};

/// The linked form of a [`Sequence`](crate::Sequence). The engine adds it along with the sequence.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use tickgraph_systems::{EveryTick, Program};
/// fn steps_in_a_tick(programs: Query<&Program, With<EveryTick>>) -> usize {
///     programs.iter().map(Program::operations).sum()
/// }
/// ```
///
/// It is empty unless all of the sequence's algorithms are ready. A run shares it as it was when the run was asked for.
#[derive(Component)]
#[component(clone_behavior = Ignore)]
pub struct Program(pub(crate) Option<Arc<SequenceNode>>);

impl Program {
    /// How many dispatches, copies, fills and swaps a run comes to, with each part of an operator and each round of a
    /// loop. Batching may later issue several as one.
    pub fn operations(&self) -> usize {
        self.steps().map_or(0, |steps| steps.list.len())
    }

    /// The tensors that it may read, each once, in the order in which it first uses them.
    pub fn reads(&self) -> Vec<Entity> {
        self.steps().map_or_else(Vec::new, |steps| steps.tensors(|used| used.reads))
    }

    /// The tensors that it may write, likewise.
    pub fn writes(&self) -> Vec<Entity> {
        self.steps().map_or_else(Vec::new, |steps| steps.tensors(|used| used.writes))
    }

    fn steps(&self) -> Option<&Steps> {
        self.0.as_deref().filter(|node| node.summary().is_some()).map(|node| &node.steps)
    }
}

impl Drop for Program {
    /// The recordings of its node can then be evicted.
    fn drop(&mut self) {
        if let Some(node) = &self.0 {
            node.is_superseded.store(true, Relaxed);
        }
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Program").field("operations", &self.operations()).finish()
    }
}
