//! Submitted work, and what its end means for the host.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bevy_ecs::prelude::{Entity, Resource};
use rustc_hash::FxHashMap;
use tickgraph_vulkan::{DeviceError, LANES, Point, Submission, Submitter};

use super::{Replay, Request, Shipment, Sink, Task};
use crate::context::Context;
use crate::graph::{Cell, SequenceNode, Stretch};
use crate::{Error, ErrorKind, OpTiming, ReadbackArrived, Result, Timings};

struct Flight {
    point: Point,
    /// The pass that submitted it.
    pass: u64,
    tick: u64,
    shipment: Shipment,
    /// Destroyed tensors that a shader in it may reach through an address.
    reachable: Vec<Arc<Cell>>,
}

/// News for an entity.
pub(crate) enum Report {
    /// A run has finished, which this tick submitted.
    Finished(Entity, u64),
    /// A run has failed, which its sequence's status is to show.
    Failed(Arc<SequenceNode>, Error),
    /// Any other failure.
    Trouble(Entity, Error),
    Arrived(ReadbackArrived),
    ReadbackEnded(Entity),
    Recovered(Arc<SequenceNode>),
    Timed(Arc<SequenceNode>, Timings),
}

#[derive(Resource)]
pub(crate) struct InFlight {
    /// `None` in a world with no device.
    submitter: Option<Submitter>,
    flights: VecDeque<Flight>,
    /// How many transfers have made part of a host copy current.
    landings: u64,
    /// Until then, no sequence has a failed run to recover from.
    has_seen_failure: bool,
    /// Whether the loss of the device has been dealt with.
    pub is_abandoned: bool,
    /// Tensors whose buffers have been handed out. A shader may reach them unseen, so they outlast the work.
    pub exposed: Vec<Arc<Cell>>,
    pub reports: Vec<Report>,
}

impl InFlight {
    pub fn new(context: &Context) -> Self {
        let timeout = context.options.teardown_timeout();
        let submitter = context.device.clone().map(|device| Submitter::new(device, timeout));
        Self {
            submitter,
            flights: VecDeque::new(),
            landings: 0,
            has_seen_failure: false,
            is_abandoned: false,
            exposed: Vec::new(),
            reports: Vec::new(),
        }
    }

    pub fn shipments(&self) -> impl Iterator<Item = &Shipment> {
        self.flights.iter().map(|flight| &flight.shipment)
    }

    /// How many passes have unfinished work.
    pub fn passes(&self) -> usize {
        let later = self.flights.iter().skip(1);
        self.flights.iter().zip(later).filter(|(a, b)| a.pass != b.pass).count() + usize::from(!self.flights.is_empty())
    }

    pub fn oldest(&self) -> Option<Point> {
        self.flights.front().map(|flight| flight.point)
    }

    /// The last request that is `awaited`, and when it finishes.
    pub fn last(&self, awaited: impl Fn(&Request) -> bool) -> Option<(&Request, Point)> {
        self.flights
            .iter()
            .rev()
            .find_map(|flight| Some((flight.shipment.requests.iter().find(|request| awaited(request))?, flight.point)))
    }

    /// Submits a recorded shipment behind all that it conflicts with, or gives it back.
    pub fn submit(&mut self, shipment: Shipment, pass: u64, tick: u64) -> Result<(), (Box<Shipment>, Error)> {
        let mut waits = [0; LANES];
        for flight in self.flights.iter().filter(|flight| flight.shipment.lane != shipment.lane) {
            if shipment.requests.iter().any(|request| flight.shipment.conflicts_with(request)) {
                waits[flight.point.lane.index()] = flight.point.value;
            }
        }
        let submission = Submission {
            lane: shipment.lane,
            recordings: shipment.replays.iter().map(|replay| replay.recording.clone()).collect(),
            waits,
            host_waits: shipment.host_sync().map_or(&[], |sync| &sync.waits),
            host_signals: shipment.host_sync().map_or(&[], |sync| &sync.signals),
        };
        let submitter = self.submitter.as_mut().ok_or(ErrorKind::NoDevice);
        match submitter.and_then(|submitter| Ok(submitter.submit(submission)?)) {
            Ok(point) => self.flights.push_back(Flight { point, pass, tick, shipment, reachable: Vec::new() }),
            Err(error) => return Err((Box::new(shipment), error.into())),
        }
        Ok(())
    }

