//! Component hooks. They note what changed, and leave the work to the tick.
//!
//! Nothing is unsafe without them: dropping a world runs none. Before tickgraph is installed they only give names, and
//! [`catch_up`] does the rest.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::component::Mutable;
use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;

use super::{Changes, Contents, EnabledAt, UnallocatedTensor};
use crate::context::Context;
use crate::dependencies::Dependencies;
use crate::error::{Label, Role};
use crate::memory::{HandleLink, TensorMemory};
use crate::queue::Requests;
use crate::{Algorithm, Buffer, ErrorKind, EveryTick, HostCopy, Memory, Pipeline, Program, Sequence, Status, Tensor};

const DATA_WAS_TAKEN: &str = "this `Tensor` comes from an entity, which has taken its initial data; clone it before it \
                              is first inserted, or make a new one from the values that you read";

/// Runs `hook` for the entities that got their `C` before tickgraph was installed, in the order of their indices.
pub(crate) fn catch_up<C: Component>(world: &mut World, hook: impl Fn(DeferredWorld<'_>, Entity)) {
    let mut entities: Vec<_> = world.query_filtered::<Entity, (With<C>, Allow<Disabled>)>().iter(world).collect();
    entities.sort_by_key(|entity| entity.index_u32());
    for entity in entities {
        hook(world.into(), entity);
    }
}

pub(super) fn tensor_inserted(mut world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    give_name(&mut world, entity, |tensor: &Tensor| &tensor.name);
    add_tensor(world, entity);
}

pub(super) fn algorithm_inserted(mut world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    give_name(&mut world, entity, |algorithm: &Algorithm| &algorithm.name);
    note_change(world, entity, Role::Algorithm);
}

pub(super) fn sequence_inserted(mut world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    give_name(&mut world, entity, |sequence: &Sequence| &sequence.name);
    note_change(world, entity, Role::Sequence);
}

pub(super) fn tensor_discarded(mut world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    replace(&mut world, entity, HostCopy(None));
    if let Some(Buffer(Some(memory))) = replace(&mut world, entity, Buffer(None)) {
        memory.is_superseded.store(true, Relaxed);
        if memory.is_swappable.load(Relaxed)
            && let Some(context) = world.get_resource::<Context>()
        {
            context.swap_epoch.fetch_add(1, Relaxed);
        }
    }
    note_discard(world, entity, Role::Tensor);
}

pub(super) fn algorithm_discarded(mut world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    replace(&mut world, entity, Pipeline(None));
    note_discard(world, entity, Role::Algorithm);
}

pub(super) fn sequence_discarded(mut world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    replace(&mut world, entity, Program(None));
    note_discard(world, entity, Role::Sequence);
}

pub(super) fn every_tick_inserted(world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    note_enabled(world, entity);
}

/// Gives the tensor its [`Buffer`] at once, and asks for its first values, so that they precede all later requests.
pub(crate) fn add_tensor(mut world: DeferredWorld<'_>, entity: Entity) {
    let (Some(context), Some(tensor)) = (world.get_resource::<Context>(), world.get::<Tensor>(entity)) else { return };
    let new = match tensor.take_contents() {
        Some(Contents::Resized(memory)) => UnallocatedTensor { entity, memory, data: None },
        contents => {
            let data = if let Some(Contents::Data(data)) = contents { Some(data) } else { None };
            let label = Label::of(Role::Tensor, entity, tensor.name.as_ref().or_else(|| world.get(entity)));
            let memory = Arc::new(TensorMemory::new(context, label, &tensor.spec, data.as_ref()));
            if tensor.has_initial_data && data.is_none() {
                memory.fail(ErrorKind::Invalid(DATA_WAS_TAKEN.into()));
            }
            world.resource_mut::<Requests>().initialize(&memory, data.as_ref());
            UnallocatedTensor { entity, memory, data }
        }
    };

    replace(&mut world, entity, Buffer(Some(new.memory.clone())));
    if new.memory.has_host_copy() {
        replace(&mut world, entity, HostCopy(Some(new.memory.host.clone())));
    } else {
        // Every tensor requires one, so that the usual kind is spawned in a single move between tables.
        world.commands().entity(entity).queue_silenced(remove_leftovers);
    }
    if let Some(handles) = world.get::<HandleLink>(entity) {
        handles.follow(&new.memory);
    }
    let mut changes = world.resource_mut::<Changes>();
    changes.add(entity, Role::Tensor);
    changes.unallocated.push(new);
}

pub(crate) fn note_change(mut world: DeferredWorld<'_>, entity: Entity, role: Role) {
    if let Some(mut changes) = world.get_resource_mut::<Changes>() {
        changes.add(entity, role);
    }
}

/// From now on, an every-tick sequence counts as requested at this moment.
pub(crate) fn note_enabled(mut world: DeferredWorld<'_>, entity: Entity) {
    if world.get::<EveryTick>(entity).is_some()
        && let Some(now) = world.get_resource_mut::<Requests>().map(|mut requests| requests.next_rank())
    {
        replace(&mut world, entity, EnabledAt(now));
    }
}

/// Removes what the engine added for descriptions that the entity no longer has.
pub(crate) fn remove_leftovers(mut entity: EntityWorldMut<'_>) {
    let memory = entity.get::<Tensor>().map(Tensor::memory);
    if memory != Some(Memory::Device) {
        entity.remove::<HostCopy>();
    }
    if memory.is_none() {
        entity.remove::<Buffer>();
    }
    if !entity.contains::<Algorithm>() {
        entity.remove::<Pipeline>();
    }
    if !entity.contains::<Sequence>() {
        entity.remove::<Program>();
    }
    if memory.is_none() && !entity.contains::<Algorithm>() && !entity.contains::<Sequence>() {
        entity.remove::<Status>();
    }
}

fn give_name<C: Component>(world: &mut DeferredWorld<'_>, entity: Entity, name_of: impl Fn(&C) -> &Option<Name>) {
    if let Some(name) = world.get(entity).and_then(|description| name_of(description).clone())
        && world.get(entity) != Some(&name)
    {
        world.commands().entity(entity).try_insert(name);
    }
}

fn note_discard(mut world: DeferredWorld<'_>, entity: Entity, role: Role) {
    replace(&mut world, entity, Status::Pending);
    let Some(mut changes) = world.get_resource_mut::<Changes>() else { return };
    changes.add(entity, role);
    changes.has_garbage = true;
    if let Some(name) = world.get::<Name>(entity).cloned()
        && let Some(mut dependencies) = world.get_resource_mut::<Dependencies>()
    {
        dependencies.users.remember_name(entity, name);
    }
}

/// Sets a component that the entity has, and gives the old one.
fn replace<C: Component<Mutability = Mutable>>(world: &mut DeferredWorld<'_>, entity: Entity, new: C) -> Option<C> {
    Some(std::mem::replace(&mut *world.get_mut(entity)?, new))
}
