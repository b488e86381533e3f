//! Submitted work, and what its end means for the host.
//!
//! Requests land in the order in which the device did them, which keeps each host copy coherent.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bevy_ecs::prelude::Resource;
use smallvec::SmallVec;
use tickgraph_plan::Request as _;
use tickgraph_vulkan::{LANES, Point, Submission, Submitter};

use super::landings::Landings;
use super::{PendingSubmit, Recorded, Report, Reports, Request, Requests, Target, Task, Transfer};
use crate::context::Context;
use crate::memory::{TensorMemory, Use};
use crate::{Error, ErrorKind, Result};

struct Submitted {
    submit: PendingSubmit,
    point: Point,
    /// The run of the schedule that submitted it, and the tick that this counts as.
    round: u64,
    tick: u64,
    /// Destroyed tensors that a shader in it may reach through an address.
    reachable: Vec<Arc<TensorMemory>>,
}

#[derive(Resource)]
pub(crate) struct InFlight {
    /// `None` in a world with no device.
    submitter: Option<Submitter>,
    submitted: VecDeque<Submitted>,
    landings: Landings,
    /// Whether the loss of the device has been dealt with.
    pub is_abandoned: bool,
    /// Tensors whose buffers have been handed out. A shader may reach them unseen, so they outlast the work.
    pub exposed: Vec<Arc<TensorMemory>>,
}

impl InFlight {
    pub fn new(context: &Context) -> Self {
        let submitter = context.device.clone().map(|device| Submitter::new(device, context.options.teardown_timeout()));
        Self {
            submitter,
            submitted: VecDeque::new(),
            landings: Landings::default(),
            is_abandoned: false,
            exposed: Vec::new(),
        }
    }

    /// Oldest first.
    pub fn submits(&self) -> impl Iterator<Item = &PendingSubmit> + Clone {
        self.submitted.iter().map(|submitted| &submitted.submit)
    }

    /// Whether the host may get one more tick ahead of the device.
    pub fn has_room(&self, context: &Context) -> bool {
        let later = self.submitted.iter().skip(1);
        let later_rounds = self.submitted.iter().zip(later).filter(|(a, b)| a.round != b.round).count();
        self.submitted.is_empty() || 1 + later_rounds < context.options.ticks_in_flight
    }

    pub fn oldest(&self) -> Option<Point> {
        self.submitted.front().map(|submitted| submitted.point)
    }

    /// When the last request that is `awaited` finishes.
    pub fn last(&self, awaited: impl Fn(&Request) -> bool) -> Option<Point> {
        self.submitted.iter().rfind(|it| it.submit.requests.iter().any(&awaited)).map(|submitted| submitted.point)
    }

    /// Hands recorded work to the device, behind all that it conflicts with. It must then be [added](Self::add).
    pub fn submit(&mut self, submit: &PendingSubmit) -> Result<Point> {
        let mut waits = [0; LANES];
        for Submitted { submit: earlier, point, .. } in &self.submitted {
            if earlier.lane != submit.lane && submit.requests.iter().any(|own| earlier.requests.holds_back(own)) {
                waits[point.lane.index()] = point.value;
            }
        }
        // A run that has semaphores is the first of its submit.
        let sync = submit.requests.first().and_then(Request::host_sync);
        let submission = Submission {
            lane: submit.lane,
            recordings: submit.recordings.iter().map(|recorded| recorded.recording.clone()).collect(),
            waits,
            host_waits: sync.map_or(&[], |sync| &sync.waits),
            host_signals: sync.map_or(&[], |sync| &sync.signals),
        };
        Ok(self.submitter.as_mut().ok_or(ErrorKind::NoDevice)?.submit(submission)?)
    }

    pub fn add(&mut self, submit: PendingSubmit, point: Point, round: u64, tick: u64) {
        self.submitted.push_back(Submitted { submit, point, round, tick, reachable: Vec::new() });
    }

    /// Lets go of the exposed tensors that were destroyed, once all that is in flight now has finished.
    pub fn release_destroyed(&mut self) {
        for memory in self.exposed.extract_if(.., |memory| !self.is_abandoned && memory.is_superseded.load(Relaxed)) {
            for submitted in &mut self.submitted {
                submitted.reachable.push(memory.clone());
            }
        }
    }

    /// Waits for `point` for up to `timeout`.
    pub fn wait(&mut self, point: Point, timeout: Duration) -> Result {
        if let Some(submitter) = &mut self.submitter {
            submitter.wait(point, timeout)?;
        }
        Ok(())
    }

