//! What the loss of the device means for queued work and for each entity. It happens once.

use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use tickgraph_vulkan::DeviceError;

use super::invalidate::invalidate;
use super::retire::publish_reports;
use crate::graph::{Graph, Linked};
use crate::traffic::{InFlight, Report, Requests};
use crate::{Memory, Status};

pub(super) fn abandon(world: &mut World) {
    let queued = world.resource_mut::<Requests>().withdraw(|_| true);
    let mut in_flight = world.resource_mut::<InFlight>();
    in_flight.is_abandoned = true;
    queued.into_iter().for_each(|request| in_flight.refuse(request, DeviceError::Lost.into()));

    let mut entities = world.query_filtered::<(Entity, &Linked, &Status), Allow<Disabled>>();
    // A reset wipes the device's own memory, mapped or not.
    let cells = entities.iter(world).filter_map(|(_, linked, _)| linked.tensor.as_ref());
    cells
        .filter(|cell| cell.memory == Memory::DeviceAndHost)
        .for_each(|cell| cell.host.lock().mark_stale(0..cell.size));

    // Sequences whose runs have failed show it first, and so are not told again.
    publish_reports(world);
    invalidate(world);
    let mut graph = world.resource_mut::<Graph>();
    (graph.unpolled, graph.waiting) = Default::default();
    let untold = entities.iter(world).filter(|(_, _, shown)| shown.error().is_none());
    let failures: Vec<_> = untold
        .filter_map(|(entity, linked, _)| Some((entity, linked.status(world.resource()).error()?.clone())))
        .collect();
    for (entity, error) in failures {
        world.get_mut::<Status>(entity).into_iter().for_each(|mut shown| *shown = Status::Failed(error.clone()));
        world.resource_mut::<InFlight>().reports.push(Report::Trouble(entity, error));
    }
}
