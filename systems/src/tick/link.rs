//! Links again what has changed, and all that uses it.

use std::sync::Arc;

use bevy_ecs::entity::EntityHashSet;
use bevy_ecs::prelude::*;

use crate::components::Changes;
use crate::error::Role;
use crate::link::{Descriptions, Linker};
use crate::shaders::Shaders;
use crate::{Options, Program};

/// Gives each changed algorithm and sequence a new [`Pipeline`](crate::Pipeline) or [`Program`].
pub(super) fn link(mut changes: ResMut<Changes>, mut shaders: ResMut<Shaders>, mut entities: Descriptions) {
    if changes.is_linked() {
        return;
    }
    let Changes { unlinked, postpones_sequences, unpolled, has_garbage, .. } = &mut *changes;
    // Algorithms use tensors, and sequences use both, so one round in this order reaches every user.
    for role in [Role::Tensor, Role::Algorithm, Role::Sequence] {
        let mut changed = std::mem::take(&mut unlinked[role as usize]);
        if role != Role::Tensor && changed.len() > 1 {
            let mut seen = EntityHashSet::with_capacity(changed.len());
            changed.retain(|&entity| seen.insert(entity));
        }
        if role == Role::Sequence && *postpones_sequences {
            unlinked[role as usize] = changed;
            return;
        }
        for entity in changed.drain(..) {
            for (user, user_role) in entities.dependencies.users.of(entity) {
                let users = &mut unlinked[user_role as usize];
                if user_role > role && users.last() != Some(&user) {
                    users.push(user);
                }
            }
            match role {
                // Allocation sees to the status of a tensor that has memory.
                Role::Tensor if entities.has_memory(entity) => continue,
                Role::Tensor => {}
                Role::Algorithm => link_algorithm(&mut shaders, &mut entities, entity),
                Role::Sequence => *has_garbage |= link_sequence(&mut shaders, &mut entities, entity),
            }
            if entities.exists(entity) {
                unpolled.push(entity);
            }
        }
        // It keeps its capacity for the next time.
        unlinked[role as usize] = changed;
    }

    let in_cycles = entities.update_cycles();
    for &sequence in &in_cycles {
        *has_garbage |= link_sequence(&mut shaders, &mut entities, sequence);
    }
    if !in_cycles.is_empty() {
        // Each entity is polled once, so that its failure is one event.
        unpolled.extend(in_cycles.into_iter().filter(|&sequence| entities.exists(sequence)));
        unpolled.sort_unstable();
        unpolled.dedup();
    }
}

fn link_algorithm(shaders: &mut Shaders, entities: &mut Descriptions, entity: Entity) {
    let Ok((_, algorithm, pipeline)) = entities.algorithms.get(entity) else {
        return entities.dependencies.users.set_uses((entity, Role::Algorithm), Default::default());
    };
    // Only a new description looks at its files again, and with reloading on that is the reloader's job.
    let Options { reload_shaders, fixed_files, .. } = entities.context.options;
    let rereads_files = pipeline.0.is_none() && !reload_shaders && !fixed_files;
    let linker = Linker::new(shaders, entities, entity, Role::Algorithm);
    let (node, named) = linker.link_algorithm(algorithm, rereads_files);
    entities.dependencies.users.set_uses((entity, Role::Algorithm), named);
    if let Ok((_, _, mut pipeline)) = entities.algorithms.get_mut(entity) {
        pipeline.0 = Some(node);
    }
}

/// Says whether it replaced a node, whose recordings are then garbage.
fn link_sequence(shaders: &mut Shaders, entities: &mut Descriptions, entity: Entity) -> bool {
    let Ok((sequence, _)) = entities.sequences.get(entity) else {
        entities.dependencies.users.set_uses((entity, Role::Sequence), Default::default());
        entities.dependencies.cycles.set_after(entity, &[]);
        return false;
    };
    let (node, named) = Linker::new(shaders, entities, entity, Role::Sequence).link_sequence(sequence);
    entities.dependencies.users.set_uses((entity, Role::Sequence), named);
    entities.dependencies.cycles.set_after(entity, &node.after);
    let Ok((_, mut program)) = entities.sequences.get_mut(entity) else { return false };
    std::mem::replace(&mut *program, Program(Some(Arc::new(node)))).0.is_some()
}
