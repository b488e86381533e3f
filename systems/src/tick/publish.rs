//! Turns the news that other systems have collected into statuses, components and events, in the order it came.

use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;

use crate::components::Linked;
use crate::context::Context;
use crate::error::{Label, Role};
use crate::nodes::SequenceNode;
use crate::queue::{Report, Reports};
use crate::{Algorithm, Buffer, Error, Failed, Finished, Memory, Sequence, Status};

/// It takes the whole world because it triggers observers, each of which must see the news before it and none after.
pub(super) fn publish(world: &mut World) {
    let reports = std::mem::take(&mut world.resource_mut::<Reports>().list);
    if reports.is_empty() {
        return;
    }
    // The key is registered by the first observer. Until then, finished runs cost nothing.
    let is_finishing_observed = world.event_key::<Finished>().is_some();
    for report in reports {
        match report {
            Report::Finished(sequences, tick) if is_finishing_observed => {
                for &entity in sequences.iter() {
                    world.trigger(Finished { entity, tick });
                }
            }
            Report::Finished(..) => {}
            Report::Failed(entity, error) => report_failure(world, entity, error),
            Report::Outcome(node, outcome) => {
                let shown = owner(&node).and_then(|entity| world.get::<Status>(entity));
                let was_failing = shown.is_some_and(|status| status.error().is_some());
                if let Some(entity) = owner(&node).and_then(|entity| world.get_entity(entity).ok()) {
                    let status = match &outcome {
                        Ok(()) => Linked::of(entity).status(world.resource()),
                        Err(error) => Status::Failed(error.clone()),
                    };
                    show(world.get_mut(entity.id()), status);
                }
                if let (Some(entity), Err(error)) = (node.label.entity, outcome) {
                    // A sequence that fails in every tick is logged once.
                    if !was_failing {
                        log_failure(world, Some(entity), &error);
                    }
                    world.trigger(Failed { entity, error });
                }
            }
            Report::Timed(node, timings) => {
                if let Some(mut entity) = owner(&node).and_then(|entity| world.get_entity_mut(entity).ok()) {
                    entity.insert(timings);
                }
            }
            Report::DeviceLost => fail_all_entities(world),
            Report::Edit(entity, edit) => world.get_entity_mut(entity).map_or((), edit),
            Report::Other(command) => command(world),
        }
    }
    world.flush();
}

/// Tells the observers of [`Failed`] and the log.
pub(crate) fn report_failure(world: &mut World, entity: Entity, error: Error) {
    log_failure(world, Some(entity), &error);
    world.trigger(Failed { entity, error });
}

/// Logs a failure of `entity`, or of the whole world. It is an error only if nobody else will hear of it.
fn log_failure(world: &World, entity: Option<Entity>, error: &Error) {
    let observers = world.event_key::<Failed>().and_then(|key| world.observers().try_get_observers(key));
    let is_observed = observers.is_some_and(|observers| {
        let own = entity.and_then(|entity| observers.entity_observers().get(&entity));
        !observers.global_observers().is_empty() || own.is_some_and(|own| !own.is_empty())
    });
    if is_observed || world.resource::<Reports>().returns_failures {
        tracing::debug!(target: "tickgraph", "{error}");
    } else {
        tracing::error!(target: "tickgraph", "{error}");
    }
}

fn show(shown: Option<Mut<'_, Status>>, status: Status) {
    if let Some(mut shown) = shown {
        *shown = status;
    }
}

/// The node's entity, unless that has moved on to another.
fn owner(node: &SequenceNode) -> Option<Entity> {
    node.label.entity.filter(|_| !node.is_superseded.load(Relaxed))
}

/// What the loss of the device means for each entity, linked or not.
fn fail_all_entities(world: &mut World) {
    let loss = world.resource::<Context>().loss();
    log_failure(world, None, &loss);
    let mut failures = Vec::new();
    for (entity, status) in world.query_filtered::<(EntityRef, &Status), Allow<Disabled>>().iter(world) {
        // A reset wipes the device's own memory, mapped or not.
        if let Some(Buffer(Some(memory))) = entity.get()
            && memory.spec.memory == Memory::DeviceAndHost
        {
            memory.host.lock().mark_stale(0..memory.size);
        }
        let role = match (entity.contains::<Sequence>(), entity.contains::<Algorithm>()) {
            (true, _) => Role::Sequence,
            (false, true) => Role::Algorithm,
            (false, false) => Role::Tensor,
        };
        // Sequences whose runs have failed show it already, and so are not told again.
        if status.error().is_none() {
            failures.push((entity.id(), Label::of(role, entity.id(), entity.get()).blame(loss.clone())));
        }
    }
    for (entity, error) in failures {
        show(world.get_mut(entity), Status::Failed(error.clone()));
        world.trigger(Failed { entity, error });
    }
}
