//! Takes in the results of work that has finished.

use bevy_ecs::prelude::World;

use crate::Status;
use crate::graph::Linked;
use crate::traffic::{InFlight, Report};

pub(crate) fn retire(world: &mut World) {
    let mut in_flight = world.resource_mut::<InFlight>();
    in_flight.retire();
    let reports = std::mem::take(&mut in_flight.reports);
    reports.into_iter().for_each(|report| publish(world, report));
}

pub(super) fn publish(world: &mut World, report: Report) {
    let (Report::Failed(node, _) | Report::Recovered(node) | Report::Timed(node, _)) = &report;
    let Some(mut entity) = node.label.entity.and_then(|entity| world.get_entity_mut(entity).ok()) else { return };
    let status = match report {
        _ if node.is_superseded() => return,
        Report::Timed(_, timings) => {
            entity.insert(timings);
            return;
        }
        Report::Failed(_, error) => Status::Failed(error),
        Report::Recovered(_) => entity.get::<Linked>().map(Linked::status).unwrap_or_default(),
    };
    if let Some(mut shown) = entity.get_mut::<Status>() {
        *shown = status;
    }
}
