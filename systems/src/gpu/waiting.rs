//! The calls that block.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tickgraph_vulkan::{Device, DeviceError, Point};

use super::Gpu;
use crate::graph::{Graph, Linked};
use crate::shaders::Progress;
use crate::tick::allocate::allocate;
use crate::tick::compile::compile;
use crate::tick::invalidate::invalidate;
use crate::tick::retire::{publish_reports, retire};
use crate::tick::{Mode, Pass};
use crate::traffic::{InFlight, Request, Requests};
use crate::{ErrorKind, Result, Ticket};

/// How long to wait for something that may not be what a queued request needs.
const GLANCE: Duration = Duration::from_millis(1);

/// What stands between now and some work's end. It can be waited for without the world.
pub struct Blocker(Obstacle);

enum Obstacle {
    /// The work finishes at this point, or if not `exact`, it is queued and this may make room for it.
    Device { device: Arc<Device>, point: Point, exact: bool },
    /// No more than this many compiler tasks had finished.
    Compiler(Arc<Progress>, u64),
}

impl Blocker {
    /// Blocks until it is worth trying again, or for `timeout`.
    pub fn wait(&self, timeout: Duration) {
        match &self.0 {
            // A failure shows in the next tick.
            Obstacle::Device { device, point, exact } => {
                drop(device.wait(*point, if *exact { timeout } else { timeout.min(GLANCE) }))
            }
            Obstacle::Compiler(progress, seen) => progress.wait_past(*seen, timeout.min(GLANCE)),
        }
    }
}

/// The time that a blocking call has.
pub(super) struct Deadline(Option<(Instant, Duration)>);

impl Deadline {
    fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.map(|timeout| (Instant::now(), timeout)))
    }

    /// The time left, unless there is none.
    fn left(&self) -> Result<Duration> {
        let Some((start, timeout)) = self.0 else { return Ok(Duration::MAX) };
        timeout.checked_sub(start.elapsed()).ok_or_else(|| ErrorKind::Timeout(timeout).into())
    }
}

