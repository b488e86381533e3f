//! The calls that block. Each waits for the device or a compiler thread, and runs a schedule to move things along.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tickgraph_plan::Request as _;
use tickgraph_vulkan::{Device, Point};

use super::Gpu;
use crate::components::{Changes, Linked};
use crate::interrupt::next_wait;
use crate::memory::TensorRange;
use crate::queue::{InFlight, Reports, Request, Requests};
use crate::shaders::{Progress, Shaders};
use crate::tick::{Mode, SubSchedule, TickState};
use crate::{Error, ErrorKind, Result, Ticket};

/// How long to wait for something that may not be what a queued request needs.
const BRIEFLY: Duration = Duration::from_millis(1);

/// Tells the requests that a call waits for.
type Awaited<'a> = &'a dyn Fn(&Request) -> bool;

/// What stands between now and some work's end. It can be waited for without the world.
pub struct Blocker(Cause);

enum Cause {
    /// The work finishes at this point.
    Running(Arc<Device>, Point),
    /// The work is queued, and the end of other work at this point may make room for it.
    NoRoom(Arc<Device>, Point),
    /// No more than this many compiler tasks had finished.
    Compiling(Arc<Progress>, u64),
}

impl Blocker {
    /// Blocks until it is worth trying again, or for `timeout`. A failure shows in the next tick.
    pub fn wait(&self, timeout: Duration) {
        match &self.0 {
            Cause::Running(device, point) => drop(device.wait(*point, timeout)),
            Cause::NoRoom(device, point) => drop(device.wait(*point, timeout.min(BRIEFLY))),
            Cause::Compiling(progress, seen) => progress.wait_past(*seen, timeout.min(BRIEFLY)),
        }
    }
}

/// The time that a blocking call has.
pub(crate) struct Deadline(Option<(Instant, Duration)>);

impl Deadline {
    pub fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.map(|timeout| (Instant::now(), timeout)))
    }

    /// How long to block before asking again, unless no time is left.
    fn left(&self) -> Result<Duration> {
        let Some((start, timeout)) = self.0 else { return next_wait(Duration::MAX) };
        next_wait(timeout.checked_sub(start.elapsed()).ok_or(ErrorKind::Timeout(timeout))?)
    }
}

