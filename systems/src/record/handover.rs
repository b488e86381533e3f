//! Scratch tensors whose values must outlast a recording, and the runs of those that find no memory.

use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::entity::EntityHashMap;
use rustc_hash::FxHashMap;
use tickgraph_plan::Request as _;

use super::scratch_pool::OutOfScratch;
use crate::context::Context;
use crate::nodes::Step;
use crate::queue::{PendingSubmit, Reports, Request, unmerge};

/// Takes each scratch tensor out of the pool that one submit shares with another, or with a run that is `waiting`.
/// Gives those for which there was no memory.
pub(crate) fn keep_handed_over_scratch(
    context: &Context,
    submits: &[PendingSubmit],
    waiting: [&[Request]; 2],
) -> Vec<OutOfScratch> {
    if submits.len() < 2 && waiting.iter().all(|requests| requests.is_empty()) {
        return Vec::new();
    }
    // Each scratch tensor of this tick, with the first submit that uses it.
    let mut first_uses = FxHashMap::default();
    let mut handed_over = FxHashMap::default();
    for (index, submit) in submits.iter().enumerate() {
        let summaries = submit.requests.iter().filter_map(|request| request.node()?.summary());
        for memory in summaries.flat_map(|summary| &summary.scratch) {
            if first_uses.entry(memory.id).or_insert((memory, index)).1 != index {
                handed_over.insert(memory.id, memory);
            }
        }
    }
    for access in waiting.into_iter().filter(|_| !first_uses.is_empty()).flatten().flat_map(Request::accesses) {
        if let Some(&(memory, _)) = first_uses.get(&access.resource) {
            memory.is_awaited.store(true, Relaxed);
            handed_over.insert(memory.id, memory);
        }
    }
    let failures =
        handed_over.into_iter().filter_map(|(tensor, memory)| Some((tensor, memory.leave_pool(context).err()?)));
    failures.map(|(tensor, error)| OutOfScratch { tensor, error }).collect()
}

/// Fails the runs that use the tensor, and those that are to run after them.
pub(crate) fn refuse_users(
    OutOfScratch { tensor, error }: &OutOfScratch,
    submits: &mut [PendingSubmit],
    held: &mut Vec<Request>,
    reports: &mut Reports,
) {
    let is_user = |step: &&Step| step.uses().iter().any(|used| used.memory().id == *tensor);
    let mut failed = EntityHashMap::new();
    for requests in submits.iter_mut().map(|submit| submit.requests.requests_mut()).chain([held]) {
        unmerge(requests);
        for request in std::mem::take(requests) {
            let cause = match request.node().and_then(|node| node.steps.list.iter().find(is_user)) {
                Some(Step::Dispatch(dispatch)) => Some(dispatch.label.blame(error.clone())),
                Some(_) => Some(error.clone()),
                None => request.after().iter().find_map(|earlier| failed.get(earlier)).cloned(),
            };
            let Some(cause) = cause.map(|cause| request.label().blame(cause)) else {
                requests.push(request);
                continue;
            };
            failed.extend(request.sequence().map(|sequence| (sequence, cause.clone())));
            reports.refuse(request, &cause);
        }
    }
}
