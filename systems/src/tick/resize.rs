//! Gives tensors another shape, and keeps the outputs of `add_output` in the shape that their operators describe.
//!
//! Outputs are resized before anything is linked, so no algorithm ever sees a new input beside an old output.

use std::collections::VecDeque;
use std::sync::Arc;

use bevy_ecs::entity::EntityHashMap;
use bevy_ecs::prelude::*;

use crate::components::{Bound, Changes, Contents, Kernel, Output};
use crate::context::Context;
use crate::dependencies::Dependencies;
use crate::error::Role;
use crate::memory::{TensorMemory, TensorRange, TensorSpec};
use crate::nodes::Step;
use crate::queue::Requests;
use crate::{Algorithm, Buffer, ErrorKind, Memory, Operands, Tensor, View};

/// How often one output may change in one pass. It stops operators that feed each other and grow without end.
const MOST_CHANGES: u32 = 8;

/// Moves `entity` from its `old` memory to `new`, which is allocated for `description`, with the elements that fit.
pub(crate) fn move_to_new_memory(
    world: &mut World,
    entity: Entity,
    description: Tensor,
    old: &Arc<TensorMemory>,
    new: Arc<TensorMemory>,
) {
    new.host.lock().inherit(&old.host.lock());
    let kept = if old.spec.memory == Memory::Scratch { 0 } else { old.size.min(new.size) };
    let [from, to] = [old, &new].map(|memory| TensorRange { memory: memory.clone(), bytes: 0..kept });
    if new.has_host_copy() {
        // Until the copy has run, only the old tensor's host copy knows which bytes are current.
        to.mark_stale();
    }
    let mut requests = world.resource_mut::<Requests>();
    requests.initialize(&new, None);
    requests.copy("resize", if kept > 0 { vec![Step::copy(from, to)] } else { Vec::new() });
    description.put_contents(Contents::Resized(new));
    if let Ok(mut entity) = world.get_entity_mut(entity) {
        entity.insert(description);
    }
}

pub(super) fn outputs_may_be_outdated(changes: Res<Changes>) -> bool {
    changes.outputs_made > 0 && !changes.is_linked()
}

/// Resizes the outputs of the algorithms that are about to be linked, and then the outputs that follow from those.
///
/// It takes the whole world because it inserts descriptions, whose hooks must have run before linking.
pub(super) fn resize_outputs(world: &mut World) {
    let unlinked = &world.resource::<Changes>().unlinked;
    let is_operator =
        |entity: &Entity| matches!(world.get(*entity), Some(Algorithm { kernel: Kernel::Operator(_), .. }));
    let new: Vec<_> = unlinked[Role::Algorithm as usize].iter().copied().filter(is_operator).collect();
    let mut open = VecDeque::from(new.clone());
    open.extend(unlinked[Role::Tensor as usize].iter().flat_map(|&tensor| algorithms_using(world, tensor)));

    let mut new_users = None;
    let mut changes = EntityHashMap::<u32>::new();
    while let Some(algorithm) = open.pop_front() {
        for (output, wanted) in described_outputs(world, algorithm) {
            if !take_description(world, output, algorithm, &wanted) {
                continue;
            }
            let count = changes.entry(output).or_default();
            *count += 1;
            if *count <= MOST_CHANGES {
                reshape(world, output, &wanted);
                open.extend(algorithms_using(world, output));
                open.extend(
                    new_users.get_or_insert_with(|| users_among(world, &new)).get(&output).into_iter().flatten(),
                );
            }
        }
    }
}

fn algorithms_using(world: &World, tensor: Entity) -> impl Iterator<Item = Entity> {
    let users = world.resource::<Dependencies>().users.of(tensor);
    users.filter(|&(_, role)| role == Role::Algorithm).map(|(user, _)| user)
}

