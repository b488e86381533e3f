//! The queues of what has changed. Hooks fill them and the systems of the tick empty them, so idle entities cost nothing.

use std::sync::Arc;

use bevy_ecs::prelude::{Entity, Resource};

use crate::error::Role;
use crate::memory::{SharedBytes, TensorMemory};

#[derive(Resource, Default)]
pub(crate) struct Changes {
    /// By [`Role`], the descriptions that were inserted or removed since they were last linked.
    pub unlinked: [Vec<Entity>; 3],
    /// While it is set, linking leaves the sequences for later.
    pub postpones_sequences: bool,
    pub unallocated: Vec<UnallocatedTensor>,
    /// Entities that have been linked anew, and whose status is out of date.
    pub unpolled: Vec<Entity>,
    /// Entities that were still pending when the compiler threads had finished `compiled` tasks.
    pub pending: Vec<Entity>,
    pub compiled: u64,
    /// Whether something was replaced or removed since the caches were last swept.
    pub has_garbage: bool,
    /// How many outputs `add_output` has made. Until there is one, no change can outdate any.
    pub outputs_made: u64,
}

/// A new tensor. Its initial data goes back to its description if it gets no memory.
pub(crate) struct UnallocatedTensor {
    pub entity: Entity,
    pub memory: Arc<TensorMemory>,
    pub data: Option<SharedBytes>,
}

impl Changes {
    pub fn add(&mut self, entity: Entity, role: Role) {
        self.unlinked[role as usize].push(entity);
    }

    pub fn is_linked(&self) -> bool {
        let [tensors, algorithms, sequences] = &self.unlinked;
        tensors.is_empty() && algorithms.is_empty() && (self.postpones_sequences || sequences.is_empty())
    }

    /// Whether no status is pending, or out of date.
    pub fn is_settled(&self) -> bool {
        self.is_linked() && self.unallocated.is_empty() && self.unpolled.is_empty() && self.pending.is_empty()
    }

    #[cfg(feature = "testing")]
    pub fn len(&self) -> usize {
        self.unlinked.iter().chain([&self.unpolled, &self.pending]).map(Vec::len).sum::<usize>()
            + self.unallocated.len()
    }
}
