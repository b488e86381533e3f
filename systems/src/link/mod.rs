//! Turns descriptions, which name entities, into nodes, which hold what they use.
//!
//! Linking checks all that can be checked without the shaders, and starts compiling those. It never blocks.

mod dispatches;
mod linker;
mod loops;
mod transfers;

use std::sync::Arc;

use bevy_ecs::entity::Entities;
use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
pub(crate) use linker::Linker;

use crate::context::Context;
use crate::dependencies::Dependencies;
use crate::error::{Label, Role};
use crate::memory::TensorMemory;
use crate::nodes::AlgorithmNode;
use crate::{Algorithm, Buffer, Id, Pipeline, Program, Result, Sequence};

/// The entities that descriptions can name.
#[derive(SystemParam)]
pub(crate) struct Descriptions<'w, 's> {
    pub context: Res<'w, Context>,
    spawned: &'w Entities,
    names: Query<'w, 's, &'static Name>,
    tensors: Query<'w, 's, &'static Buffer>,
    pub algorithms: Query<'w, 's, (Entity, &'static Algorithm, &'static mut Pipeline)>,
    pub sequences: Query<'w, 's, (&'static Sequence, &'static mut Program)>,
    pub dependencies: ResMut<'w, Dependencies>,
}

impl Descriptions<'_, '_> {
    pub fn exists(&self, entity: Entity) -> bool {
        self.spawned.contains_spawned(entity)
    }

    pub fn has_memory(&self, entity: Entity) -> bool {
        self.tensors.get(entity).is_ok_and(|buffer| buffer.0.is_some())
    }

    /// The memory of a live tensor.
    pub fn memory(&self, id: Id) -> Result<Arc<TensorMemory>> {
        self.live(id, Role::Tensor, self.tensors.get(id.entity).ok().and_then(|buffer| buffer.0.clone()))
    }

    /// Searches for cycles of `after` edges, and gives the sequences that must be linked again because of them.
    pub fn update_cycles(&mut self) -> Vec<Entity> {
        self.dependencies.cycles.update(|sequence| Label::of(Role::Sequence, sequence, self.names.get(sequence).ok()))
    }

    fn algorithm(&self, id: Id) -> Result<(&Algorithm, &AlgorithmNode)> {
        let found = self.algorithms.get(id.entity).ok();
        self.live(
            id,
            Role::Algorithm,
            found.and_then(|(_, algorithm, pipeline)| Some((algorithm, pipeline.0.as_ref()?))),
        )
    }

    fn live<T>(&self, id: Id, role: Role, found: Option<T>) -> Result<T> {
        let name = || self.names.get(id.entity).ok().or_else(|| self.dependencies.users.remembered_name(id.entity));
        id.live(self.context.world, role, found, name)
    }
}
