//! What descriptions are linked into.
//!
//! Linking turns the entities in a description into `Arc`s of [`Cell`]s and nodes. A node never
//! changes afterwards, except to learn its outcome once its shaders have compiled. When a description
//! changes, its entity and every user of it get new nodes, and the old ones live on for as long as
//! queued or running work holds them.

mod bind;
mod cell;
mod cycles;
mod dispatch;
mod edges;
pub(crate) mod hooks;
mod host_copy;
mod link;
mod loops;
mod node;
mod transfers;

use std::sync::Arc;

use bevy_ecs::prelude::{Component, Entity, Resource};
pub(crate) use cell::{Cell, Part};
use cycles::Cycles;
pub(crate) use dispatch::{Counts, DispatchNode};
use edges::Edges;
pub use host_copy::Keepsake;
pub(crate) use link::{Linker, live, live_among};
pub(crate) use node::{AlgorithmNode, ErrorWord, SequenceNode, Step, Steps, Stretch};
use smallvec::SmallVec;
use tickgraph_vulkan::DeviceError;

use crate::Status;
use crate::context::Context;
use crate::error::{Label, Role};

/// What the engine adds to an entity: the current form of each description on it.
#[derive(Component, Default)]
#[component(clone_behavior = Ignore)]
pub(crate) struct Linked {
    /// First, so that it is dropped before the cell, which then sees whether a handle is left.
    pub keepsake: Option<Keepsake>,
    pub tensor: Option<Arc<Cell>>,
    pub algorithm: Option<Arc<AlgorithmNode>>,
    pub sequence: Option<Arc<SequenceNode>>,
}

impl Linked {
    /// The worst status of the entity's descriptions. On a lost device, none can be used.
    pub fn status(&self, context: &Context) -> Status {
        let outcomes = [
            self.tensor.as_ref().map(|cell| cell.outcome()),
            self.algorithm.as_ref().map(|node| node.outcome()),
            self.sequence.as_ref().map(|node| node.outcome()),
        ];
        let lost = context.is_lost().then(|| self.label()).flatten().map(|own| Some(Err(own.blame(DeviceError::Lost))));
        outcomes.into_iter().flatten().chain(lost).fold(Status::Ready, |worst, outcome| match (worst, outcome) {
            (Status::Failed(error), _) | (_, Some(Err(error))) => Status::Failed(error),
            (_, None) => Status::Pending,
            (worst, Some(Ok(()))) => worst,
        })
    }

    /// How messages refer to the entity: as a sequence, or else as an algorithm, or else as a tensor.
    pub fn label(&self) -> Option<&Label> {
        let (sequence, algorithm) = (self.sequence.as_deref(), self.algorithm.as_deref());
        let node = sequence.map(|node| &node.label).or(algorithm.map(|node| &node.label));
        node.or(self.tensor.as_deref().map(|cell| &cell.label))
    }
}

/// A tensor and its initial data, which goes back to its description if it gets no memory.
pub(crate) type Newcomer = (Arc<Cell>, Option<Arc<Vec<u8>>>);

/// The dirty queues, and who uses whom.
#[derive(Resource, Default)]
pub(crate) struct Graph {
    /// Descriptions that were inserted or removed since the last linking.
    pub changed: Vec<(Entity, Role)>,
    /// Changed sequences that were left while `postpones_sequences` was set.
    pub postponed: Vec<Entity>,
    pub postpones_sequences: bool,
    /// Tensors that have no memory yet.
    pub unallocated: Vec<Newcomer>,
    /// Entities with new nodes, which have not been polled.
    pub unpolled: Vec<Entity>,
    /// Entities that were still pending when `compiled` tasks had finished.
    pub waiting: Vec<Entity>,
    pub compiled: u64,
    /// Whether something was replaced or removed since the caches were last swept.
    pub has_garbage: bool,
    pub edges: Edges,
    pub cycles: Cycles,
}

impl Graph {
    /// Notes what a description uses, and for a sequence, what it runs after.
    pub fn set_links(&mut self, (entity, role): (Entity, Role), uses: SmallVec<[Entity; 2]>, after: &[Entity]) {
        self.edges.set_uses((entity, role), uses);
        if role == Role::Sequence {
            self.cycles.set_after(entity, after);
        }
    }

    pub fn is_linked(&self) -> bool {
        self.changed.is_empty() && (self.postpones_sequences || self.postponed.is_empty())
    }
}
