//! tickgraph in a Bevy app.

use bevy_app::{App, Plugin, PostUpdate};
use bevy_ecs::prelude::*;
use bevy_ecs::schedule::{InternedScheduleLabel, ScheduleLabel};

use crate::{Error, Gpu, GpuWorld, Options};

/// Installs tickgraph, and ticks it once each time a schedule runs. It needs no window or renderer.
///
/// ```
/// use bevy_app::{App, FixedUpdate};
/// use tickgraph::TickgraphPlugin;
///
/// App::new().add_plugins(TickgraphPlugin::default().in_schedule(FixedUpdate));
/// ```
///
/// By default it ticks in `PostUpdate`, never blocks, and reloads shaders when they are saved.
#[derive(Clone, Debug)]
#[must_use]
pub struct TickgraphPlugin {
    options: Options,
    schedule: InternedScheduleLabel,
    waits: bool,
}

/// The set of the plugin's tick, in the schedule that it was given. Changes made before it are in
/// that tick, and results that it takes in can be seen after it.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GpuTick;

/// A resource that is there while the plugin cannot tick: there is no device, or it has failed.
/// The app goes on.
#[derive(Resource, Clone, Debug)]
pub struct GpuFailure(Error);

impl GpuFailure {
    /// What went wrong.
    pub fn error(&self) -> &Error {
        &self.0
    }
}

impl Default for TickgraphPlugin {
    fn default() -> Self {
        Self::new(Options::default().reload_shaders(true))
    }
}

impl TickgraphPlugin {
    /// A plugin that installs tickgraph with exactly these options.
    pub fn new(options: Options) -> Self {
        Self { options, schedule: PostUpdate.intern(), waits: false }
    }

    /// Ticks in this schedule.
    pub fn in_schedule(mut self, schedule: impl ScheduleLabel) -> Self {
        self.schedule = schedule.intern();
        self
    }

    /// Blocks a frame rather than skip a tick, as [`Gpu::tick_waiting`] does.
    pub fn waiting(mut self) -> Self {
        self.waits = true;
        self
    }
}

impl Plugin for TickgraphPlugin {
    fn build(&self, app: &mut App) {
        if let Err(error) = crate::install(app.world_mut(), self.options.clone()) {
            return report(app.world_mut(), error);
        }
        let waits = self.waits;
        let tick_once = move |mut gpu: Gpu| if waits { gpu.tick_waiting() } else { gpu.tick().map(drop) };
        let tick = move |world: &mut World| match world.gpu().and_then(tick_once) {
            Ok(()) => drop(world.remove_resource::<GpuFailure>()),
            Err(error) => report(world, error),
        };
        app.add_systems(self.schedule, tick.in_set(GpuTick));
    }
}

fn report(world: &mut World, error: Error) {
    if !world.contains_resource::<GpuFailure>() {
        tracing::error!(target: "tickgraph", "{error}");
    }
    world.insert_resource(GpuFailure(error));
}
