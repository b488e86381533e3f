//! What descriptions are linked into.
//!
//! Linking turns the entities in a description into `Arc`s of [`Cell`]s and nodes. A node never
//! changes afterwards, except to learn its outcome once its shaders have compiled. When a description
//! changes, its entity and every user of it get new nodes, and the old ones live on for as long as
//! queued or running work holds them.

mod bind;
mod cell;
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
pub(crate) use dispatch::{Counts, DispatchNode};
use edges::Edges;
pub use host_copy::Keepsake;
pub(crate) use link::{Linker, live};
pub(crate) use node::{AlgorithmNode, ErrorWord, SequenceNode, Step, Steps};

use crate::Status;
use crate::error::Role;

/// What the engine adds to an entity: the current form of each description on it.
#[derive(Component, Default)]
#[component(clone_behavior = Ignore)]
pub(crate) struct Linked {
    /// First, so that it is dropped before the cell, which then sees whether a handle is left.
    pub keepsake: Option<Keepsake>,
    pub tensor: Option<Arc<Cell>>,
    pub algorithm: Option<Arc<AlgorithmNode>>,
    pub sequence: Option<Arc<SequenceNode>>,
    /// When its sequence was set to run every tick, on the clock of requests.
    pub enabled_at: u64,
}

impl Linked {
    /// The worst status of the entity's descriptions.
    pub fn status(&self) -> Status {
        let outcomes = [
            self.tensor.as_ref().map(|cell| cell.outcome()),
            self.algorithm.as_ref().map(|node| node.outcome()),
            self.sequence.as_ref().map(|node| node.outcome()),
        ];
        outcomes.into_iter().flatten().fold(Status::Ready, |worst, outcome| match (worst, outcome) {
            (Status::Failed(error), _) | (_, Some(Err(error))) => Status::Failed(error),
            (_, None) => Status::Pending,
            (worst, Some(Ok(()))) => worst,
        })
    }
}

/// The dirty queues, and who uses whom.
#[derive(Resource, Default)]
pub(crate) struct Graph {
    /// Descriptions that were inserted or removed since the last linking.
    pub changed: Vec<(Entity, Role)>,
    /// Changed sequences that were left while `postpones_sequences` was set.
    pub postponed: Vec<Entity>,
    pub postpones_sequences: bool,
    /// Tensors that have no memory yet.
    pub unallocated: Vec<Arc<Cell>>,
    /// Entities with new nodes, which have not been polled.
    pub unpolled: Vec<Entity>,
    /// Entities that were still pending when `compiled` tasks had finished.
    pub waiting: Vec<Entity>,
    pub compiled: u64,
    /// Whether something was replaced or removed since the caches were last swept.
    pub has_garbage: bool,
    /// Tensors whose buffers have been handed out, which a shader may reach unseen.
    pub exposed: Vec<Arc<Cell>>,
    pub edges: Edges,
}

impl Graph {
    pub fn is_linked(&self) -> bool {
        self.changed.is_empty() && (self.postpones_sequences || self.postponed.is_empty())
    }
}
