//! Mirrored components: the entities that carry one are the rows of a tensor.
//!
//! Each read-back is matched with the rows as they were in its tick, so results reach the right entities whatever has
//! happened since.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;

use bevy_ecs::change_detection::Tick as ChangeTick;
use bevy_ecs::component::Mutable;
use bevy_ecs::entity::EntityHashSet;
use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemChangeTick;
use bytemuck::Pod;

use super::rows::Rows;
use crate::memory::TensorRange;
use crate::nodes::Step;
use crate::queue::Requests;
use crate::tick::{Mode, TickState};
use crate::{
    Error, Failed, Gpu, GpuCommands, Memory, Readback, ReadbackArrived, Result, Tensor, Tick, TickSystems, View,
};

/// A component that can be mirrored.
trait Row: Component<Mutability = Mutable> + Pod {}

impl<C: Component<Mutability = Mutable> + Pod> Row for C {}

#[derive(Resource)]
struct Mirror<C: Row> {
    tensor: Entity,
    rows: Rows,
    /// The entities that have lost the component since the last upload.
    gone: Vec<Entity>,
    /// Changes after this have not gone up.
    uploaded_at: Option<ChangeTick>,
    /// One for each read-back on its way, and one for this tick.
    layouts: VecDeque<Layout>,
    component: PhantomData<fn() -> C>,
}

impl<C: Row> Mirror<C> {
    fn new(tensor: Entity) -> Self {
        let layouts = VecDeque::new();
        Self { tensor, rows: Rows::default(), gone: Vec::new(), uploaded_at: None, layouts, component: PhantomData }
    }
}

/// The rows of one tick.
struct Layout {
    tick: u64,
    entities: Arc<Vec<Entity>>,
    uploaded_at: ChangeTick,
}

impl Gpu<'_> {
    /// Makes the entities with a `C` the rows of a tensor, and gives that tensor. It is exactly as
    /// long as there are such entities. Asking again gives the same one.
    ///
    /// Rows that the host changed go up before each tick, and all rows come back after it, some ticks
    /// later. If both sides wrote a row, the host's whole row wins. Results do not count as changes
    /// for Bevy's `Changed`. Entities may be `Disabled`, but not hidden by a disabling component of your own.
    pub fn mirror<C: Component<Mutability = Mutable> + Pod>(&mut self) -> Result<Entity> {
        if let Some(mirror) = self.world.get_resource::<Mirror<C>>() {
            return Ok(mirror.tensor);
        }
        let mut schedules = self.world.resource_mut::<Schedules>();
        let schedule =
            schedules.get_mut(Tick).ok_or_else(|| Error::invalid("a system inside the tick cannot add a mirror"))?;
        schedule.add_systems(upload::<C>.after(TickSystems::Retire).before(TickSystems::Invalidate));

        let rows = Tensor::zeros::<C>(0).with_memory(Memory::DeviceOnly).named(std::any::type_name::<C>());
        let tensor = self.world.spawn(rows).id();
        self.world.entity_mut(tensor).insert(Readback::every(1, tensor)).observe(download::<C>);
        self.world.add_observer(|removal: On<Remove<C>>, mirror: Option<ResMut<Mirror<C>>>| {
            if let Some(mut mirror) = mirror {
                mirror.gone.push(removal.entity);
            }
        });
        self.world.insert_resource(Mirror::<C>::new(tensor));
        Ok(tensor)
    }

    /// The entity in each row of the [`mirror`](Self::mirror) of `C`, as of the last tick.
    pub fn mirrored_entities<C: Component<Mutability = Mutable> + Pod>(&self) -> &[Entity] {
        self.world.get_resource::<Mirror<C>>().map_or(&[], |mirror| &mirror.rows.entities)
    }
}

