//! Allocation: gives new tensors their memory, in the order in which they were inserted.

use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::prelude::*;

use crate::components::{Changes, Contents, UnallocatedTensor};
use crate::context::Context;
use crate::{Pipeline, Program, Status, Tensor};

/// Gives each new [`Buffer`](crate::Buffer) its storage. One that gets none fails alone.
pub(super) fn allocate(
    context: Res<Context>,
    mut changes: ResMut<Changes>,
    mut tensors: Query<(&Tensor, &mut Status, Has<Pipeline>, Has<Program>)>,
) {
    let Changes { unallocated, unpolled, .. } = &mut *changes;
    for UnallocatedTensor { entity, memory, data } in unallocated.drain(..) {
        let outcome = memory.allocate(&context);
        let Ok((tensor, mut status, is_algorithm, is_sequence)) = tensors.get_mut(entity) else { continue };
        if memory.is_superseded.load(Relaxed) {
            continue;
        }
        if outcome.is_ok() && !is_algorithm && !is_sequence && !context.is_lost() {
            *status = Status::Ready;
        } else {
            unpolled.push(entity);
        }
        // The description gets its initial data back, so that a retry can use it.
        if let (Err(_), Some(data)) = (outcome, data) {
            tensor.put_contents(Contents::Data(data));
        }
    }
}
