//! The tick: its phases, and the systems of each.
//!
//! Every system is listed once, in [`schedules`]. Each says by its parameters what it touches, and does nothing when its
//! queue is empty. Of its systems, [`publish`] takes the whole world because it triggers observers, and
//! [`resize`] because it inserts descriptions.

mod allocate;
mod compile;
mod destroy;
mod dispatch;
mod link;
mod plan;
mod publish;
mod resize;
mod schedules;
mod sync_host;

use std::time::Instant;

use bevy_ecs::prelude::*;
use bevy_ecs::schedule::ScheduleLabel;
pub(crate) use publish::report_failure;
pub(crate) use resize::move_to_new_memory;
pub(crate) use schedules::{SubSchedule, add_systems, seeing_disabled};

use crate::nodes::WriteCounter;
use crate::queue::{PendingSubmit, Request};
use crate::{Error, Stats};

/// The schedule of one tick, which [`Gpu::tick`](crate::Gpu::tick) runs.
///
/// Blocking calls run it too, as often as they need, but without the every-tick sequences.
#[derive(ScheduleLabel, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tick;

/// The phases of [`Tick`], in order, for other systems to go between.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TickSystems {
    /// Takes in the results of work that has finished, and updates each [`HostCopy`](crate::HostCopy).
    Retire,
    /// Resizes the outputs whose inputs have changed, and links again what has changed, and all that uses it.
    Invalidate,
    /// Gives new tensors their memory.
    Allocate,
    /// Matches compiled shaders against their algorithms, and updates each [`Status`](crate::Status).
    Compile,
    /// Orders the requests, and decides which of them start.
    Plan,
    /// Copies host writes to staging memory, unless they went straight there.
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

/// The parts of [`TickSystems::Plan`] and [`TickSystems::Sync`] that the simulation's systems go beside.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum InnerSystems {
    Admit,
    SplitSubmits,
    CountTick,
}

/// Why the schedule is running.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    /// A tick.
    #[default]
    Tick,
    /// A tick that waits for pipelines, and will be tried again if the every-tick sequences cannot start.
    Waiting,
    /// Not a tick: a blocking call is moving its requests along.
    Flush,
}

/// What the systems of [`Tick`] hand to each other.
#[derive(Resource, Default)]
pub(crate) struct TickState {
    pub mode: Mode,
    /// Whether the caller has said that this work will be repeated, so that it pays to wait for fused pipelines.
    pub is_repeating: bool,
    /// Counts the runs of the schedule, which are the ticks and the flushes.
    pub round: u64,
    /// All but those of shaders and pipelines, which the compiler threads keep.
    pub stats: Stats,
    /// Whether another tick may be in flight.
    pub has_room: bool,
    /// The requests that have been admitted, until they are split into `submits`.
    pub started: Vec<Request>,
    pub submits: Vec<PendingSubmit>,
    /// Whether the every-tick sequences could not start.
    pub skipped: bool,
    /// Their runs, if the tick will be tried again.
    pub postponed: Vec<Request>,
    /// Why some work could not be staged, recorded or submitted.
    pub error: Option<Error>,
    /// When the pools last gave back what they did not use, and whether they do so in this round.
    pub shrunk_at: Option<Instant>,
    pub shrinks_pools: bool,
    /// Tells which runs must pack their filters again.
    changes: WriteCounter,
}

impl TickState {
    /// The tick that is running or comes next, counted from 1.
    pub fn tick(&self) -> u64 {
        self.stats.ticks + 1
    }

    /// The requests that have been admitted and not yet submitted.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.started.iter().chain(self.submits.iter().flat_map(|submit| submit.requests.iter()))
    }
}
