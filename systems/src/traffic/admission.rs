//! Decides which requests start in this tick.
//!
//! One that cannot start is held, and holds back every later one that may conflict with it.

use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::prelude::Entity;
use rustc_hash::{FxHashMap, FxHashSet};

use super::claims::Claims;
use super::{CHUNK_BYTES, Origin, Request, Sink, Staging, Task};
use crate::context::Context;
use crate::graph::Part;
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
    pub exposed: bool,
    /// Why staging memory could not be allocated.
    pub shortage: &'a mut Option<Error>,
    pub started: &'a mut Vec<Request>,
    /// Requests that failed in this tick, before admission too.
    pub refused: &'a mut Vec<(Request, Error)>,
}

impl Admission<'_> {
    /// Leaves the held requests in `queue`, and gives the every-tick runs if they had to skip.
    pub fn admit(mut self, queue: &mut Vec<Request>) -> Vec<Request> {
        let is_every_tick = |request: &Request| matches!(request.origin, Origin::EveryTick(_));
        let mut verdicts = self.judge(queue);
        let must_skip = queue
            .iter()
            .zip(&verdicts)
            .any(|(request, verdict)| is_every_tick(request) && matches!(verdict, Verdict::Hold));
        let mut skipped = Vec::new();
        if must_skip {
            skipped.extend(queue.extract_if(.., |request| is_every_tick(request)));
            verdicts = self.judge(queue);
        }

        let mut held = Vec::new();
        if verdicts.iter().all(|verdict| matches!(verdict, Verdict::Start)) {
            std::mem::swap(queue, self.started);
        }
        for (request, verdict) in queue.drain(..).zip(verdicts) {
            match verdict {
                Verdict::Start => self.started.push(request),
                Verdict::Hold => held.push(request),
                Verdict::Refuse(error) => self.refused.push((request, error)),
            }
        }
        self.move_uploads_to_their_queues();
        self.add_downloads(queue);
        queue.append(&mut held);
        if self.context.options.poison_scratch {
            self.poison_scratch();
        }
        skipped
    }

    fn judge(&mut self, queue: &mut [Request]) -> smallvec::SmallVec<[Verdict; 8]> {
        let (mut claims, broken) = (Claims::default(), self.context.working_device().err());
        let mut held = FxHashSet::<Entity>::default();
        let sequence = |request: &Request| request.node().and_then(|node| node.label.entity);
        let mut failed: FxHashMap<Entity, Error> =
            self.refused.iter().filter_map(|(request, error)| Some((sequence(request)?, error.clone()))).collect();

        let mut judge = |request: &mut Request| {
            let after = request.after();
            let cause = after.iter().find_map(|entity| failed.get(entity)).cloned();
            let verdict = match (cause.or_else(|| broken.clone()), request.readiness()) {
                (_, Some(Err(error))) | (Some(error), _) => Err(error),
                (_, None) => Ok(false),
                _ if !self.has_room || claims.block(request) || after.iter().any(|entity| held.contains(entity)) => {
                    Ok(false)
                }
                // A write that finds no memory stays queued, and the tick reports why.
                _ => self.reserve(request).or_else(|error| {
                    *self.shortage = Some(error.clone());
                    if request.is_write() { Ok(false) } else { Err(error) }
                }),
            };
            match verdict {
                Ok(true) => Verdict::Start,
                Ok(false) => {
                    claims.add(request, self.exposed);
                    held.extend(sequence(request));
                    Verdict::Hold
                }
                // Each of its runs is blamed as it is disbanded.
                Err(error) if request.is_convoy() => Verdict::Refuse(error),
                Err(error) => {
                    let error = request.label().blame(error);
                    failed.extend(sequence(request).map(|entity| (entity, error.clone())));
                    Verdict::Refuse(error)
                }
            }
        };
        queue.iter_mut().map(&mut judge).collect()
    }

    /// Finds staging memory for a request, and says whether it has what it needs.
    fn reserve(&mut self, request: &mut Request) -> Result<bool> {
        if request.staged.is_none() && request.staging_bytes() > 0 {
            request.staged = self.staging.take(self.context.working_device()?, request.staging_bytes())?;
            return Ok(request.staged.is_some());
        }
        Ok(true)
    }

    fn move_uploads_to_their_queues(&mut self) {
        // The queue of the last run that names each tensor.
        let mut lanes = FxHashMap::default();
        for request in self.started.iter_mut().rev() {
            if let Some(node) = request.node().filter(|node| node.lane != tickgraph_vulkan::Lane::MAIN) {
                node.steps.uploads.iter().for_each(|part| _ = lanes.entry(part.cell.id).or_insert(node.lane));
            } else if let Task::Upload(part, _) = &request.task
                && let Some(&lane) = lanes.get(&part.cell.id)
            {
                request.move_to(lane);
            }
        }
    }

    /// Downloads only prefetch, so they go last, where they can be gathered; but not behind a run that
    /// waits for the host, which may be waiting for them. Those that find no room go to `held`.
    fn add_downloads(&mut self, held: &mut Vec<Request>) {
        if self.started.iter().filter_map(Request::node).all(|node| node.steps.downloads.is_empty()) {
            return;
        }
        let mut downloads = Vec::new();
        let room = Vec::with_capacity(self.started.len() + 4);
        for request in std::mem::replace(self.started, room) {
            if request.host_sync().is_some() {
                self.started.append(&mut downloads);
            }
            let wanted = request.node().into_iter().flat_map(|node| &node.steps.downloads);
            for (_, piece) in wanted.filter(|part| part.cell.has_host_copy()).flat_map(|part| part.pieces(CHUNK_BYTES))
            {
                let mut download = Request::transfer(Task::Download(piece, Sink::HostCopy), 0);
                download.move_to(request.lane);
                download.promise = request.promise.as_ref().map(|promise| promise.another());
                match self.reserve(&mut download) {
                    Ok(true) => downloads.push(download),
                    Ok(false) => held.push(download),
                    Err(error) => self.refused.push((download, request.label().blame(error))),
                }
            }
            self.started.push(request);
        }
        self.started.append(&mut downloads);
    }

    /// Pooled tensors are left to the recording, which knows when each gets its memory.
    fn poison_scratch(&mut self) {
        let (mut seen, mut fills) = (FxHashSet::default(), Vec::new());
        for step in self.started.iter().filter_map(Request::node).flat_map(|node| &node.steps.list) {
            step.for_each_part(|Part { cell, .. }, _| {
                if cell.memory == Memory::Scratch
                    && cell.image.is_none()
                    && !cell.is_pooled()
                    && seen.insert(cell.id)
                    && !cell.is_awaited.swap(false, Relaxed)
                {
                    let words = Part::words_from(cell.clone(), 0);
                    fills.push(Request::transfer(Task::Fill(words, u32::MAX), 0));
                }
            });
        }
        self.started.splice(..0, fills);
    }
}
