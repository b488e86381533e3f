//! Takes in the results of work that has finished.

use bevy_ecs::prelude::{Entity, World};

use super::abandon::abandon;
use crate::context::Context;
use crate::embedding::readback::SpareMemory;
use crate::graph::{Linked, SequenceNode};
use crate::traffic::{InFlight, Report};
use crate::{Failed, Finished, Readback, Status};

pub(crate) fn retire(world: &mut World) {
    if retire_quietly(world) {
        abandon(world);
    }
    publish_reports(world);
}

/// Triggers no observer, and leaves the news for later. Says whether the device's loss is among it.
pub(crate) fn retire_quietly(world: &mut World) -> bool {
    // Registered by the first observer. Until then, finished runs cost no report.
    let is_observed = world.event_key::<Finished>().is_some();
    world.resource_mut::<InFlight>().retire(is_observed)
}

pub(crate) fn publish_reports(world: &mut World) {
    let reports = std::mem::take(&mut world.resource_mut::<InFlight>().reports);
    if !reports.is_empty() {
        reports.into_iter().for_each(|report| publish(world, report));
        world.flush();
    }
}

fn publish(world: &mut World, report: Report) {
    match report {
        Report::Finished(entity, tick) => world.trigger(Finished { entity, tick }),
        Report::Trouble(entity, error) => world.trigger(Failed { entity, error }),
        Report::Failed(node, error) => {
            show(world, &node, |_, _| Status::Failed(error.clone()));
            node.label.entity.into_iter().for_each(|entity| world.trigger(Failed { entity, error: error.clone() }));
        }
        Report::Recovered(node) => show(world, &node, Linked::status),
        Report::Timed(node, timings) => {
            if let Some(mut entity) = current(&node).and_then(|entity| world.get_entity_mut(entity).ok()) {
                entity.insert(timings);
            }
        }
        Report::Arrived(mut event) => {
            world.trigger_ref(&mut event);
            world.resource_mut::<SpareMemory>().recycle(event);
        }
        Report::ReadbackEnded(entity) => {
            if let Ok(mut entity) = world.get_entity_mut(entity) {
                entity.remove::<Readback>();
            }
        }
    }
}

/// The node's entity, unless that has moved on to another.
fn current(node: &SequenceNode) -> Option<Entity> {
    node.label.entity.filter(|_| !node.is_superseded())
}

fn show(world: &mut World, node: &SequenceNode, status: impl FnOnce(&Linked, &Context) -> Status) {
    let Some(entity) = current(node) else { return };
    let status = world.get::<Linked>(entity).map(|linked| status(linked, world.resource()));
    if let (Some(status), Some(mut shown)) = (status, world.get_mut::<Status>(entity)) {
        *shown = status;
    }
}