    /// Lets go of the exposed tensors that were destroyed, once all that is in flight now has finished.
    pub fn release_destroyed(&mut self) {
        for cell in self.exposed.extract_if(.., |cell| !self.is_abandoned && cell.is_superseded()) {
            self.flights.iter_mut().for_each(|flight| flight.reachable.push(cell.clone()));
        }
    }

    /// Waits for `point` for up to `timeout`. A failure shows in the next [`Self::retire`].
    pub fn wait(&mut self, point: Point, timeout: Duration) -> Result {
        self.submitter.as_mut().map_or(Ok(false), |submitter| submitter.wait(point, timeout))?;
        Ok(())
    }

    /// Lands all that has finished. If the device is lost, fails the rest, and says whether that is news.
    pub fn retire(&mut self, report_finished: bool) -> bool {
        let Some(submitter) = &mut self.submitter else { return false };
        // Any other failure to ask only puts the answer off.
        let _ = (!self.flights.is_empty()).then(|| submitter.poll());
        let is_lost = submitter.is_lost();
        self.land_finished(report_finished);
        if is_lost {
            self.fail_all(&DeviceError::Lost.into());
        }
        is_lost && !self.is_abandoned
    }

    /// Ends a request that never reached the device.
    pub fn refuse(&mut self, request: Request, error: Error) {
        if request.is_convoy() {
            let mut runs = Vec::new();
            request.disband(&mut runs);
            return runs.into_iter().for_each(|run| self.refuse(run, error.clone()));
        }
        if let Task::Upload(part, _) = &request.task
            && part.cell.is_mapped()
        {
            part.cell.host.lock().mark_stale(part.bytes.clone());
        }
        // Left unretired, the write would vouch for its bytes even if a later run was cut short on them.
        if let Some((part, _)) = request.part().filter(|_| request.is_noted) {
            part.cell.host.lock().retire_write(&part.bytes);
        }
        if request.is_write() {
            mark_written_stale(&request);
        }
        if let Task::Download(_, Sink::Event(assembly)) = &request.task
            && assembly.abandon()
        {
            self.reports.push(Report::Trouble(assembly.entity, request.label().blame(error.clone())));
        }
        // A prefetch that finds no memory takes nothing from its run, which must not seem to have failed.
        let is_harmless = matches!(request.task, Task::Download(_, Sink::HostCopy))
            && matches!(error.root_cause().kind(), ErrorKind::Device(cause) if *cause != DeviceError::Lost);
        self.settle(request, if is_harmless { Ok(()) } else { Err(error) });
    }