impl Gpu<'_> {
    /// Ticks, but first blocks for shaders and for room, so that no every-tick sequence skips and
    /// every run is submitted. It does not wait for them to finish.
    pub fn tick_waiting(&mut self) -> Result {
        let deadline = self.deadline();
        self.settle_by(&deadline)?;
        loop {
            let most = self.context().options.ticks_in_flight;
            if self.world.resource::<InFlight>().passes() < most && !self.pass(Mode::Waiting)? {
                break;
            }
            self.pause(&deadline)?;
        }
        self.submit_held(&deadline)
    }

    /// Runs the schedule without ticking, so that mirrors are up to date, and finishes all work.
    #[doc(hidden)]
    pub fn catch_up(&mut self) -> Result {
        self.pass(Mode::Catchup).and_then(|_| self.finish())
    }

    /// Submits all that is queued, for as long as teardown may take.
    #[doc(hidden)]
    pub fn submit_before_teardown(&mut self) -> Result {
        self.pass(Mode::Catchup)?;
        self.submit_held(&Deadline::after(Some(self.context().options.teardown_timeout())))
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
        self.wait_for(&|_| true)?;
        if self.context().is_lost() { Err(DeviceError::Lost.into()) } else { Ok(()) }
    }

    /// Blocks until no [`Status`](crate::Status) is pending. It submits nothing.
    pub fn settle(&mut self) -> Result {
        self.settle_by(&self.deadline())
    }

    /// As [`settle`](Self::settle), but sequences are left to be linked later. One that grows an
    /// operation at a time would otherwise be linked anew for each.
    #[doc(hidden)]
    pub fn settle_all_but_sequences(&mut self) -> Result {
        self.world.resource_mut::<Graph>().postpones_sequences = true;
        let outcome = self.settle();
        self.world.resource_mut::<Graph>().postpones_sequences = false;
        outcome
    }

    /// Moves the run along without blocking, and gives what it waits for if it has not ended.
    #[doc(hidden)]
    pub fn advance(&mut self, ticket: &Ticket) -> Result<Option<Blocker>> {
        retire(self.world);
        Ok(self.obstacle(&belongs_to(ticket))?.map(Blocker))
    }

    /// Fails what is still queued of `ticket` with `error`, so that it cannot run after its caller has given up.
    #[doc(hidden)]
    pub fn withdraw(&mut self, ticket: &Ticket, error: &crate::Error) {
        for request in self.world.resource_mut::<Requests>().withdraw(belongs_to(ticket)) {
            self.world.resource_mut::<InFlight>().refuse(request, error.clone());
        }
        publish_reports(self.world);
    }

    /// The error for a wait on `ticket` that ran out after `timeout`.
    #[doc(hidden)]
    pub fn timed_out(&self, ticket: &Ticket, timeout: Duration) -> crate::Error {
        self.blame_awaited(&belongs_to(ticket), ErrorKind::Timeout(timeout).into())
    }

    /// How long a blocking call may take.
    #[doc(hidden)]
    pub fn timeout(&self) -> Option<Duration> {
        self.context().options.timeout
    }

    pub(super) fn deadline(&self) -> Deadline {
        Deadline::after(self.timeout())
    }

    /// Blocks until no request that is `awaited` is queued or in flight.
    pub(super) fn wait_for(&mut self, awaited: &dyn Fn(&Request) -> bool) -> Result {
        self.drive(awaited, &self.deadline())
    }

    pub(super) fn is_busy(&self, awaited: &dyn Fn(&Request) -> bool) -> bool {
        self.is_queued(awaited) || self.world.resource::<InFlight>().last(awaited).is_some()
    }

    fn is_queued(&self, awaited: &dyn Fn(&Request) -> bool) -> bool {
        self.world.resource::<Requests>().iter().chain(self.world.resource::<Pass>().requests()).any(awaited)
    }

    /// Blocks until no request is held.
    pub(super) fn submit_held(&mut self, deadline: &Deadline) -> Result {
        while !self.world.resource::<Requests>().held.is_empty() {
            self.pause(deadline)?;
            self.pass(Mode::Catchup)?;
        }
        Ok(())
    }

    /// Blocks briefly for anything to move, unless the deadline has passed.
    fn pause(&mut self, deadline: &Deadline) -> Result {
        self.block_on(self.any_obstacle(), deadline, &|_| true)
    }

    fn wait_by(&mut self, ticket: &Ticket, deadline: &Deadline) -> Result {
        let driven = ticket.outcome().unwrap_or_else(|| self.drive(&belongs_to(ticket), deadline));
        ticket
            .outcome()
            .unwrap_or_else(|| driven.and(Err(crate::Error::invalid("the ticket belongs to another world"))))
    }

    fn settle_by(&mut self, deadline: &Deadline) -> Result {
        loop {
            let graph = self.world.resource::<Graph>();
            if graph.is_linked() && graph.unpolled.is_empty() && graph.waiting.is_empty() {
                return Ok(());
            }
            if !graph.unallocated.is_empty() {
                // Finished work may hold the memory of destroyed tensors.
                retire(self.world);
            }
            invalidate(self.world);
            allocate(self.world);
            compile(self.world);
            publish_reports(self.world);
            let graph = self.world.resource::<Graph>();
            if let Some(linked) = graph.waiting.first().map(|&entity| self.world.get::<Linked>(entity)) {
                let label = linked.and_then(Linked::label);
                let left = deadline.left().map_err(|error| label.map_or(error.clone(), |label| label.blame(error)))?;
                self.context().shaders.progress().wait_past(graph.compiled, left);
            }
        }
    }

    fn drive(&mut self, awaited: &dyn Fn(&Request) -> bool, deadline: &Deadline) -> Result {
        while let Some(obstacle) = self.obstacle(awaited)? {
            if let Err(timeout) = self.block_on(obstacle, deadline, awaited) {
                return if self.is_busy(awaited) { Err(timeout) } else { Ok(()) };
            }
        }
        Ok(())
    }

    /// Submits the awaited requests if they can start, and gives what they wait for.
    fn obstacle(&mut self, awaited: &dyn Fn(&Request) -> bool) -> Result<Option<Obstacle>> {
        if self.is_queued(awaited) {
            self.pass(Mode::Catchup)?;
            if self.is_queued(awaited) {
                return Ok(Some(self.any_obstacle()));
            }
        }
        let point = self.world.resource::<InFlight>().last(awaited).map(|(_, point)| point);
        Ok(point.zip(self.context().device.clone()).map(|(point, device)| Obstacle::Device {
            device,
            point,
            exact: true,
        }))
    }

    /// The likeliest reason why a request is held.
    fn any_obstacle(&self) -> Obstacle {
        let (context, oldest) = (self.context(), self.world.resource::<InFlight>().oldest());
        match oldest.zip(context.device.clone()) {
            Some((point, device)) => Obstacle::Device { device, point, exact: false },
            None => Obstacle::Compiler(context.shaders.progress().clone(), context.shaders.progress().finished()),
        }
    }

    fn block_on(&mut self, obstacle: Obstacle, deadline: &Deadline, awaited: &dyn Fn(&Request) -> bool) -> Result {
        let left = deadline.left();
        let waited = match (obstacle, &left) {
            (_, Err(_)) => Ok(()),
            (Obstacle::Device { point, exact: true, .. }, Ok(left)) => {
                self.world.resource_mut::<InFlight>().wait(point, *left)
            }
            (other, Ok(left)) => {
                Blocker(other).wait(*left);
                Ok(())
            }
        };
        retire(self.world);
        waited.and(left.map(drop)).map_err(|error| self.blame_awaited(awaited, error))
    }

    /// Gives `error` to a run of the oldest submission that has one, since that is what holds up the rest.
    /// With none in flight, it goes to an awaited run, or else to an awaited transfer's tensor.
    fn blame_awaited(&self, awaited: &dyn Fn(&Request) -> bool, error: crate::Error) -> crate::Error {
        let is_sequence = |request: &Request| request.node().is_some_and(|node| node.label.entity.is_some());
        let shipments = || self.world.resource::<InFlight>().shipments().map(|shipment| shipment.requests.iter());
        let oldest = shipments().find_map(|all| all.filter(|run| is_sequence(run)).min_by_key(|run| !awaited(run)));
        let pending = shipments().flatten().chain(self.world.resource::<Requests>().iter());
        oldest
            .or_else(|| pending.filter(|request| awaited(request)).min_by_key(|request| !is_sequence(request)))
            .map_or(error.clone(), |request| request.label().blame(error))
    }
}

fn belongs_to(ticket: &Ticket) -> impl Fn(&Request) -> bool {
    |request| request.promise.as_ref().is_some_and(|promise| promise.is_for(ticket))
}
