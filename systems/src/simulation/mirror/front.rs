//! The calls that add a mirror and ask about its rows, and the observer that hands its results to the components.

use std::any::{TypeId, type_name};
use std::sync::Arc;

use bevy_ecs::component::Mutable;
use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemChangeTick;
use bytemuck::Pod;
use parking_lot::Mutex;

use super::components::ComponentsOf;
use super::description::{Direction, Mirror};
use super::rows::Rows;
use super::state::{Group, Member, Mirrors};
use super::upload::upload_mirrors;
use crate::error::{Label, Role};
use crate::{Error, Gpu, Readback, ReadbackArrived, Result, Tick, TickSystems};

impl Gpu<'_> {
    /// Makes the entities with a `C` the rows of a tensor, and gives that tensor. It is exactly as
    /// long as there are such entities. Asking again gives the same one, with the entities as they are then.
    ///
    /// Rows that the host changed go up before each tick, and all rows come back after it, some ticks
    /// later. If both sides wrote a row, the host's whole row wins. Results do not count as changes
    /// for Bevy's `Changed`. Entities may be `Disabled`, but not hidden by a disabling component of your own.
    ///
    /// For any other kind of mirror, call [`add_mirror`](Self::add_mirror) first.
    pub fn mirror<C: Component<Mutability = Mutable> + Pod>(&mut self) -> Result<Entity> {
        let Some(tensor) = self.mirror_of::<C>().map(|(_, member)| member.tensor) else {
            return self.add_mirror(Mirror::<C>::new());
        };
        // Within a tick, the rows must stay those that its runs were linked with.
        if self.world.resource::<Schedules>().contains(Tick) {
            upload_mirrors(self.world);
        }
        Ok(tensor)
    }

    /// Mirrors the component `C` as `mirror` says, and gives its tensor, which has its rows at once. A component can
    /// have one mirror.
    ///
    /// ```
    /// # use bevy_ecs::prelude::*;
    /// # use tickgraph_systems::{GpuWorld, Mirror, Options, install};
    /// # #[derive(Component, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)] #[repr(C)] struct Heat(f32);
    /// # #[derive(Component, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)] #[repr(C)] struct Thermostat(f32);
    /// # let mut world = World::new();
    /// # install(&mut world, Options::default().without_device())?;
    /// let mut gpu = world.gpu()?;
    /// let heat = gpu.add_mirror(Mirror::<Heat>::new().to_host())?;
    /// let thermostats = gpu.add_mirror(Mirror::<Thermostat>::new().with_rows_of::<Heat>().to_device())?;
    /// # Ok::<(), tickgraph_systems::Error>(())
    /// ```
    pub fn add_mirror<C: Component<Mutability = Mutable> + Pod>(&mut self, mirror: Mirror<C>) -> Result<Entity> {
        let shared_group = self.check_mirror(&mirror)?;
        let is_first = !self.world.contains_resource::<Mirrors>();
        let mut schedules = self.world.resource_mut::<Schedules>();
        let schedule =
            schedules.get_mut(Tick).ok_or_else(|| Error::invalid("a system inside the tick cannot add a mirror"))?;
        if is_first {
            schedule.add_systems(upload_mirrors.after(TickSystems::Retire).before(TickSystems::Invalidate));
        }

        let Mirror { tensor, direction, key, .. } = mirror;
        let tensor = self.world.spawn(tensor).id();
        if direction != Direction::ToDevice {
            self.world.entity_mut(tensor).insert(Readback::every(1, tensor)).observe(
                move |arrived: On<ReadbackArrived>,
                      components: Query<&mut C, Allow<Disabled>>,
                      ticks: SystemChangeTick| {
                    download(&arrived, direction, components, ticks);
                },
            );
        }
        let removed = Arc::<Mutex<Vec<Entity>>>::default();
        let list = removed.clone();
        let member = Member {
            component: TypeId::of::<C>(),
            type_path: type_name::<C>(),
            tensor,
            components: Box::new(ComponentsOf::<C>::new(self.world, direction)),
            removed,
            observer: self.world.add_observer(move |removal: On<Remove<C>>| list.lock().push(removal.entity)).id(),
            uploaded_at: None,
        };
        let groups = &mut self.world.get_resource_or_init::<Mirrors>().into_inner().groups;
        match shared_group.and_then(|index| groups.get_mut(index)) {
            Some(group) => group.members.push(member),
            None => groups.push(Group { rows: Rows::default(), key, members: vec![member] }),
        }
        upload_mirrors(self.world);
        Ok(tensor)
    }

    /// The entity in each row of the [`mirror`](Self::mirror) of `C`, as of the last tick or call of `mirror`.
    ///
    /// For values that a [`Readback`] fetched, use [`ReadbackArrived::mirrored_entities`], since rows may have moved.
    pub fn mirrored_entities<C: Component<Mutability = Mutable> + Pod>(&self) -> &[Entity] {
        self.mirror_of::<C>().map_or(&[], |(group, _)| &group.rows.entities)
    }

    /// The row of `entity` in the [`mirror`](Self::mirror) of `C`, if it has one. It is the reverse of
    /// [`mirrored_entities`](Self::mirrored_entities).
    ///
    /// ```
    /// # use bevy_ecs::prelude::*;
    /// # use tickgraph_systems::{GpuWorld, Options, install};
    /// # #[derive(Component, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)] #[repr(C)] struct Heat(f32);
    /// # let mut world = World::new();
    /// # install(&mut world, Options::default().without_device())?;
    /// let room = world.spawn(Heat(20.0)).id();
    /// let mut gpu = world.gpu()?;
    /// gpu.mirror::<Heat>()?;
    /// assert_eq!(gpu.mirrored_row::<Heat>(room), Some(0));
    /// # Ok::<(), tickgraph_systems::Error>(())
    /// ```
    pub fn mirrored_row<C: Component<Mutability = Mutable> + Pod>(&self, entity: Entity) -> Option<usize> {
        self.mirror_of::<C>()?.0.rows.row_of.get(&entity).copied()
    }

    fn mirror_of<C: Component>(&self) -> Option<(&Group, &Member)> {
        self.world.get_resource::<Mirrors>()?.members().find(|(_, member)| member.component == TypeId::of::<C>())
    }

    /// Gives the index of the group whose rows `mirror` shares, if it does.
    fn check_mirror<C: Component>(&self, mirror: &Mirror<C>) -> Result<Option<usize>> {
        let label = Label { role: Role::Tensor, entity: None, name: mirror.tensor.name.clone() };
        let refuse = |reason: String| Err(label.blame(Error::invalid(reason)));
        if self.mirror_of::<C>().is_some() {
            return refuse(format!("`{}` has a mirror already, and can have only one", type_name::<C>()));
        }
        mirror.tensor.spec.fields.check(mirror.tensor.dtype()).map_err(|error| label.blame(error))?;
        let Some((component, name)) = mirror.rows_of else { return Ok(None) };
        if mirror.key.is_some() {
            return refuse(format!("it shares the rows of `{name}`, and so cannot have a key of its own"));
        }
        match self.world.get_resource::<Mirrors>().and_then(|mirrors| mirrors.position(component)) {
            None => refuse(format!("it is to share the rows of `{name}`, which has no mirror yet")),
            found => Ok(found),
        }
    }
}

/// Gives each entity its row, unless the host has written it since that went up.
fn download<C: Component<Mutability = Mutable> + Pod>(
    arrived: &ReadbackArrived,
    direction: Direction,
    mut components: Query<&mut C, Allow<Disabled>>,
    ticks: SystemChangeTick,
) {
    let Some(rows) = arrived.rows_of(TypeId::of::<C>()).filter(|rows| rows.tensor == arrived.entity()) else { return };
    // Bytes, since a component may need a stricter alignment than the read-back's memory has.
    for (&entity, row) in rows.entities.iter().zip(arrived.bytes().chunks_exact(size_of::<C>().max(1))) {
        if let Ok(mut component) = components.get_mut(entity)
            && !direction
                .host_write(component.added(), component.last_changed())
                .is_newer_than(rows.uploaded_at, ticks.this_run())
        {
            *component.bypass_change_detection() = bytemuck::pod_read_unaligned(row);
        }
    }
}
