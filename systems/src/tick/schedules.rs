//! Puts the systems into the [`Tick`] schedule, and into the sub-schedules that run parts of it between ticks.

use bevy_ecs::entity_disabling::DefaultQueryFilters;
use bevy_ecs::prelude::*;
use bevy_ecs::schedule::{ScheduleConfigs, SingleThreadedExecutor};
use bevy_ecs::system::ScheduleSystem;

use super::allocate::allocate;
use super::compile::compile;
use super::destroy::destroy;
use super::dispatch::{count_tick, record, submit, upload};
use super::link::link;
use super::plan::{admit, split_submits};
use super::publish::publish;
use super::resize::{outputs_may_be_outdated, resize_outputs};
use super::sync_host::sync_host;
use super::{InnerSystems, Tick, TickSystems};
use crate::components::Changes;

pub(crate) fn add_systems(world: &mut World) {
    use InnerSystems::*;
    use TickSystems::*;

    // A system's parameters cost more to fetch than these conditions, and a steady tick has no changes.
    let has_changes = |changes: Res<Changes>| !changes.is_linked();
    let has_new_tensors = |changes: Res<Changes>| !changes.unallocated.is_empty();
    let systems = (
        (sync_host, publish).chain().in_set(Retire),
        (resize_outputs.run_if(outputs_may_be_outdated), seeing_disabled(world, link).run_if(has_changes))
            .chain()
            .in_set(Invalidate),
        // What was just destroyed makes room for what replaces it.
        (destroy, seeing_disabled(world, allocate)).chain().run_if(has_new_tensors).in_set(Allocate),
        seeing_disabled(world, compile).in_set(Compile),
        (admit.in_set(Admit), split_submits.in_set(SplitSubmits)).chain().in_set(Plan),
        upload.in_set(Upload),
        record.in_set(Record),
        submit.in_set(Submit),
        (publish, count_tick.in_set(CountTick)).chain().in_set(Sync),
        destroy.in_set(Reclaim),
    );
    world.init_resource::<SubSchedules>();
    let mut schedules = world.get_resource_or_init::<Schedules>();
    let schedule = schedules.entry(Tick);
    // A host's `multi_threaded` feature changes the default, whose wake-ups cost more than a tick.
    schedule.set_executor(SingleThreadedExecutor::new());
    schedule
        .configure_sets((Retire, Invalidate, Allocate, Compile, Plan, Upload, Record, Submit, Sync, Reclaim).chain());
    schedule.add_systems(systems);
}

/// Some of the tick's systems, in the tick's order, for the calls that need no more. They submit nothing.
///
/// Users' systems are not in them, so they can also run from within a tick.
#[derive(Clone, Copy)]
pub(crate) enum SubSchedule {
    /// Lands finished work, and publishes the news.
    Retire,
    /// Lands finished work and frees what it held, but triggers no observer.
    MakeRoom,
    ResizeOutputs,
    Link,
    Allocate,
    /// Takes changed algorithms and sequences as far towards ready as their shaders allow.
    Prepare,
    Publish,
    /// Frees what destroyed entities held.
    Reclaim,
}

/// Each is built when it is first needed, and taken out while it runs.
#[derive(Resource, Default)]
struct SubSchedules([Option<Box<Schedule>>; SubSchedule::Reclaim as usize + 1]);

impl SubSchedule {
    pub fn run(self, world: &mut World) {
        // An observer that it triggers may need the same one, and then builds another.
        let built = world.resource_mut::<SubSchedules>().0[self as usize].take();
        let mut schedule = built.unwrap_or_else(|| {
            let mut schedule = Box::<Schedule>::default();
            schedule.set_executor(SingleThreadedExecutor::new()).add_systems(self.systems(world));
            schedule
        });
        schedule.run(world);
        if let Some(mut schedules) = world.get_resource_mut::<SubSchedules>() {
            schedules.0[self as usize] = Some(schedule);
        }
    }

    fn systems(self, world: &mut World) -> ScheduleConfigs<ScheduleSystem> {
        let resize_outputs = || resize_outputs.run_if(outputs_may_be_outdated);
        let link = (resize_outputs(), seeing_disabled(world, link)).chain();
        match self {
            Self::Retire => (sync_host, publish).chain(),
            Self::MakeRoom => (sync_host, link, destroy).chain(),
            Self::ResizeOutputs => resize_outputs(),
            Self::Link => link,
            Self::Allocate => seeing_disabled(world, allocate),
            Self::Prepare => (link, seeing_disabled(world, compile)).chain(),
            Self::Publish => publish.into_configs(),
            Self::Reclaim => (link, destroy).chain(),
        }
    }
}

/// Makes the queries of `system` see entities with any disabling component, since a disabled tensor can still be bound.
pub(crate) fn seeing_disabled<M>(
    world: &mut World,
    system: impl IntoSystem<(), (), M>,
) -> ScheduleConfigs<ScheduleSystem> {
    let mut system = IntoSystem::into_system(system);
    // A query takes on the world's default filters when it is first initialized.
    world.try_resource_scope(|world, _: Mut<DefaultQueryFilters>| system.initialize(world));
    system.into_configs()
}
