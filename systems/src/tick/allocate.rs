//! Gives new tensors their memory.

use bevy_ecs::prelude::World;

use super::reclaim::reclaim;
use crate::Tensor;
use crate::context::Context;
use crate::graph::Graph;

pub(crate) fn allocate(world: &mut World) {
    let cells = std::mem::take(&mut world.resource_mut::<Graph>().unallocated);
    if cells.is_empty() {
        return;
    }
    // What was just destroyed makes room for what replaces it.
    reclaim(world);
    let context = world.resource::<Context>();
    for (cell, bytes) in cells {
        if let Err(error) = cell.allocate(context) {
            tracing::debug!(target: "tickgraph", "{error}");
            let tensor = cell.label.entity.filter(|_| !cell.is_superseded()).and_then(|own| world.get::<Tensor>(own));
            tensor.zip(bytes).into_iter().for_each(|(tensor, bytes)| tensor.give_back(bytes));
        }
    }
}
