//! Decides which requests start in this tick, and gives them their staging memory.
//!
//! One that cannot start is held, and holds back every later one that may conflict with it.

use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::entity::{EntityHashMap, EntityHashSet};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tickgraph_plan::{Origin, Request as _, Touched};
use tickgraph_vulkan::Lane;

use super::{CHUNK_BYTES, Request, Staging, Target, Task, Transfer};
use crate::context::Context;
use crate::memory::{TensorRange, Use};
use crate::{Error, Memory, Result};

enum Verdict {
    Start,
    Hold,
    Refuse(Error),
}

pub(crate) struct Admission<'a> {
    pub context: &'a Context,
    pub staging: &'a mut Staging,
    /// Whether another tick may be in flight.
    pub has_room: bool,
    /// Whether some tensor's address has been handed out.
    pub has_addresses: bool,
    /// The requests that start, in serial order.
    pub started: Vec<Request>,
    /// Requests that failed in this tick, before admission too.
    pub refused: Vec<(Request, Error)>,
    /// Why staging memory could not be allocated.
    pub shortage: Option<Error>,
}

impl Admission<'_> {
    /// Leaves the held requests in `queue`. If an every-tick run cannot start, they all skip, and are returned.
    pub fn admit(&mut self, queue: &mut Vec<Request>) -> Vec<Request> {
        let is_every_tick = |request: &Request| matches!(request.origin, Origin::EveryTick(_));
        let mut verdicts = self.judge(queue);
        let mut skipped = Vec::new();
        if queue.iter().zip(&verdicts).any(|(run, verdict)| is_every_tick(run) && matches!(verdict, Verdict::Hold)) {
            skipped.extend(queue.extract_if(.., |request| is_every_tick(request)));
            verdicts = self.judge(queue);
        }

        if verdicts.iter().all(|verdict| matches!(verdict, Verdict::Start)) {
            std::mem::swap(queue, &mut self.started);
        }
        for (request, verdict) in std::mem::take(queue).into_iter().zip(verdicts) {
            match verdict {
                Verdict::Start => self.started.push(request),
                Verdict::Hold => queue.push(request),
                Verdict::Refuse(error) => self.refused.push((request, error)),
            }
        }
        self.move_uploads_to_their_queues();
        if self.started.iter().filter_map(Request::node).any(|node| !node.steps.downloads.is_empty()) {
            queue.splice(..0, self.add_downloads());
        }
        if self.context.options.poison_scratch {
            self.poison_scratch();
        }
        skipped
    }

    fn judge(&mut self, queue: &mut [Request]) -> SmallVec<[Verdict; 8]> {
        let device_error = self.context.working_device().err();
        let mut held_back = Touched::default();
        let mut held = EntityHashSet::new();
        let mut failed: EntityHashMap<Error> =
            self.refused.iter().filter_map(|(request, error)| Some((request.sequence()?, error.clone()))).collect();

        let mut verdicts = SmallVec::with_capacity(queue.len());
        for request in queue {
            let cause = request.after().iter().find_map(|earlier| failed.get(earlier)).or(device_error.as_ref());
            let mut verdict = match (request.readiness(), cause) {
                (Some(Err(error)), _) => Verdict::Refuse(error),
                (_, Some(error)) => Verdict::Refuse(error.clone()),
                (None, _) => Verdict::Hold,
                _ if !self.has_room || held_back.blocks(request) => Verdict::Hold,
                _ if request.after().iter().any(|earlier| held.contains(earlier)) => Verdict::Hold,
                _ => self.reserve(request).unwrap_or_else(|error| {
                    // A write that finds no memory stays queued, and the tick reports why.
                    self.shortage = Some(error.clone());
                    if request.is_write() { Verdict::Hold } else { Verdict::Refuse(error) }
                }),
            };
            match &mut verdict {
                Verdict::Hold => {
                    held_back.add(request, self.has_addresses);
                    held.extend(request.sequence());
                }
                // Merged runs are each blamed once they have been taken apart.
                Verdict::Refuse(error) if !request.is_merged() => {
                    *error = request.label().blame(error.clone());
                    failed.extend(request.sequence().map(|sequence| (sequence, error.clone())));
                }
                _ => {}
            }
            verdicts.push(verdict);
        }
        verdicts
    }

    /// Finds staging memory for a request. It is held if work in flight must give some back first.
    fn reserve(&mut self, request: &mut Request) -> Result<Verdict> {
        if request.staged.is_none() && request.staging_bytes() > 0 {
            request.staged = self.staging.take(self.context.working_device()?, request.staging_bytes())?;
            return Ok(if request.staged.is_some() { Verdict::Start } else { Verdict::Hold });
        }
        Ok(Verdict::Start)
    }

    /// An upload goes on the queue of the last run behind it that lists its tensor for uploading.
    fn move_uploads_to_their_queues(&mut self) {
        let mut lanes = FxHashMap::default();
        for request in self.started.iter_mut().rev() {
            match &request.task {
                Task::Run(node, _) if node.lane != Lane::MAIN => {
                    for range in &node.steps.uploads {
                        lanes.entry(range.memory.id).or_insert(node.lane);
                    }
                }
                Task::Transfer(used, Transfer::Upload { .. }) if let Some(&lane) = lanes.get(&used.memory().id) => {
                    request.move_to(lane);
                }
                _ => {}
            }
        }
    }

    /// Adds the downloads that the runs list, and returns those that find no room.
    ///
    /// Downloads only prefetch, so they go last, where they can be gathered. But they do not go behind a run that waits
    /// for the host program, which may be waiting for them.
    fn add_downloads(&mut self) -> Vec<Request> {
        let mut downloads = Vec::new();
        let mut held = Vec::new();
        let with_room = Vec::with_capacity(self.started.len() + 4);
        for request in std::mem::replace(&mut self.started, with_room) {
            if request.host_sync().is_some() {
                self.started.append(&mut downloads);
            }
            let wanted = request.node().into_iter().flat_map(|node| &node.steps.downloads);
            for piece in wanted.filter(|range| range.memory.has_host_copy()).flat_map(|range| range.pieces(CHUNK_BYTES))
            {
                let mut download = Request::transfer(piece, Transfer::Download(Target::HostCopy), 0);
                download.move_to(request.lane);
                download.promise = request.promise.as_ref().map(|promise| promise.another());
                match self.reserve(&mut download).unwrap_or_else(Verdict::Refuse) {
                    Verdict::Start => downloads.push(download),
                    Verdict::Hold => held.push(download),
                    Verdict::Refuse(error) => self.refused.push((download, request.label().blame(error))),
                }
            }
            self.started.push(request);
        }
        self.started.append(&mut downloads);
        held
    }

    /// Pooled tensors are left to the recording, which knows when each gets its memory.
    fn poison_scratch(&mut self) {
        let mut seen = FxHashSet::default();
        let mut fills = Vec::new();
        for memory in self.started.iter().filter_map(Request::node).flat_map(|node| node.steps.uses()).map(Use::memory)
        {
            let has_own_buffer = memory.spec.memory == Memory::Scratch && memory.image.is_none() && !memory.is_pooled();
            if has_own_buffer && seen.insert(memory.id) && !memory.is_awaited.swap(false, Relaxed) {
                fills.push(Request::transfer(TensorRange::words_from(memory.clone(), 0), Transfer::Fill(u32::MAX), 0));
            }
        }
        self.started.splice(..0, fills);
    }
}
