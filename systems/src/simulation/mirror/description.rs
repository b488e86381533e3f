//! What a user says about a mirror. It is plain data, and is checked when it is added.

use std::any::{TypeId, type_name};
use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::{Component, Entity, World};
use bytemuck::Pod;

use crate::{Memory, Tensor};

/// How the component `C` is mirrored in a tensor. Pass it to [`Gpu::add_mirror`](crate::Gpu::add_mirror).
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use tickgraph_systems::{GpuWorld, Mirror, Options, install};
/// #[derive(Component, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
/// #[repr(C)]
/// struct Heat(f32);
///
/// let mut world = World::new();
/// install(&mut world, Options::default())?;
/// world.spawn(Heat(20.0));
/// let heat = world.gpu()?.add_mirror(Mirror::<Heat>::new().named("heat").to_device())?;
/// assert_eq!(world.gpu()?.read::<Heat>(heat)?[0].0, 20.0);
/// # Ok::<(), tickgraph_systems::Error>(())
/// ```
#[must_use]
pub struct Mirror<C> {
    /// Its tensor, with no rows yet.
    pub(super) tensor: Tensor,
    pub(super) direction: Direction,
    pub(super) key: Option<Key>,
    /// The component whose mirror decides the rows, and its name.
    pub(super) rows_of: Option<(TypeId, &'static str)>,
    component: PhantomData<fn() -> C>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    BothWays,
    ToDevice,
    ToHost,
}

/// What tells the entities of a mirror apart, from one run of a program to the next.
pub(super) struct Key {
    pub component: &'static str,
    /// It gives `None` for an entity that lacks the component.
    pub of: ReadKey,
}

type ReadKey = Box<dyn Fn(&World, Entity) -> Option<u64> + Send + Sync>;

impl<C: Component<Mutability = Mutable> + Pod> Mirror<C> {
    /// A mirror that goes both ways, has rows of its own and no key, and is named by the type path of `C`.
    ///
    /// ```
    /// # use {bevy_ecs::prelude::*, tickgraph_systems::Mirror};
    /// # #[derive(Component, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)] #[repr(C)] struct Heat(f32);
    /// let mirror = Mirror::<Heat>::new();
    /// ```
    pub fn new() -> Self {
        Self {
            tensor: Tensor::zeros::<C>(0).with_memory(Memory::DeviceOnly).named(type_name::<C>()),
            direction: Direction::BothWays,
            key: None,
            rows_of: None,
            component: PhantomData,
        }
    }

    /// Names its tensor. Checkpoints then stay valid when `C` is renamed or moved to another module.
    ///
    /// ```
    /// # use {bevy_ecs::prelude::*, tickgraph_systems::Mirror};
    /// # #[derive(Component, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)] #[repr(C)] struct Heat(f32);
    /// let mirror = Mirror::<Heat>::new().named("heat");
    /// ```
    pub fn named(self, name: impl Into<Cow<'static, str>>) -> Self {
        Self { tensor: self.tensor.named(name), ..self }
    }

    /// Tells its entities apart by a number from their component `K`, so that a checkpoint gives each its own row back.
    /// When a checkpoint is saved or loaded, every entity with a row must have a `K`, and a number of its own.
    ///
    /// ```
    /// # use {bevy_ecs::prelude::*, tickgraph_systems::Mirror};
    /// # #[derive(Component, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)] #[repr(C)] struct Heat(f32);
    /// #[derive(Component)]
    /// struct RoomNumber(u64);
    ///
    /// let mirror = Mirror::<Heat>::new().with_key(|room: &RoomNumber| room.0);
    /// ```
    pub fn with_key<K: Component>(self, key: impl Fn(&K) -> u64 + Send + Sync + 'static) -> Self {
        let of = Box::new(move |world: &World, entity| world.get(entity).map(&key));
        Self { key: Some(Key { component: type_name::<K>(), of }), ..self }
    }

    /// Shares the rows and the key of the mirror of `R`, which must have been added. A row then belongs to the same
    /// entity in both tensors. It starts as zeros if that entity has no `C`, and is set to zeros when it loses its `C`.
    ///
    /// ```
    /// # use {bevy_ecs::prelude::*, tickgraph_systems::Mirror};
    /// # #[derive(Component, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)] #[repr(C)] struct Heat(f32);
    /// # #[derive(Component, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)] #[repr(C)] struct Thermostat(f32);
    /// let mirror = Mirror::<Thermostat>::new().with_rows_of::<Heat>();
    /// ```
    pub fn with_rows_of<R: Component<Mutability = Mutable> + Pod>(self) -> Self {
        Self { rows_of: Some((TypeId::of::<R>(), type_name::<R>())), ..self }
    }

    /// Names a field of `C`, to be checked against shaders as [`Tensor::with_field`] says.
    ///
    /// ```
    /// # use {bevy_ecs::prelude::*, tickgraph_systems::Mirror};
    /// # #[derive(Component, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)] #[repr(C)]
    /// # struct Ball { position: [f32; 3], mass: f32 }
    /// let mirror = Mirror::<Ball>::new()
    ///     .with_field("position", |ball| &ball.position)
    ///     .with_field("mass", |ball| &ball.mass);
    /// ```
    pub fn with_field<F: Pod>(self, name: &str, field: impl FnOnce(&C) -> &F) -> Self {
        Self { tensor: self.tensor.with_field(name, field), ..self }
    }

    /// Makes it go one way, to the device. Nothing is downloaded, and what shaders write stays in the tensor.
    ///
    /// ```
    /// # use {bevy_ecs::prelude::*, tickgraph_systems::Mirror};
    /// # #[derive(Component, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)] #[repr(C)] struct Thermostat(f32);
    /// let mirror = Mirror::<Thermostat>::new().to_device();
    /// ```
    pub fn to_device(self) -> Self {
        Self { direction: Direction::ToDevice, ..self }
    }

    /// Makes it go one way, to the host. A row starts from the component's value when that is added. Later changes to
    /// the component are not uploaded, and the next result overwrites them.
    ///
    /// ```
    /// # use {bevy_ecs::prelude::*, tickgraph_systems::Mirror};
    /// # #[derive(Component, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)] #[repr(C)] struct Heat(f32);
    /// let mirror = Mirror::<Heat>::new().to_host();
    /// ```
    pub fn to_host(self) -> Self {
        Self { direction: Direction::ToHost, ..self }
    }
}

impl<C: Component<Mutability = Mutable> + Pod> Default for Mirror<C> {
    fn default() -> Self {
        Self::new()
    }
}

impl<C> fmt::Debug for Mirror<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mirror")
            .field("name", &self.tensor.name)
            .field("direction", &self.direction)
            .field("key", &self.key.as_ref().map(|key| key.component))
            .field("rows_of", &self.rows_of.map(|(_, name)| name))
            .finish()
    }
}
