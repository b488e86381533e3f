//! Links again what has changed, and all that uses it.

use std::sync::Arc;

use bevy_ecs::prelude::{Entity, World};

use crate::error::Role;
use crate::graph::{Graph, Linked, Linker};
use crate::{Algorithm, Sequence, Status, Tensor};

pub(crate) fn invalidate(world: &mut World) {
    let mut graph = world.resource_mut::<Graph>();
    if graph.changed.is_empty() {
        return;
    }
    // Algorithms use tensors, and sequences use both, so two rounds reach every user.
    let mut changed = std::mem::take(&mut graph.changed);
    for used_as in [Role::Tensor, Role::Algorithm] {
        for index in 0..changed.len() {
            let (entity, role) = changed[index];
            if role == used_as {
                changed.extend(graph.users_of(entity));
            }
        }
        changed.sort_unstable_by_key(|&(entity, role)| (role, entity));
        changed.dedup();
    }
    graph.unpolled.extend(changed.iter().map(|&(entity, _)| entity));

    for (entity, role) in changed {
        match role {
            Role::Tensor if world.get::<Tensor>(entity).is_none() => forget_status(world, entity),
            Role::Tensor => {}
            Role::Algorithm | Role::Sequence => relink(world, entity, role),
        }
    }
}

fn relink(world: &mut World, entity: Entity, role: Role) {
    let mut linker = Linker::new(world, entity, role);
    let algorithm =
        world.get::<Algorithm>(entity).filter(|_| role == Role::Algorithm).map(|own| linker.link_algorithm(own));
    let sequence =
        world.get::<Sequence>(entity).filter(|_| role == Role::Sequence).map(|own| linker.link_sequence(own));
    let uses = linker.uses;

    let mut has_garbage = false;
    match (world.get_mut::<Linked>(entity), algorithm, sequence) {
        (Some(mut linked), Some(node), _) => linked.algorithm = Some(Arc::new(node)),
        (Some(mut linked), _, Some(node)) => {
            has_garbage = linked.sequence.replace(Arc::new(node)).inspect(|old| old.supersede()).is_some();
        }
        (Some(_), None, None) => forget_status(world, entity),
        (None, ..) => {}
    }
    let mut graph = world.resource_mut::<Graph>();
    graph.has_garbage |= has_garbage;
    graph.set_uses(entity, role, uses);
}

/// Removes the status of an entity that has lost its last description.
fn forget_status(world: &mut World, entity: Entity) {
    if let Ok(mut entity) = world.get_entity_mut(entity)
        && !(entity.contains::<Tensor>() || entity.contains::<Algorithm>() || entity.contains::<Sequence>())
    {
        entity.remove::<Status>();
    }
}
