//! What the engine adds to a tensor: its memory, and its copy on the host.

use std::sync::Arc;

use bevy_ecs::prelude::Component;
use parking_lot::Mutex;

use crate::Memory;
use crate::memory::{HostValues, TensorMemory};

/// The memory of a [`Tensor`](crate::Tensor). The engine adds it along with the tensor, and takes it away with it.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use tickgraph_systems::{Buffer, Options, Tensor, install};
/// # let mut world = World::new();
/// # install(&mut world, Options::default().without_device())?;
/// world.spawn(Tensor::zeros::<f32>(1000));
/// let bytes: u64 = world.query::<&Buffer>().iter(&world).map(Buffer::size).sum();
/// assert_eq!(bytes, 4000);
/// # Ok::<(), tickgraph_systems::Error>(())
/// ```
///
/// Runs share the memory with it, so despawning the entity frees the memory only once they have finished.
#[derive(Component)]
#[component(clone_behavior = Ignore)]
pub struct Buffer(pub(crate) Option<Arc<TensorMemory>>);

/// The host's copy of a tensor's values. The engine adds it to each [`Tensor`](crate::Tensor) in [`Memory::Device`].
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use tickgraph_systems::HostCopy;
/// fn count_tensors_that_a_read_would_fetch(copies: Query<&HostCopy>) -> usize {
///     copies.iter().filter(|copy| copy.is_device_newer()).count()
/// }
/// ```
#[derive(Component)]
#[component(clone_behavior = Ignore)]
pub struct HostCopy(pub(crate) Option<Arc<Mutex<HostValues>>>);

impl Buffer {
    /// The bytes of the tensor's elements. It is 0 if the tensor has failed, or tickgraph is not installed.
    pub fn size(&self) -> u64 {
        let working = self.0.as_ref().filter(|memory| !matches!(memory.outcome(), Some(Err(_))));
        working.map_or(0, |memory| memory.size)
    }

    /// The kind of memory.
    pub fn memory(&self) -> Memory {
        self.0.as_ref().map_or_else(Memory::default, |memory| memory.spec.memory)
    }

    /// Whether it is scratch memory that takes turns with other tensors in the pool, and so has no bytes of its own.
    pub fn is_pooled(&self) -> bool {
        self.0.as_ref().is_some_and(|memory| memory.is_pooled())
    }
}

impl HostCopy {
    /// Whether the device may have values that the host lacks, so that a read of the whole tensor must fetch them.
    ///
    /// Runs and downloads count from when a tick or a wait has seen them finish. It is always true once the tensor's
    /// [raw buffer](crate::Gpu::raw_buffer) has been handed out.
    pub fn is_device_newer(&self) -> bool {
        self.0.as_ref().is_some_and(|host| host.lock().is_device_newer())
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Buffer").field("size", &self.size()).field("memory", &self.memory()).finish()
    }
}

impl std::fmt::Debug for HostCopy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HostCopy").field("is_device_newer", &self.is_device_newer()).finish()
    }
}
