//! References to entities, and to parts of tensors.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bevy_ecs::prelude::Entity;
use bevy_ecs::world::WorldId;

use crate::graph::Cell;

/// A tensor, an algorithm or a sequence. It converts from an [`Entity`] or a reference to a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id {
    pub(crate) entity: Entity,
    /// Known for handles, so that one from another manager is refused and not taken for a stranger.
    pub(crate) world: Option<WorldId>,
}

impl Id {
    /// An id that only `world` accepts.
    #[doc(hidden)]
    pub fn in_world(entity: Entity, world: WorldId) -> Self {
        Self { entity, world: Some(world) }
    }

    /// The entity.
    pub fn entity(self) -> Entity {
        self.entity
    }
}

impl From<Entity> for Id {
    fn from(entity: Entity) -> Self {
        Self { entity, world: None }
    }
}

impl From<&Entity> for Id {
    fn from(entity: &Entity) -> Self {
        (*entity).into()
    }
}

/// A tensor or a range of its elements. It converts from anything that an [`Id`] does.
///
/// Work on disjoint views of one tensor is independent. A view that is bound to a shader must start
/// at a multiple of the device's binding alignment, which is 256 bytes at most.
///
/// ```
/// # use tickgraph_systems::{Tensor, View};
/// # let tensor = bevy_ecs::world::World::new().spawn(Tensor::zeros::<f32>(128)).id();
/// let second_half = View::new(tensor, 64..128);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct View {
    pub(crate) target: Target,
    pub(crate) elements: Option<Range<u64>>,
    pub(crate) reinterpreted: bool,
}

#[derive(Clone)]
pub(crate) enum Target {
    Entity(Id),
    /// An operator's operand or scratch memory.
    Cell(Arc<Cell>),
}

impl View {
    /// These elements of `tensor`, counted in row-major order.
    pub fn new(tensor: impl Into<Id>, elements: Range<u64>) -> Self {
        Self { elements: Some(elements), ..Self::from(tensor) }
    }

    /// Lets a binding or a copy treat the bytes as another type than the tensor's own.
    pub fn reinterpreted(mut self) -> Self {
        self.reinterpreted = true;
        self
    }

    pub(crate) fn entity(&self) -> Option<Entity> {
        if let Target::Entity(id) = self.target { Some(id.entity) } else { None }
    }

    pub(crate) fn of_cell(cell: Arc<Cell>) -> Self {
        Self { target: Target::Cell(cell), elements: None, reinterpreted: false }
    }
}

impl<T: Into<Id>> From<T> for View {
    fn from(tensor: T) -> Self {
        Self { target: Target::Entity(tensor.into()), elements: None, reinterpreted: false }
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Entity(id) => id.entity.fmt(f),
            Self::Cell(cell) => cell.label.fmt(f),
        }
    }
}