impl Gpu<'_> {
    /// Ticks, but first blocks for shaders and for room, so that no every-tick sequence skips and
    /// every run is submitted. It does not wait for them to finish.
    pub fn tick_waiting(&mut self) -> Result {
        let deadline = self.deadline();
        self.settle_by(&deadline)?;
        while !self.world.resource::<InFlight>().has_room(self.context()) || self.run_schedule(Mode::Waiting)? {
            self.block_on(self.likeliest_blocker(), &deadline, &|_| true)?;
        }
        self.submit_held(&deadline)
    }

    /// Blocks until the run has ended, and gives its outcome.
    pub fn wait(&mut self, ticket: &Ticket) -> Result {
        self.wait_by(ticket, &self.deadline())
    }

    /// As [`wait`](Self::wait), but gives up after `timeout`. The run is then still pending, and can
    /// be waited for again.
    pub fn wait_timeout(&mut self, ticket: &Ticket, timeout: Duration) -> Result {
        self.wait_by(ticket, &Deadline::after(Some(timeout)))
    }

    /// Blocks until everything asked for so far has ended. It fails if the device is lost.
    pub fn finish(&mut self) -> Result {
        self.wait_for(&|_| true, &self.deadline())?;
        self.context().check_not_lost()
    }

    /// Blocks until no [`Status`](crate::Status) is pending. It submits nothing.
    pub fn settle(&mut self) -> Result {
        self.settle_by(&self.deadline())
    }

    pub(crate) fn deadline(&self) -> Deadline {
        Deadline::after(self.context().options.timeout)
    }

    /// Blocks until no request that is `awaited` is queued or in flight.
    pub(crate) fn wait_for(&mut self, awaited: Awaited<'_>, deadline: &Deadline) -> Result {
        while let Some(blocker) = self.blocker(awaited)? {
            if let Err(error) = self.block_on(blocker, deadline, awaited) {
                return if self.is_busy(awaited) { Err(error) } else { Ok(()) };
            }
        }
        Ok(())
    }

    /// Blocks until no request is held.
    pub(crate) fn submit_held(&mut self, deadline: &Deadline) -> Result {
        while !self.world.resource::<Requests>().held.is_empty() {
            self.block_on(self.likeliest_blocker(), deadline, &|_| true)?;
            self.run_schedule(Mode::Flush)?;
        }
        Ok(())
    }

    /// Submits the awaited requests if they can start, and gives what they wait for.
    pub(crate) fn blocker(&mut self, awaited: Awaited<'_>) -> Result<Option<Blocker>> {
        if self.is_queued(awaited) {
            self.run_schedule(Mode::Flush)?;
            if self.is_queued(awaited) {
                return Ok(Some(self.likeliest_blocker()));
            }
        }
        let Some(point) = self.world.resource::<InFlight>().last(awaited) else { return Ok(None) };
        Ok(self.context().device.clone().map(|device| Blocker(Cause::Running(device, point))))
    }

    /// Gives `error` to a run of the oldest submit that has one, since that is what holds up the rest. With none in
    /// flight, it goes to an awaited run, or else to an awaited transfer's tensor.
    pub(crate) fn blame_awaited(&self, awaited: Awaited<'_>, error: Error) -> Error {
        let submits = self.world.resource::<InFlight>().submits().map(|submit| submit.requests.iter());
        let oldest_run = submits.clone().find_map(|requests| {
            requests.filter(|request| request.sequence().is_some()).min_by_key(|run| !awaited(run))
        });
        let pending = submits.flatten().chain(self.world.resource::<Requests>().iter());
        let first_awaited =
            pending.filter(|request| awaited(request)).min_by_key(|request| request.sequence().is_none());
        oldest_run.or(first_awaited).map_or(error.clone(), |request| request.label().blame(error))
    }

    pub(super) fn is_busy(&self, awaited: Awaited<'_>) -> bool {
        self.is_queued(awaited) || self.world.resource::<InFlight>().last(awaited).is_some()
    }

    fn is_queued(&self, awaited: Awaited<'_>) -> bool {
        self.world.resource::<Requests>().iter().chain(self.world.resource::<TickState>().requests()).any(awaited)
    }

    fn wait_by(&mut self, ticket: &Ticket, deadline: &Deadline) -> Result {
        let waited = ticket.outcome().unwrap_or_else(|| self.wait_for(&belongs_to(ticket), deadline));
        ticket.outcome().unwrap_or_else(|| waited.and(Err(Error::invalid("the ticket belongs to another world"))))
    }

    fn settle_by(&mut self, deadline: &Deadline) -> Result {
        while !self.world.resource::<Changes>().is_settled() {
            self.allocate_after_retiring();
            SubSchedule::Prepare.run(self.world);
            if !self.world.resource::<Reports>().list.is_empty() {
                SubSchedule::Publish.run(self.world);
            }

            let changes = self.world.resource::<Changes>();
            if let Some(&first) = changes.pending.first() {
                let label = self.world.get_entity(first).ok().and_then(|entity| Linked::of(entity).label());
                let left = deadline.left().map_err(|error| label.map_or(error.clone(), |label| label.blame(error)))?;
                self.world.resource::<Shaders>().progress().wait_past(changes.compiled, left);
            }
        }
        Ok(())
    }

    /// Why a request is held, as far as can be told without a search.
    fn likeliest_blocker(&self) -> Blocker {
        let progress = self.world.resource::<Shaders>().progress();
        Blocker(match (self.context().device.clone(), self.world.resource::<InFlight>().oldest()) {
            (Some(device), Some(point)) => Cause::NoRoom(device, point),
            _ => Cause::Compiling(progress.clone(), progress.finished()),
        })
    }

    /// Waits for `blocker`, unless the deadline has passed, and takes in what has finished.
    fn block_on(&mut self, blocker: Blocker, deadline: &Deadline, awaited: Awaited<'_>) -> Result {
        let waited = deadline.left().and_then(|left| {
            match blocker.0 {
                // The submitter then knows that it has finished, and need not ask again.
                Cause::Running(_, point) => self.world.resource_mut::<InFlight>().wait(point, left)?,
                _ => blocker.wait(left),
            }
            Ok(())
        });
        SubSchedule::Retire.run(self.world);
        waited.map_err(|error| self.blame_awaited(awaited, self.context().check_not_lost().err().unwrap_or(error)))
    }
}

pub(crate) fn belongs_to(ticket: &Ticket) -> impl Fn(&Request) -> bool {
    |request| request.promise.as_ref().is_some_and(|promise| promise.is_for(ticket))
}

/// Tells the requests that the host must wait for before it reads or writes `range`.
pub(crate) fn conflicts_with_host(range: &TensorRange, write: bool) -> impl Fn(&Request) -> bool + use<> {
    let access = range.access(write);
    let is_exposed = range.memory.is_exposed();
    move |request| request.conflicts_with(&access) || (is_exposed && request.is_compiling())
}
