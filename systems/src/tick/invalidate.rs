//! Links again what has changed, and all that uses it.

use std::sync::Arc;

use bevy_ecs::entity::EntityHashSet;
use bevy_ecs::prelude::{Entity, World};

use crate::error::Role;
use crate::graph::{Graph, Linked, Linker};
use crate::{Algorithm, Sequence, Status, Tensor};

const ROLES: [Role; 3] = [Role::Tensor, Role::Algorithm, Role::Sequence];

pub(crate) fn invalidate(world: &mut World) {
    let mut graph = world.resource_mut::<Graph>();
    if graph.is_linked() {
        return;
    }
    let mut changed = [const { Vec::new() }; 3];
    graph.changed.drain(..).for_each(|(entity, role)| changed[role as usize].push(entity));
    changed[Role::Sequence as usize].append(&mut graph.postponed);
    // Algorithms use tensors, and sequences use both, so one round in this order reaches every user.
    for role in ROLES {
        let mut entities = std::mem::take(&mut changed[role as usize]);
        if role != Role::Tensor && entities.len() > 1 {
            let mut seen = EntityHashSet::with_capacity(entities.len());
            entities.retain(|&entity| seen.insert(entity));
        }
        for (user, user_role) in entities.iter().flat_map(|&entity| graph.edges.users_of(entity)) {
            let users = &mut changed[user_role as usize];
            if user_role > role && users.last() != Some(&user) {
                users.push(user);
            }
        }
        changed[role as usize] = entities;
    }

    if graph.postpones_sequences {
        graph.postponed = std::mem::take(&mut changed[Role::Sequence as usize]);
    }

    let mut live = Vec::new();
    for (role, entities) in ROLES.into_iter().zip(changed) {
        for entity in entities {
            let exists = world.entities().contains_spawned(entity);
            match role {
                Role::Tensor if exists && world.get::<Tensor>(entity).is_none() => forget_status(world, entity),
                Role::Tensor => {}
                _ if exists => relink(world, entity, role),
                _ => world.resource_mut::<Graph>().set_links((entity, role), Default::default(), &[]),
            }
            live.extend(exists.then_some(entity));
        }
    }
    if let Some(members) = world.resource::<Graph>().cycles.search(world) {
        let mut affected = world.resource_mut::<Graph>().cycles.adopt(members);
        affected.retain(|&sequence| world.get::<Sequence>(sequence).is_some());
        affected.iter().for_each(|&sequence| relink(world, sequence, Role::Sequence));
        live.append(&mut affected);
        // Each entity is polled once, so that its failure is one event.
        live.sort_unstable();
        live.dedup();
    }
    world.resource_mut::<Graph>().unpolled.append(&mut live);
}

fn relink(world: &mut World, entity: Entity, role: Role) {
    let mut linker = Linker::new(world, entity, role);
    // Only a new description looks at its files again, and with reloading on that is the reloader's job.
    linker.rereads_files = role == Role::Algorithm
        && !linker.context.options.reload_shaders
        && !linker.context.options.fixed_files
        && world.get::<Linked>(entity).is_some_and(|linked| linked.algorithm.is_none());
    let algorithm =
        (role == Role::Algorithm).then(|| world.get(entity)).flatten().map(|own| Arc::new(linker.link_algorithm(own)));
    let sequence =
        (role == Role::Sequence).then(|| world.get(entity)).flatten().map(|own| Arc::new(linker.link_sequence(own)));
    let (uses, after) = (linker.uses, sequence.as_ref().map(|node| node.after.clone()).unwrap_or_default());

    let mut has_garbage = false;
    match (world.get_mut::<Linked>(entity), algorithm, sequence) {
        (Some(mut linked), Some(node), _) => linked.algorithm = Some(node),
        (Some(mut linked), _, Some(node)) => {
            has_garbage = linked.sequence.replace(node).inspect(|old| old.supersede()).is_some();
        }
        (Some(_), None, None) => forget_status(world, entity),
        (None, ..) => {}
    }
    let mut graph = world.resource_mut::<Graph>();
    graph.has_garbage |= has_garbage;
    graph.set_links((entity, role), uses, &after);
}

/// Removes the status of an entity that has lost its last description.
fn forget_status(world: &mut World, entity: Entity) {
    if let Ok(mut entity) = world.get_entity_mut(entity)
        && !(entity.contains::<Tensor>() || entity.contains::<Algorithm>() || entity.contains::<Sequence>())
    {
        entity.remove::<Status>();
    }
}
