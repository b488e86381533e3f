//! References to entities, and to parts of tensors.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bevy_ecs::prelude::{Entity, Name};
use bevy_ecs::world::WorldId;
use tickgraph_vulkan::Sampling;

use crate::error::{Label, Role};
use crate::memory::{TensorMemory, TensorRange};
use crate::{Error, ErrorKind, Result};

/// A tensor, an algorithm or a sequence. It converts from an [`Entity`] or a reference to a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id {
    pub(crate) entity: Entity,
    /// Known for handles, so that one from another manager is refused, and not taken for an entity of this one.
    pub(crate) world: Option<WorldId>,
}

impl Id {
    /// The entity.
    pub fn entity(self) -> Entity {
        self.entity
    }

    /// Whether it comes from a handle of another manager than that of `world`.
    pub(crate) fn is_foreign(self, world: WorldId) -> bool {
        self.world.is_some_and(|owner| owner != world)
    }

    /// What was `found` on the entity in `world`, or else the error that says why it cannot be used as `role`.
    pub(crate) fn live<'a, T>(
        self,
        world: WorldId,
        role: Role,
        found: Option<T>,
        name: impl FnOnce() -> Option<&'a Name>,
    ) -> Result<T> {
        if self.is_foreign(world) {
            return Err(Label::of(role, self.entity, None).blame(Error::invalid("it belongs to another manager")));
        }
        found.ok_or_else(|| Label::of(role, self.entity, name()).blame(ErrorKind::NotLive))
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
    /// The shape that operators see, if it has as many elements as the view.
    pub(crate) shape: Option<Arc<[u64]>>,
    pub(crate) reinterpreted: bool,
    pub(crate) sampling: Option<Sampling>,
}

#[derive(Clone)]
pub(crate) enum Target {
    Entity(Id),
    /// An operator's operand or scratch memory.
    Memory(Arc<TensorMemory>),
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

    pub(crate) fn of_memory(memory: Arc<TensorMemory>) -> Self {
        Self { target: Target::Memory(memory), elements: None, shape: None, reinterpreted: false, sampling: None }
    }

    /// Its bytes. `memory_of` looks a tensor entity up.
    pub(crate) fn resolve(&self, memory_of: impl FnOnce(Id) -> Result<Arc<TensorMemory>>) -> Result<TensorRange> {
        let memory = match &self.target {
            Target::Entity(id) => memory_of(*id)?,
            Target::Memory(memory) => memory.clone(),
        };
        TensorRange::of_elements(memory, self.elements.clone())
    }
}

impl<T: Into<Id>> From<T> for View {
    fn from(tensor: T) -> Self {
        Self {
            target: Target::Entity(tensor.into()),
            elements: None,
            shape: None,
            reinterpreted: false,
            sampling: None,
        }
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Entity(id) => id.entity.fmt(f),
            Self::Memory(memory) => memory.label.fmt(f),
        }
    }
}