    /// Asks the device what has finished, and lands it.
    pub fn retire(&mut self, reports: &mut Reports) {
        let Some(submitter) = self.submitter.as_mut().filter(|_| !self.submitted.is_empty()) else { return };
        // A loss shows on the device, and any other failure to ask only puts the answer off.
        let _ = submitter.poll();
        // Submits on different queues finish in any order.
        let is_finished = |submitted: &Submitted| submitter.has_finished(submitted.point);
        while let Some(index) = self.submitted.iter().position(is_finished)
            && let Some(Submitted { submit, tick, .. }) = self.submitted.remove(index)
        {
            for recorded in submit.recordings.iter().filter(|recorded| !recorded.timed.is_empty()) {
                report_timings(recorded, reports);
            }
            let findings = submit.findings();
            // All land before any ticket ends, since a thread that is woken may look at any of their tensors.
            let requests = submit.into_requests();
            let outcomes = requests.iter().map(|it| land(it, &findings, &mut self.landings, reports));
            let outcomes: SmallVec<[_; 4]> = outcomes.collect();
            for (request, outcome) in requests.into_iter().zip(outcomes) {
                if let (Some(node), Ok(())) = (request.node(), &outcome) {
                    reports.list.push(Report::Finished(node.entities.clone(), tick));
                }
                reports.settle(request, outcome);
            }
        }
    }

    /// Fails all that is in flight or queued, the first time that it finds the device lost.
    pub fn abandon_if_lost(&mut self, context: &Context, requests: &mut Requests, reports: &mut Reports) {
        if let (Err(lost), false) = (context.check_not_lost(), self.is_abandoned) {
            self.is_abandoned = true;
            self.retire(reports);
            self.fail_all(&lost, reports);
            reports.refuse_all(requests.withdraw(|_| true), &lost);
            reports.list.push(Report::DeviceLost);
        }
    }

    /// Fails all that is in flight, which may have run in part.
    fn fail_all(&mut self, error: &Error, reports: &mut Reports) {
        for Submitted { submit, mut reachable, .. } in self.submitted.drain(..) {
            self.exposed.append(&mut reachable);
            for request in submit.into_requests() {
                request.mark_written_stale();
                for memory in self.exposed.iter().filter(|_| request.is_unbounded()) {
                    memory.host.lock().mark_stale(0..memory.size);
                }
                reports.refuse(request, error);
            }
        }
    }
}

impl Drop for InFlight {
    /// Submitted work finishes, and its downloads land, for handles that outlive the world.
    fn drop(&mut self) {
        let Some(submitter) = &mut self.submitter else { return };
        submitter.drain();
        let has_unfinished = submitter.unfinished() > 0;
        self.retire(&mut Reports::default());
        self.fail_all(&ErrorKind::NotInstalled.into(), &mut Reports::default());
        if has_unfinished {
            // The device may still reach them.
            std::mem::forget(std::mem::take(&mut self.exposed));
        }
    }
}

/// Brings the host up to date with a request that has finished, and gives its outcome. `findings` are the sanitizer's,
/// by the id of a sequence's node.
fn land(request: &Request, findings: &[(u64, Error)], landings: &mut Landings, reports: &mut Reports) -> Result {
    match (&request.task, &request.staged) {
        (Task::Run(node, _), error_words) => {
            landings.mark_written_stale(node);
            let found = findings.iter().find(|(id, _)| *id == node.id).map(|(_, error)| error);
            let checked = found.cloned().map_or(Ok(()), Err);
            let Some(error_words) = error_words else { return checked };
            let codes: Vec<u32> = error_words.read(bytemuck::pod_collect_to_vec)?;
            for (word, code) in node.steps.error_words.iter().zip(codes) {
                // A finding may be the cause of an invalid value, but in the operator that met one it is the effect.
                if found.is_none_or(|found| found.root_cause().entity() == word.owner.entity) {
                    word.check(code)?;
                }
            }
            return checked;
        }
        (Task::Transfer(Use { range, .. }, Transfer::Upload { is_host_write: true, .. }), _) => {
            landings.add(range.memory.id);
            range.memory.host.lock().retire_write(&range.bytes);
        }
        (Task::Transfer(Use { range, .. }, Transfer::Download(target)), Some(staged)) => match target {
            Target::HostCopy => {
                landings.add(range.memory.id);
                staged.read(|fetched| range.memory.host.lock().land(range.bytes.clone(), fetched))??;
            }
            Target::Read(fetched) => {
                landings.add(range.memory.id);
                *fetched.lock() = Some((staged.clone(), range.memory.host.lock().version));
            }
            Target::Receiver(receiver) => reports.list.extend(staged.read(|fetched| receiver.receive(range, fetched))?),
        },
        _ => {}
    }
    Ok(())
}

fn report_timings(recorded: &Recorded, reports: &mut Reports) {
    let times = recorded.timed.iter().zip(recorded.recording.times());
    let (mut levels, steps): (Vec<_>, Vec<_>) = times.partition(|(timed, _)| timed.level.is_some());
    // A run ends where the sequence changes, or its steps start again.
    for run in steps.chunk_by(|(a, _), (b, _)| a.node.id == b.node.id && a.step < b.step) {
        let node = &run[0].0.node;
        let steps: Vec<_> = run.iter().map(|(timed, time)| (timed.step, time.clone())).collect();
        reports.list.push(Report::Timed(node.clone(), node.timings(&steps)));
    }
    levels.sort_by_key(|(timed, _)| timed.node.id);
    for own in levels.chunk_by(|(a, _), (b, _)| a.node.id == b.node.id) {
        let node = &own[0].0.node;
        let levels =
            own.iter().map(|(timed, time)| (timed.step, timed.level.clone().unwrap_or_default(), time.clone()));
        reports.list.push(Report::Timed(node.clone(), node.level_timings(levels)));
    }
}