/// For each tensor, those of `algorithms` that bind it. The index of users lacks algorithms until they are linked.
fn users_among(world: &World, algorithms: &[Entity]) -> EntityHashMap<Vec<Entity>> {
    let mut users = EntityHashMap::<Vec<Entity>>::new();
    for &algorithm in algorithms {
        for tensor in world.get(algorithm).into_iter().flat_map(Algorithm::views).filter_map(View::entity) {
            users.entry(tensor).or_default().push(algorithm);
        }
    }
    users
}

/// The outputs that `algorithm` binds whole, each to the operand that it was made for.
fn bound_outputs(world: &World, algorithm: Entity) -> impl Iterator<Item = (Entity, &Output)> {
    let algorithm = world.get::<Algorithm>(algorithm);
    let bindings = algorithm.into_iter().flat_map(|algorithm| &algorithm.bindings);
    bindings.filter_map(move |(key, binding)| {
        let (Kernel::Operator(operator), Bound::One(view)) = (&algorithm?.kernel, &binding.0) else { return None };
        let entity = view.entity().filter(|_| view.elements.is_none())?;
        let output = world.get::<Output>(entity)?;
        (Operands::name_of(&**operator, key)? == output.operand).then_some((entity, output))
    })
}

/// The outputs that follow `algorithm`, and what its operator now describes for each. Operands that do not fit each
/// other describe nothing, and linking reports why.
fn described_outputs(world: &World, algorithm: Entity) -> Vec<(Entity, Tensor)> {
    let follows = |(entity, output): &(Entity, &Output)| {
        let still_binds = |other| bound_outputs(world, other).any(|(bound, _)| bound == *entity);
        output.algorithm.is_none_or(|followed| followed == algorithm || !still_binds(followed))
    };
    let outputs: Vec<_> = bound_outputs(world, algorithm).filter(follows).collect();
    let Some(Algorithm { kernel: Kernel::Operator(operator), bindings, .. }) = world.get(algorithm) else {
        return Vec::new();
    };
    if outputs.is_empty() {
        return Vec::new();
    }
    let resolve = |view: &View| view.resolve(|id| memory(world, id.entity).ok_or_else(|| ErrorKind::NotLive.into()));
    let described = Operands::new(&**operator, bindings, resolve).and_then(|operands| operator.outputs(&operands));
    let with_entity = |(name, tensor)| Some((outputs.iter().find(|(_, output)| output.operand == name)?.0, tensor));
    described.unwrap_or_default().into_iter().filter_map(with_entity).collect()
}

/// Notes that `output` follows `algorithm`, and says whether `wanted` differs from the last description.
fn take_description(world: &mut World, output: Entity, algorithm: Entity, wanted: &Tensor) -> bool {
    let Some(mut output) = world.get_mut::<Output>(output) else { return false };
    output.algorithm = Some(algorithm);
    let wanted = (wanted.spec.dtype, wanted.spec.shape.clone());
    std::mem::replace(&mut output.described, wanted) != output.described
}

/// Gives `output` the type and shape of `wanted`. If it gets no memory, its status says why.
fn reshape(world: &mut World, output: Entity, wanted: &Tensor) {
    let Some(old) = memory(world, output) else { return };
    if (old.spec.dtype, &old.spec.shape) == (wanted.spec.dtype, &wanted.spec.shape) {
        return;
    }
    let mut description = Tensor::zeros_of(wanted.dtype(), wanted.shape());
    description.spec = TensorSpec { dtype: wanted.dtype(), shape: wanted.shape().into(), ..old.spec.clone() };

    let context = world.resource::<Context>();
    let new = TensorMemory::new(context, old.label.clone(), &description.spec, None);
    let keeps_elements = old.spec.dtype == wanted.dtype() && old.image.is_none() && !context.is_lost();
    if keeps_elements && old.allocate(context).is_ok() && new.allocate(context).is_ok() {
        move_to_new_memory(world, output, description, &old, Arc::new(new));
    } else {
        world.entity_mut(output).insert(description);
    }
}

fn memory(world: &World, tensor: Entity) -> Option<Arc<TensorMemory>> {
    world.get::<Buffer>(tensor)?.0.clone()
}
