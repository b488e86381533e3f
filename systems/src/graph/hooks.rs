//! Component hooks. They note what changed, and leave the work to the tick.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;

use super::{Cell, Graph, Linked, Newcomer};
use crate::components::{EnabledAt, Seed};
use crate::context::Context;
use crate::error::{Label, Role};
use crate::traffic::Requests;
use crate::{Algorithm, EveryTick, GpuWorld, RunOnce, Sequence, Status, Tensor};

/// Catches up with the entities that were spawned before tickgraph was installed.
pub(crate) fn install(world: &mut World) {
    world.add_observer(|removal: On<Remove<Disabled>>, mut world: DeferredWorld| {
        if world.get::<EveryTick>(removal.entity).is_some() {
            note_enabled(&mut world, removal.entity);
        }
    });
    catch_up::<Tensor>(world, add_tensor);
    catch_up::<Algorithm>(world, |world, entity| note_change(world, entity, Role::Algorithm));
    catch_up::<Sequence>(world, |world, entity| note_change(world, entity, Role::Sequence));
    catch_up::<EveryTick>(world, note_enabled);
    catch_up::<RunOnce>(world, request_run);
    world.flush();
}

fn catch_up<C: Component>(world: &mut World, note: impl Fn(&mut DeferredWorld<'_>, Entity)) {
    let mut entities: Vec<_> = world.query_filtered::<Entity, (With<C>, Allow<Disabled>)>().iter(world).collect();
    entities.sort_by_key(|entity| entity.index_u32());
    entities.into_iter().for_each(|entity| note(&mut world.into(), entity));
}

pub(crate) fn tensor_inserted(mut world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    let name = world.get::<Tensor>(entity).and_then(|tensor| tensor.name.clone());
    give_name(&mut world, entity, name);
    add_tensor(&mut world, entity);
}

pub(crate) fn algorithm_inserted(mut world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    let name = world.get::<Algorithm>(entity).and_then(|algorithm| algorithm.name.clone());
    give_name(&mut world, entity, name);
    note_change(&mut world, entity, Role::Algorithm);
}

pub(crate) fn sequence_inserted(mut world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    let name = world.get::<Sequence>(entity).and_then(|sequence| sequence.name.clone());
    give_name(&mut world, entity, name);
    note_change(&mut world, entity, Role::Sequence);
}

pub(crate) fn tensor_discarded(mut world: DeferredWorld<'_>, context: HookContext) {
    let mut was_swappable = false;
    discard(world.reborrow(), context.entity, Role::Tensor, |linked| {
        // With no handle left, nobody needs a copy of mapped memory.
        linked.keepsake.take_if(|keepsake| !keepsake.is_shared());
        if let Some(cell) = linked.tensor.take() {
            cell.supersede();
            was_swappable = cell.swappable.load(Relaxed);
        }
    });
    if let Some(context) = was_swappable.then(|| world.get_resource::<Context>()).flatten() {
        context.swap_epoch.fetch_add(1, Relaxed);
    }
}

pub(crate) fn algorithm_discarded(world: DeferredWorld<'_>, context: HookContext) {
    discard(world, context.entity, Role::Algorithm, |linked| linked.algorithm = None);
}

pub(crate) fn sequence_discarded(world: DeferredWorld<'_>, context: HookContext) {
    discard(world, context.entity, Role::Sequence, |linked| {
        linked.sequence.take().iter().for_each(|node| node.supersede())
    });
}

pub(crate) fn enabled(mut world: DeferredWorld<'_>, context: HookContext) {
    note_enabled(&mut world, context.entity);
}

pub(crate) fn run_once_inserted(mut world: DeferredWorld<'_>, context: HookContext) {
    request_run(&mut world, context.entity);
}

fn add_tensor(world: &mut DeferredWorld<'_>, entity: Entity) {
    let (Some(context), Some(tensor)) = (world.get_resource::<Context>(), world.get::<Tensor>(entity)) else { return };
    let name = tensor.name.clone().or_else(|| world.get::<Name>(entity).cloned());
    let label = Label { role: Role::Tensor, entity: Some(entity), name };
    let (cell, bytes) = match tensor.take_seed() {
        Some(Seed::Cell(prepared)) => (prepared, None),
        Some(Seed::Bytes(bytes)) => {
            new_cell(world, Cell::new(context, label, tensor, Some(bytes.clone())), Some(bytes))
        }
        None => new_cell(world, Cell::new(context, label, tensor, None), None),
    };
    if let Some(mut linked) = world.get_mut::<Linked>(entity) {
        linked.keepsake.iter().for_each(|keepsake| keepsake.follow(&cell));
        linked.tensor = Some(cell.clone());
    }
    world.resource_mut::<Graph>().unallocated.push((cell, bytes));
    note_change(world, entity, Role::Tensor);
}

fn new_cell(world: &mut DeferredWorld<'_>, cell: Arc<Cell>, bytes: Option<Arc<Vec<u8>>>) -> Newcomer {
    world.resource_mut::<Requests>().initialize(&cell, bytes.clone());
    (cell, bytes)
}

fn give_name(world: &mut DeferredWorld<'_>, entity: Entity, name: Option<Name>) {
    if let Some(name) = name.filter(|name| world.get::<Name>(entity) != Some(name)) {
        world.commands().entity(entity).try_insert(name);
    }
}

fn note_change(world: &mut DeferredWorld<'_>, entity: Entity, role: Role) {
    if let Some(mut graph) = world.get_resource_mut::<Graph>() {
        graph.changed.push((entity, role));
    }
}

fn discard(mut world: DeferredWorld<'_>, entity: Entity, role: Role, unlink: impl FnOnce(&mut Linked)) {
    let Ok(mut components) = world.get_entity_mut(entity) else { return };
    if let Some(mut linked) = components.get_mut::<Linked>() {
        unlink(&mut linked);
    }
    if let Some(mut status) = components.get_mut::<Status>() {
        *status = Status::Pending;
    }
    let name = components.get::<Name>().cloned();
    if let Some(mut graph) = world.get_resource_mut::<Graph>() {
        graph.changed.push((entity, role));
        graph.has_garbage = true;
        name.into_iter().for_each(|name| graph.edges.remember_name(entity, name));
    }
}

fn note_enabled(world: &mut DeferredWorld<'_>, entity: Entity) {
    let now = world.get_resource_mut::<Requests>().map(|mut requests| requests.next_rank());
    if let (Some(now), Some(mut enabled_at)) = (now, world.get_mut::<EnabledAt>(entity)) {
        enabled_at.0 = now;
    }
}

fn request_run(world: &mut DeferredWorld<'_>, entity: Entity) {
    world.commands().queue(move |world: &mut World| {
        let Ok(mut gpu) = world.gpu() else { return };
        // A run that fails later shows in the entity's status.
        if let Err(error) = gpu.run(entity) {
            tracing::error!(target: "tickgraph", "{error}");
        }
        if let Ok(mut entity) = world.get_entity_mut(entity) {
            entity.remove::<RunOnce>();
        }
    });
}
