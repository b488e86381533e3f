//! Allocation: gives new tensors their memory, in the order in which they were inserted.

use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::prelude::*;

use crate::Tensor;
use crate::components::{Changes, Contents, UnallocatedTensor};
use crate::context::Context;

/// Gives each new [`Buffer`](crate::Buffer) its storage. One that gets none fails alone.
pub(super) fn allocate(context: Res<Context>, tensors: Query<&Tensor>, mut changes: ResMut<Changes>) {
    for UnallocatedTensor { memory, data } in changes.unallocated.drain(..) {
        let Err(error) = memory.allocate(&context) else { continue };
        tracing::debug!(target: "tickgraph", "{error}");
        // The description gets its initial data back, so that a retry can use it.
        if let (Some(entity), Some(data)) = (memory.label.entity, data)
            && !memory.is_superseded.load(Relaxed)
            && let Ok(tensor) = tensors.get(entity)
        {
            tensor.put_contents(Contents::Data(data));
        }
    }
}
