//! The tick: one schedule, with one system for each phase.

mod abandon;
pub(crate) mod allocate;
pub(crate) mod compile;
pub(crate) mod invalidate;
mod plan;
mod read_back;
pub(crate) mod reclaim;
mod record;
pub(crate) mod retire;
mod submit;
mod sync;
mod upload;

use bevy_ecs::prelude::*;
use bevy_ecs::resource::IsResource;
use bevy_ecs::schedule::{ScheduleLabel, SingleThreadedExecutor};
use tickgraph_vulkan::RecordOptions;

use crate::context::Context;
use crate::embedding::clock::{ClockState, write_clock};
use crate::embedding::readback::SpareMemory;
use crate::embedding::reload::reload;
use crate::graph::{Graph, hooks};
use crate::stats::Counters;
use crate::traffic::{Convoys, InFlight, Replays, Request, Requests, Shipment, Staging};
use crate::{Barriers, Error, Options};

/// The schedule of one tick, which [`Gpu::tick`](crate::Gpu::tick) runs.
///
/// Blocking calls run it too, as often as they need, but without the every-tick sequences.
#[derive(ScheduleLabel, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tick;

/// The phases of [`Tick`], in order, for other systems to go between.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TickSystems {
    /// Takes in the results of work that has finished.
    Retire,
    /// Links again what has changed, and all that uses it.
    Invalidate,
    /// Gives new tensors their memory.
    Allocate,
    /// Matches compiled shaders against their algorithms, and updates each [`Status`](crate::Status).
    Compile,
    /// Orders the requests, and decides which of them start.
    Plan,
    /// Copies host writes to staging memory.
    Upload,
    /// Finds or records the command buffers.
    Record,
    /// Submits them.
    Submit,
    /// Reports the runs that failed during the tick.
    Sync,
    /// Lets go of what destroyed entities held.
    Reclaim,
}

/// Why the schedule is running.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    /// A tick.
    #[default]
    Tick,
    /// A tick that will be tried again if the every-tick sequences cannot start.
    Waiting,
    /// Not a tick: a blocking call is moving its requests along.
    Catchup,
}

/// What the phases of one pass through the schedule hand to each other.
#[derive(Resource, Default)]
pub(crate) struct Pass {
    pub mode: Mode,
    pub number: u64,
    /// The tick that is running or comes next, counted from 1.
    pub tick: u64,
    /// Whether another tick may be in flight.
    pub has_room: bool,
    pub started: Vec<Request>,
    pub shipments: Vec<Shipment>,
    pub skipped: bool,
    /// The every-tick runs that skipped, if the tick will try them again.
    pub put_off: Vec<Request>,
    /// Why some work could not be staged, recorded or submitted.
    pub error: Option<Error>,
}

impl Pass {
    /// The requests that have been admitted and not yet submitted.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.started.iter().chain(self.shipments.iter().flat_map(|shipment| &shipment.requests))
    }
}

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
    let context = Context::new(options)?;
    let gathering = context.device.as_ref().filter(|device| context.options.gather && device.can_gather());
    let gather = gathering.map(|device| context.shaders.gather_pipeline(device)).transpose()?;
    world.insert_resource(Replays::new(RecordOptions { gather, barriers: context.options.barriers != Barriers::None }));
    world.insert_resource(InFlight::new(&context));
    world.init_resource::<Graph>();
    world.init_resource::<Requests>();
    world.init_resource::<Convoys>();
    world.init_resource::<Staging>();
    world.insert_resource(Pass { tick: 1, ..Pass::default() });
    world.init_resource::<SpareMemory>();
    world.init_resource::<ClockState>();
    world.init_resource::<Counters>();
    let reloads = context.options.reload_shaders;
    world.insert_resource(context);

    let mut schedules = world.get_resource_or_init::<Schedules>();
    let schedule = schedules.entry(Tick);
    // A host's `multi_threaded` feature changes the default, whose wake-ups cost more than a tick.
    schedule.set_executor(SingleThreadedExecutor::new());
    {
        use TickSystems::*;
        schedule.configure_sets(
            (Retire, Invalidate, Allocate, Compile, Plan, Upload, Record, Submit, Sync, Reclaim).chain(),
        );
        schedule.add_systems((
            retire::retire.in_set(Retire),
            (write_clock, invalidate::invalidate).chain().in_set(Invalidate),
            allocate::allocate.in_set(Allocate),
            compile::compile.in_set(Compile),
            (plan::plan, read_back::read_back, plan::group).chain().in_set(Plan),
            upload::upload.in_set(Upload),
            record::record.in_set(Record),
            submit::submit.in_set(Submit),
            sync::sync.in_set(Sync),
            reclaim::reclaim.in_set(Reclaim),
        ));
        if reloads {
            schedule.add_systems(reload.after(Retire).before(Invalidate));
        }
    }
    hooks::install(world);
    Ok(())
}