/// Gives new entities their rows, and sends the rows that the host has changed.
fn upload<C: Row>(
    mut mirror: If<ResMut<Mirror<C>>>,
    components: Query<(Entity, Ref<C>), Allow<Disabled>>,
    readbacks: Query<&Readback, Allow<Disabled>>,
    state: Res<TickState>,
    ticks: SystemChangeTick,
    mut commands: Commands,
) {
    let Mirror { tensor, rows, gone, uploaded_at, layouts, .. } = &mut **mirror;
    let now = ticks.this_run();
    let since = uploaded_at.replace(now);
    let is_changed = |row: &Ref<'_, C>| since.is_none_or(|since| row.last_changed().is_newer_than(since, now));
    let changed: Vec<_> = components.iter().filter(|(_, row)| is_changed(row)).map(|(it, row)| (it, *row)).collect();
    if !gone.is_empty() {
        // One that lost the component and got it back keeps its row.
        let back: EntityHashSet = changed.iter().map(|&(entity, _)| entity).collect();
        gone.retain(|entity| !back.contains(entity));
    }

    let placed = |rows: &Rows| -> Vec<_> {
        changed.iter().filter_map(|(entity, row)| Some((*rows.row_of.get(entity)? as u64, *row))).collect()
    };
    let mut writes = placed(rows);
    let mut moves = Vec::new();
    if !gone.is_empty() || writes.len() < changed.len() {
        let new: Vec<_> =
            changed.iter().map(|&(it, _)| it).filter(|entity| !rows.row_of.contains_key(entity)).collect();
        moves = rows.rearrange(&std::mem::take(gone), &new);
        writes = placed(rows);
    }
    writes.sort_unstable_by_key(|&(place, _)| place);
    if state.mode != Mode::Flush {
        // A tick that made no read-back needs no layout.
        let last_readback = readbacks.get(*tensor).ok().map(|readback| readback.made_at);
        layouts.pop_back_if(|layout| Some(layout.tick) != last_readback);
        layouts.push_back(Layout { tick: state.tick(), entities: rows.entities.clone(), uploaded_at: now });
    }

    let entity = *tensor;
    let len = rows.entities.len() as u64;
    commands.gpu(move |gpu| {
        let Err(error) = send(gpu, entity, &moves, len, &writes) else { return Ok(()) };
        // The rows cannot be trusted now, so the next tick sends all of the host's again.
        match gpu.resize(entity, 0) {
            Ok(()) => gpu.world.insert_resource(Mirror::<C>::new(entity)),
            Err(_) => drop(gpu.world.remove_resource::<Mirror<C>>()),
        }
        gpu.world.trigger(Failed { entity, error });
        Ok(())
    });
}

/// Moves rows on the device, as `(from, to)`, then resizes the tensor to `len`, and then writes rows, which are sorted.
fn send<C: Row>(gpu: &mut Gpu<'_>, tensor: Entity, moves: &[(u64, u64)], len: u64, writes: &[(u64, C)]) -> Result {
    let memory = gpu.memory(tensor.into())?;
    let row = |index: u64| TensorRange::of_elements(memory.clone(), Some(index..index + 1));
    let copies = moves.iter().map(|&(from, to)| Ok(Step::copy(row(from)?, row(to)?))).collect::<Result<_>>()?;
    gpu.world.resource_mut::<Requests>().copy("move rows", copies);
    if memory.size != len * size_of::<C>() as u64 {
        gpu.resize(tensor, len)?;
    }
    for neighbours in writes.chunk_by(|(a, _), (b, _)| a + 1 == *b) {
        let first = neighbours[0].0;
        let values: Vec<C> = neighbours.iter().map(|&(_, row)| row).collect();
        gpu.write(View::new(tensor, first..first + values.len() as u64), &values)?;
    }
    Ok(())
}

/// Gives each entity its row, unless the host has changed it since that went up.
fn download<C: Row>(
    arrived: On<ReadbackArrived>,
    mirror: Option<ResMut<Mirror<C>>>,
    mut components: Query<&mut C, Allow<Disabled>>,
    now: SystemChangeTick,
) {
    let (Some(mut mirror), Ok(values)) = (mirror, arrived.values::<C>()) else { return };
    mirror.layouts.retain(|layout| layout.tick >= arrived.tick());
    let Some(layout) = mirror.layouts.pop_front_if(|layout| layout.tick == arrived.tick()) else { return };
    for (&entity, value) in layout.entities.iter().zip(values) {
        if let Ok(mut component) = components.get_mut(entity)
            && !component.last_changed().is_newer_than(layout.uploaded_at, now.this_run())
        {
            *component.bypass_change_detection() = *value;
        }
    }
}
