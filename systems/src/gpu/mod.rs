//! The front through which the host ticks, asks for runs, and reads and writes tensors.
//!
//! It queues requests and waits. All else is done by systems, which it reaches only by running [`Tick`] or one of its
//! [sub-schedules](crate::tick::SubSchedule).

mod data;
mod entities;
mod inspect;
mod waiting;

use bevy_ecs::prelude::{Commands, World};
use smallvec::SmallVec;
use tickgraph_vulkan::HostSemaphore;
pub use waiting::Blocker;
pub(crate) use waiting::{Deadline, belongs_to, conflicts_with_host};

use crate::context::Context;
use crate::queue::{Candidate, HostSync, MergedRuns, Request, Requests};
use crate::tick::{Mode, TickState};
use crate::{Error, ErrorKind, Id, Result, Tick, Ticket};

/// Gives a [`World`] its [`Gpu`].
pub trait GpuWorld {
    /// Fails unless [`install`](crate::install) has been called.
    fn gpu(&mut self) -> Result<Gpu<'_>>;
}

impl GpuWorld for World {
    fn gpu(&mut self) -> Result<Gpu<'_>> {
        // `insert_batch` leaves the commands of hooks queued, and a `RunOnce` must keep its place.
        self.flush();
        if !self.contains_resource::<Context>() {
            return Err(ErrorKind::NotInstalled.into());
        }
        Ok(Gpu { world: self })
    }
}

/// Gives systems the [`Gpu`], in order with their other commands.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use tickgraph_systems::{GpuCommands, Tensor};
/// fn reset(mut commands: Commands, tensor: Single<Entity, With<Tensor>>) {
///     let tensor = *tensor;
///     commands.gpu(move |gpu| gpu.write(tensor, &[0.0_f32; 4]));
/// }
/// ```
pub trait GpuCommands {
    /// Queues `action`. If it fails, the error is logged through `tracing`.
    fn gpu<T>(&mut self, action: impl FnOnce(&mut Gpu<'_>) -> Result<T> + Send + 'static);
}

impl GpuCommands for Commands<'_, '_> {
    fn gpu<T>(&mut self, action: impl FnOnce(&mut Gpu<'_>) -> Result<T> + Send + 'static) {
        self.queue(|world: &mut World| {
            if let Err(error) = world.gpu().and_then(|mut gpu| action(&mut gpu)) {
                tracing::error!(target: "tickgraph", "{error}");
            }
        });
    }
}

/// A world's scheduler: it ticks, runs sequences, and reads and writes tensors.
///
/// Runs, writes and resizes take effect in the order in which they are asked for. Methods that
/// block say so; the others never do.
pub struct Gpu<'w> {
    pub(crate) world: &'w mut World,
}

/// A request to run a sequence once. It converts from anything that an [`Id`] does.
#[derive(Clone, Debug)]
#[must_use]
pub struct Run {
    sequence: Id,
    sync: Option<Box<HostSync>>,
}

/// What a tick could not do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TickReport {
    /// Whether the every-tick sequences skipped it, because one of them could not start.
    pub skipped: bool,
    /// How many runs are still queued.
    pub queued_runs: usize,
}

impl Run {
    /// A plain run of `sequence`.
    pub fn new(sequence: impl Into<Id>) -> Self {
        Self { sequence: sequence.into(), sync: None }
    }

    /// Makes the run, and all later work on its queue, wait on the device for a host's semaphore.
    pub fn wait_for(mut self, semaphore: HostSemaphore) -> Self {
        self.sync.get_or_insert_default().waits.push(semaphore);
        self
    }

    /// Signals a host's semaphore once the run has finished. A run that cannot start signals nothing.
    pub fn signal(mut self, semaphore: HostSemaphore) -> Self {
        self.sync.get_or_insert_default().signals.push(semaphore);
        self
    }
}

impl<T: Into<Id>> From<T> for Run {
    fn from(sequence: T) -> Self {
        Self::new(sequence)
    }
}

impl Gpu<'_> {
    /// Asks for one run in the next tick, of the sequence as it is now.
    pub fn run(&mut self, run: impl Into<Run>) -> Result<Ticket> {
        self.run_all([run])
    }

    /// Asks for several runs, with one ticket that ends with the last and has the first failure. If
    /// one is not a sequence, none is asked for.
    pub fn run_all(&mut self, runs: impl IntoIterator<Item = impl Into<Run>>) -> Result<Ticket> {
        self.link();
        let runs = runs.into_iter().map(Into::into);
        let mut candidates = SmallVec::<[_; 4]>::with_capacity(runs.size_hint().0);
        for Run { sequence, sync } in runs {
            candidates.push(Candidate::new(self.sequence(sequence)?, sync.is_none(), sync));
        }
        let mut merged = SmallVec::<[_; 4]>::new();
        self.world.resource::<MergedRuns>().merge(&candidates, |node, sync| merged.push((node, sync.clone())));
        drop(candidates);

        let (ticket, promise) = Ticket::new();
        let mut requests = self.world.resource_mut::<Requests>();
        for (node, sync) in merged {
            requests.run_once(node, sync, promise.another());
        }
        promise.settle(Ok(()));
        Ok(ticket)
    }

    /// Takes in what has finished, and submits all that can start.
    ///
    /// It fails only if the device is lost or has no memory for commands. The failure of an entity
    /// shows in its [`Status`](crate::Status), and that of a run in its [`Ticket`] too.
    pub fn tick(&mut self) -> Result<TickReport> {
        let skipped = self.run_schedule(Mode::Tick)?;
        let queued = self.world.resource::<Requests>().iter().filter_map(Request::node);
        Ok(TickReport { skipped, queued_runs: queued.map(|node| node.sequences().len()).sum() })
    }

    /// Runs [`Tick`], and says whether the every-tick sequences skipped.
    pub(crate) fn run_schedule(&mut self, mode: Mode) -> Result<bool> {
        let outer = std::mem::replace(&mut self.world.resource_mut::<TickState>().mode, mode);
        let ran = self.world.try_run_schedule(Tick);
        let mut state = self.world.resource_mut::<TickState>();
        state.mode = outer;
        ran.map_err(|_| Error::invalid("a system inside the tick cannot tick or block"))?;
        let outcome = state.error.take().map_or(Ok(state.skipped), Err);
        self.context().check_not_lost().and(outcome)
    }

    pub(crate) fn context(&self) -> &Context {
        self.world.resource()
    }
}