    fn land_finished(&mut self, report_finished: bool) {
        let mut index = 0;
        while let Some(flight) = self.flights.get(index) {
            if !self.submitter.as_ref().is_some_and(|submitter| submitter.has_finished(flight.point)) {
                index += 1;
            } else if let Some(Flight { shipment, tick, .. }) = self.flights.remove(index) {
                shipment.replays.iter().for_each(|replay| self.report_timings(replay));
                let outcomes: smallvec::SmallVec<[_; 4]> =
                    shipment.requests.iter().map(|request| self.land(request)).collect();
                if report_finished {
                    let runs = shipment.requests.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok());
                    let sequences = runs.filter_map(|(request, _)| request.node()).flat_map(SequenceNode::sequences);
                    let sequences = sequences.filter_map(|node| node.label.entity);
                    self.reports.extend(sequences.map(|entity| Report::Finished(entity, tick)));
                }
                shipment
                    .requests
                    .into_iter()
                    .zip(outcomes)
                    .for_each(|(request, outcome)| self.settle(request, outcome));
            }
        }
    }

    fn land(&mut self, request: &Request) -> Result {
        match (&request.task, &request.staged) {
            (Task::Run(node, _), codes) => {
                // While nothing lands, what a run writes is still stale from its last time.
                if node.marked_stale_at.load(Relaxed) != self.landings {
                    node.marked_stale_at.store(self.landings, Relaxed);
                    for part in node.program().into_iter().flat_map(|program| &program.written) {
                        part.cell.host.lock().mark_stale(part.bytes.clone());
                    }
                }
                if let Some(codes) = codes {
                    let codes: Vec<u32> = codes.read(bytemuck::pod_collect_to_vec)?;
                    return node.steps.error_words.iter().zip(codes).try_for_each(|(word, code)| word.check(code));
                }
            }
            (Task::Upload(part, _), _) if request.is_noted => {
                self.landings += 1;
                part.cell.host.lock().retire_write(&part.bytes);
            }
            (Task::Download(part, Sink::HostCopy), Some(staged)) => {
                self.landings += 1;
                return staged.read(|fetched| part.cell.host.lock().land(part.bytes.clone(), fetched))?;
            }
            (Task::Download(part, Sink::Inbox(inbox)), Some(staged)) => {
                self.landings += 1;
                *inbox.lock() = Some((staged.clone(), part.cell.host.lock().version()));
            }
            (Task::Download(part, Sink::Event(assembly)), Some(staged)) => {
                self.reports.extend(staged.read(|fetched| assembly.add(part, fetched))?.map(Report::Arrived));
            }
            _ => {}
        }
        Ok(())
    }

    fn report_timings(&mut self, replay: &Replay) {
        if replay.timed.is_empty() {
            return;
        }
        let levels: Vec<_> = replay.timed.iter().zip(replay.recording.times()).collect();
        for run in levels.chunk_by(|((a, first), _), ((b, second), _)| a.id == b.id && first < second) {
            let (node, mut operations) = (&run[0].0.0, Vec::<OpTiming>::new());
            let (mut places, mut left) = (FxHashMap::default(), run);
            for Stretch { steps, algorithm } in &node.stretches {
                let Some(own) = left.split_off(..left.partition_point(|((_, step), _)| *step < steps.end)) else {
                    break;
                };
                let Some((_, first)) = own.first() else { continue };
                let (index, name) = node.describe(steps.start);
                let (entity, name) = algorithm.as_ref().map_or((None, name), |label| (label.entity, label.short()));
                let place = *places.entry((index, entity, name.clone())).or_insert_with(|| {
                    operations.push(OpTiming { index, name, start: first.start, nanoseconds: 0, count: 0 });
                    operations.len() - 1
                });
                operations[place].count += 1;
                operations[place].nanoseconds += own.iter().map(|(_, time)| time.end - time.start).sum::<u64>();
            }
            self.reports.push(Report::Timed(node.clone(), Timings(operations)));
        }
    }

    fn fail_all(&mut self, error: &Error) {
        while let Some(Flight { shipment, mut reachable, .. }) = self.flights.pop_front() {
            self.exposed.append(&mut reachable);
            for request in shipment.requests {
                // It may have run in part.
                mark_written_stale(&request);
                if request.is_unbounded() {
                    self.exposed.iter().for_each(|cell| cell.host.lock().mark_stale(0..cell.size));
                }
                self.refuse(request, error.clone());
            }
        }
    }

    fn settle(&mut self, request: Request, outcome: Result) {
        let outcome = outcome.map_err(|error| request.label().blame(error));
        // A sequence that failed to link or compile shows that already.
        self.has_seen_failure |= outcome.is_err();
        let ready = request.node().filter(|node| self.has_seen_failure && node.program().is_some());
        let sequences = ready.into_iter().flat_map(SequenceNode::sequences);
        for node in sequences.filter(|node| node.shows_failed_run.load(Relaxed) || outcome.is_err()) {
            node.shows_failed_run.store(outcome.is_err(), Relaxed);
            self.reports.push(match &outcome {
                Ok(()) => Report::Recovered(node.clone()),
                Err(error) => Report::Failed(node.clone(), error.clone()),
            });
        }
        if let Some(promise) = request.promise {
            promise.settle(outcome);
        }
    }
}

fn mark_written_stale(request: &Request) {
    for step in request.node().into_iter().flat_map(|node| &node.steps.list) {
        step.for_each_part(|part, write| {
            if write {
                part.cell.host.lock().mark_stale(part.bytes.clone());
            }
        });
    }
}

impl Drop for InFlight {
    /// Submitted work finishes, and its downloads land, for handles that outlive the world.
    fn drop(&mut self) {
        self.submitter.iter_mut().for_each(Submitter::drain);
        self.land_finished(false);
        self.fail_all(&ErrorKind::NotInstalled.into());
        if self.submitter.as_ref().is_some_and(|submitter| submitter.unfinished() > 0) {
            std::mem::forget(std::mem::take(&mut self.exposed));
        }
    }
}
