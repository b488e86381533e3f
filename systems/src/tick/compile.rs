//! Moves algorithms and sequences along as their shaders compile, and updates each status.

use bevy_ecs::prelude::{Entity, World};

use crate::Status;
use crate::context::Context;
use crate::graph::{Graph, Linked};
use crate::traffic::{InFlight, Report, Request, Requests};

pub(crate) fn compile(world: &mut World) {
    let (context, graph) = (world.resource::<Context>(), world.resource::<Graph>());
    // A queued run may outlive its entity, so it is moved along by itself.
    world.resource::<Requests>().iter().filter_map(Request::node).for_each(|node| node.poll(context));
    if graph.unpolled.is_empty() && graph.waiting.is_empty() {
        return;
    }

    let compiled = context.shaders.progress().finished();
    let mut graph = world.resource_mut::<Graph>();
    let mut entities = std::mem::take(&mut graph.unpolled);
    if std::mem::replace(&mut graph.compiled, compiled) != compiled {
        entities.append(&mut graph.waiting);
        entities.sort_unstable();
        entities.dedup();
    }
    entities.retain(|&entity| poll(world, entity));
    world.resource_mut::<Graph>().waiting.append(&mut entities);
}

/// Says whether the entity is still pending.
fn poll(world: &mut World, entity: Entity) -> bool {
    let (context, Some(linked)) = (world.resource::<Context>(), world.get::<Linked>(entity)) else { return false };
    linked.algorithm.iter().for_each(|node| node.poll(context));
    linked.sequence.iter().for_each(|node| node.poll(context));
    let status = linked.status(context);
    let (pending, error) = (matches!(status, Status::Pending), status.error().cloned());
    if let Some(mut shown) = world.get_mut::<Status>(entity) {
        *shown = status;
    }
    if let Some(error) = error {
        tracing::debug!(target: "tickgraph", "{error}");
        world.resource_mut::<InFlight>().reports.push(Report::Trouble(entity, error));
    }
    pending
}
