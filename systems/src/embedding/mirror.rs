//! Mirrored components: the entities that carry one are the rows of a tensor.
//!
//! Rows stay dense: the last moves into the place of one that goes. Each read-back is matched with
//! the rows as they were in its tick, so results reach the right entities whatever has happened since.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;

use bevy_ecs::change_detection::Tick as ChangeTick;
use bevy_ecs::component::Mutable;
use bevy_ecs::entity::EntityHashMap;
use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemChangeTick;
use bytemuck::Pod;

use crate::tick::{Mode, Pass};
use crate::{Error, Failed, Gpu, GpuWorld, Memory, Readback, ReadbackArrived, Tensor, Tick, TickSystems, View};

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

/// The rows of one tick.
struct Layout {
    tick: u64,
    entities: Arc<Vec<Entity>>,
    uploaded_at: ChangeTick,
}

#[derive(Default)]
struct Rows {
    entities: Arc<Vec<Entity>>,
    row_of: EntityHashMap<usize>,
}

impl Rows {
    /// Takes out `gone` and puts in `new`. Gives the rows that move, as `(from, to)`.
    fn rearrange(&mut self, gone: &[Entity], new: &[Entity]) -> Vec<(u64, u64)> {
        let entities = Arc::make_mut(&mut self.entities);
        let mut holes: Vec<_> = gone.iter().filter_map(|entity| self.row_of.remove(entity)).collect();
        holes.sort_unstable_by(|a, b| b.cmp(a));
        for &entity in new {
            let row = holes.pop().unwrap_or_else(|| {
                entities.push(entity);
                entities.len() - 1
            });
            entities[row] = entity;
            self.row_of.insert(entity, row);
        }

        let len = entities.len() - holes.len();
        let stranded = (len..entities.len()).filter(|&row| self.row_of.get(&entities[row]) == Some(&row));
        let moves: Vec<_> = stranded.zip(holes.into_iter().filter(|&hole| hole < len)).collect();
        for &(from, to) in &moves {
            entities[to] = entities[from];
            self.row_of.insert(entities[to], to);
        }
        entities.truncate(len);
        moves.into_iter().map(|(from, to)| (from as u64, to as u64)).collect()
    }
}

impl Gpu<'_> {
    /// Makes the entities with a `C` the rows of a tensor, and gives that tensor. It is exactly as
    /// long as there are such entities. Asking again gives the same one.
    ///
    /// Rows that the host changed go up before each tick, and all rows come back after it, some ticks
    /// later. If both sides wrote a row, the host's whole row wins. Results do not count as changes
    /// for Bevy's `Changed`. Entities may be `Disabled`, but not hidden by a disabling component of your own.
    pub fn mirror<C: Component<Mutability = Mutable> + Pod>(&mut self) -> crate::Result<Entity> {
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
            mirror.into_iter().for_each(|mut mirror| mirror.gone.push(removal.entity));
        });
        let (rows, gone, layouts) = Default::default();
        self.world.insert_resource(Mirror::<C> {
            tensor,
            rows,
            gone,
            uploaded_at: None,
            layouts,
            component: PhantomData,
        });
        Ok(tensor)
    }

    /// The entity in each row of the [`mirror`](Self::mirror) of `C`, as of the last tick.
    pub fn mirrored_entities<C: Component<Mutability = Mutable> + Pod>(&self) -> &[Entity] {
        self.world.get_resource::<Mirror<C>>().map_or(&[], |mirror| &mirror.rows.entities)
    }
}

type Components<C> = QueryState<(Entity, Ref<'static, C>), Allow<Disabled>>;

fn upload<C: Row>(world: &mut World, components: &mut Components<C>) {
    let now = world.increment_change_tick();
    let Some(since) = world.get_resource::<Mirror<C>>().map(|mirror| mirror.uploaded_at) else { return };
    let is_changed =
        |component: &Ref<'_, C>| since.is_none_or(|since| component.last_changed().is_newer_than(since, now));
    let changed: Vec<_> =
        components.iter(world).filter(|(_, row)| is_changed(row)).map(|(entity, row)| (entity, *row)).collect();
    let &Pass { mode, tick, .. } = world.resource();
    let tensor = world.resource::<Mirror<C>>().tensor;
    let last_readback = world.get::<Readback>(tensor).map(|readback| readback.made_at);

    let Mirror { rows, gone, uploaded_at, layouts, .. } = world.resource_mut::<Mirror<C>>().into_inner();
    let old_len = rows.entities.len();
    // One that lost the component and got it back keeps its row.
    if !gone.is_empty() {
        let back: bevy_ecs::entity::EntityHashSet = changed.iter().map(|&(entity, _)| entity).collect();
        gone.retain(|entity| !back.contains(entity));
    }
    let mut places: Vec<_> = changed.iter().map(|(entity, _)| rows.row_of.get(entity).copied()).collect();
    let new: Vec<_> =
        changed.iter().zip(&places).filter(|(_, place)| place.is_none()).map(|(&(entity, _), _)| entity).collect();
    let mut moves = Vec::new();
    if !gone.is_empty() || !new.is_empty() {
        moves = rows.rearrange(&std::mem::take(gone), &new);
        places = changed.iter().map(|(entity, _)| rows.row_of.get(entity).copied()).collect();
    }
    *uploaded_at = Some(now);
    if mode != Mode::Catchup {
        layouts.pop_back_if(|layout| Some(layout.tick) != last_readback);
        layouts.push_back(Layout { tick, entities: rows.entities.clone(), uploaded_at: now });
    }

    let len = rows.entities.len();
    let mut writes: Vec<_> =
        places.into_iter().zip(&changed).filter_map(|(place, (_, row))| Some((place? as u64, *row))).collect();
    writes.sort_unstable_by_key(|&(place, _)| place);
    let send = |mut gpu: Gpu<'_>| {
        gpu.move_elements(tensor, &moves)?;
        if len != old_len {
            gpu.resize(tensor, len as u64)?;
        }
        writes.chunk_by(|(a, _), (b, _)| a + 1 == *b).try_for_each(|run| {
            let values: Vec<C> = run.iter().map(|&(_, row)| row).collect();
            gpu.write(View::new(tensor, run[0].0..run[0].0 + run.len() as u64), &values)
        })
    };
    if let Err(error) = world.gpu().and_then(send) {
        start_over::<C>(world, error);
    }
}

/// After a failure the rows cannot be trusted, so the next tick sends all of the host's again.
fn start_over<C: Row>(world: &mut World, error: Error) {
    let mut mirror = world.resource_mut::<Mirror<C>>();
    let entity = mirror.tensor;
    (mirror.rows, mirror.uploaded_at, mirror.layouts) = Default::default();
    if world.gpu().and_then(|mut gpu| gpu.resize(entity, 0)).is_err() {
        world.remove_resource::<Mirror<C>>();
    }
    world.trigger(Failed { entity, error });
}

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
