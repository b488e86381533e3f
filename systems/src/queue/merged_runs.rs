//! Many plain runs that go through a tick as one request.
//!
//! Each request costs the host about 150 ns a tick, where a batched dispatch costs the device about 2. So runs that
//! follow each other, and that nothing can tell apart, are given one node that has all their steps. It is kept for the
//! next tick. Wherever one of them might fare differently from the others, they are [taken apart](unmerge) first.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bevy_ecs::prelude::Resource;
use parking_lot::Mutex;
use tickgraph_plan::Origin;
use tickgraph_vulkan::Lane;

use super::Request;
use crate::cache::Cache;
use crate::nodes::SequenceNode;

/// Fewer runs save less than a microsecond.
const FEWEST_MEMBERS: usize = 8;
/// A longer sequence takes so much more time than its request that a copy of its steps is a waste.
const MOST_MEMBER_STEPS: usize = 256;
/// As many as the recordings that are kept, and as their commands.
const MOST_KEPT: usize = 1024;
const MOST_KEPT_STEPS: usize = 1 << 18;
/// A node makes way for another only if the schedule has run this often without it.
const LONGEST_UNUSED: u64 = 16;

#[derive(Resource, Default)]
pub(crate) struct MergedRuns {
    /// By the ids of their first and last members. It is locked because its callers borrow nodes from the world.
    pub cache: Mutex<Cache<[u64; 2], Merged>>,
    /// Counts the runs of the schedule.
    pub now: u64,
    /// Whether every run stays alone, since the sanitizer may fail any one.
    pub is_off: bool,
    /// When unused nodes were last looked for.
    evicted_at: AtomicU64,
}

pub(crate) struct Merged {
    node: Arc<SequenceNode>,
    used_at: u64,
}

/// A run on its way to becoming a request, with whatever else its caller needs for that.
pub(crate) struct Candidate<'a, T> {
    node: &'a Arc<SequenceNode>,
    /// `None` if it must stay alone.
    pub lane: Option<Lane>,
    pub extra: T,
}

impl<'a, T> Candidate<'a, T> {
    pub fn new(node: &'a Arc<SequenceNode>, may_merge: bool, extra: T) -> Self {
        let is_plain = node.summary().is_some()
            && node.after.is_empty()
            && node.steps.error_words.is_empty()
            && node.steps.list.len() <= MOST_MEMBER_STEPS
            && node.timed.is_none()
            && !node.shows_failed_run.load(Relaxed);
        Self { node, lane: (may_merge && is_plain).then_some(node.lane), extra }
    }
}

impl MergedRuns {
    /// Calls `add` with the node of each request that `runs` come to, and the extra of its first run.
    pub fn merge<T>(&self, runs: &[Candidate<'_, T>], mut add: impl FnMut(Arc<SequenceNode>, &T)) {
        for together in runs.chunk_by(|a, b| !self.is_off && a.lane.is_some() && a.lane == b.lane) {
            if let Some(merged) = self.find_or_make(together) {
                add(merged, &together[0].extra);
                continue;
            }
            for run in together {
                add(run.node.clone(), &run.extra);
            }
        }
    }

    /// Lets go of the nodes that have lost a member.
    pub fn sweep(&mut self) {
        let is_current = |member: &Arc<SequenceNode>| !member.is_superseded.load(Relaxed);
        self.cache.get_mut().retain(|merged| merged.node.members.iter().all(is_current));
    }

    /// `None` if the runs are too few, or the nodes that are in use leave no room for another.
    fn find_or_make<T>(&self, runs: &[Candidate<'_, T>]) -> Option<Arc<SequenceNode>> {
        if runs.len() < FEWEST_MEMBERS {
            return None;
        }
        let key = [runs[0].node.id, runs[runs.len() - 1].node.id];
        let members = || runs.iter().map(|run| run.node);
        let is_wanted = |merged: &Merged| merged.node.members.iter().map(Arc::as_ptr).eq(members().map(Arc::as_ptr));
        let mut cache = self.cache.lock();
        if let Some(merged) = cache.find(&key, is_wanted) {
            merged.used_at = self.now;
            return Some(merged.node.clone());
        }

        let is_full = |cache: &Cache<_, _>| cache.len() >= MOST_KEPT || cache.weight() >= MOST_KEPT_STEPS;
        if is_full(&cache) && self.evicted_at.swap(self.now, Relaxed) != self.now {
            cache.evict(0, |merged| merged.used_at + LONGEST_UNUSED < self.now);
        }
        if is_full(&cache) {
            return None;
        }
        let node = Arc::new(SequenceNode::merged(members().cloned().collect()));
        cache.insert(key, Merged { node: node.clone(), used_at: self.now }, runs.len() + node.steps.list.len());
        Some(node)
    }
}

impl Drop for Merged {
    /// Its recordings go with it.
    fn drop(&mut self) {
        self.node.is_superseded.store(true, Relaxed);
    }
}

impl Request {
    pub fn is_merged(&self) -> bool {
        self.node().is_some_and(|node| !node.members.is_empty())
    }
}

/// Replaces each request of merged runs with one for each of them.
pub(crate) fn unmerge(requests: &mut Vec<Request>) {
    if !requests.iter().any(Request::is_merged) {
        return;
    }
    for request in std::mem::take(requests) {
        let Some(merged) = request.node().filter(|_| request.is_merged()) else {
            requests.push(request);
            continue;
        };
        for (nth, member) in (0..).zip(&merged.members) {
            let origin =
                if let Origin::Once(rank) = request.origin { Origin::Once(rank + nth) } else { request.origin };
            let promise = request.promise.as_ref().map(|promise| promise.another());
            requests.push(Request::run(member.clone(), origin, None, promise));
        }
        if let Some(promise) = request.promise {
            promise.settle(Ok(()));
        }
    }
}
