//! Adds tickgraph to a world: its resources, its systems and its observers.

use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use bevy_ecs::resource::IsResource;
use bevy_ecs::world::DeferredWorld;
use tickgraph_vulkan::RecordOptions;

use crate::components::{Changes, hooks};
use crate::context::Context;
use crate::dependencies::Dependencies;
use crate::error::Role;
use crate::queue::{InFlight, MergedRuns, Reports, Requests};
use crate::record::Recordings;
use crate::shaders::Shaders;
use crate::tick::TickState;
use crate::{Algorithm, Barriers, Error, EveryTick, GpuCommands, Options, RunOnce, Sequence, Tensor, simulation, tick};

/// Opens a device and adds tickgraph to `world`.
///
/// ```
/// # use tickgraph_systems::{GpuWorld, Options, Tensor, install};
/// let mut world = bevy_ecs::world::World::new();
/// install(&mut world, Options::default())?;
/// let tensor = world.spawn(Tensor::new(&[1_u32, 2, 3])).id();
/// world.gpu()?.tick()?;
/// assert_eq!(world.gpu()?.read::<u32>(tensor)?, [1, 2, 3]);
/// # Ok::<(), tickgraph_systems::Error>(())
/// ```
pub fn install(world: &mut World, options: Options) -> crate::Result {
    if world.contains_resource::<Context>() {
        return Err(Error::invalid("tickgraph is installed in this world already"));
    }
    // Bevy goes on looking for resources on the entities that `clear_entities` took, and panics.
    let is_cleared = |(id, entity)| world.get::<IsResource>(entity).is_none_or(|own| own.resource_component_id() != id);
    if world.resource_entities().iter().any(is_cleared) {
        return Err(Error::invalid("this world's resources went with `clear_entities`; install in a new world"));
    }

    let context = Context::new(world.id(), options)?;
    let shaders = Shaders::new(&context);
    let gathers = context.options.gather && context.device.as_ref().is_some_and(|device| device.can_gather());
    let gather = if gathers { shaders.gather_pipeline()? } else { None };
    let barriers = matches!(context.options.barriers, Barriers::Fewest | Barriers::AfterEverything);
    world.insert_resource(Recordings::new(RecordOptions { gather, barriers }));
    world.insert_resource(InFlight::new(&context));
    world.insert_resource(shaders);
    world.init_resource::<Changes>();
    world.init_resource::<Dependencies>();
    world.init_resource::<Requests>();
    world.init_resource::<MergedRuns>();
    world.resource_mut::<MergedRuns>().is_off = context.options.checks_shaders();
    world.init_resource::<Reports>();
    world.init_resource::<TickState>();
    world.insert_resource(context);
    tick::add_systems(world);
    simulation::install(world);

    world.add_observer(|on: On<Remove<Disabled>>, world: DeferredWorld| hooks::note_enabled(world, on.entity));
    world.add_observer(|on: On<Insert<RunOnce>>, world: DeferredWorld| run_once(world, on.entity));
    hooks::catch_up::<Tensor>(world, hooks::add_tensor);
    hooks::catch_up::<Algorithm>(world, |world, entity| hooks::note_change(world, entity, Role::Algorithm));
    hooks::catch_up::<Sequence>(world, |world, entity| hooks::note_change(world, entity, Role::Sequence));
    hooks::catch_up::<EveryTick>(world, hooks::note_enabled);
    hooks::catch_up::<RunOnce>(world, run_once);
    world.flush();
    Ok(())
}

/// A run that fails later shows in the entity's status.
fn run_once(mut world: DeferredWorld<'_>, sequence: Entity) {
    world.commands().gpu(move |gpu| gpu.run(sequence));
    world.commands().entity(sequence).try_remove::<RunOnce>();
}
