//! Many plain runs that travel through a tick as one request.
//!
//! Each request costs the host about 150 ns a tick, where a batched dispatch costs the device about 2.
//! So runs that follow each other, and that nothing can tell apart, are given one node that has all
//! their steps. It is kept for the next tick. Wherever one of them might fare differently from the
//! others, the convoy is disbanded first.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::prelude::Resource;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tickgraph_vulkan::Lane;

use super::{Origin, Request};
use crate::context::Context;
use crate::graph::SequenceNode;

/// Fewer runs save less than a microsecond.
const FEWEST_MEMBERS: usize = 8;
/// A longer sequence takes so much more time than its request that a copy of its steps is a waste.
const MOST_MEMBER_STEPS: usize = 256;
/// As many as the recordings that are kept, and as their commands.
const MOST_KEPT: usize = 1024;
const MOST_KEPT_STEPS: usize = 1 << 18;
/// A convoy makes way for another only if it has not been used for this many passes.
const IDLE_PASSES: u64 = 16;

/// The convoys that have been formed, by the ids of their first and last members.
#[derive(Default)]
struct Kept {
    convoys: FxHashMap<[u64; 2], Vec<Entry>>,
    count: usize,
    steps: usize,
    pass: u64,
    /// The last pass in which idle convoys were dropped.
    pruned_at: u64,
}

struct Entry {
    convoy: Arc<SequenceNode>,
    used_at: u64,
}

#[derive(Resource, Default)]
pub(crate) struct Convoys(Mutex<Kept>);

/// A run on its way to becoming a request, with whatever else its caller needs for that.
pub(crate) struct Candidate<'a, T> {
    node: &'a Arc<SequenceNode>,
    /// `None` if it must travel alone.
    lane: Option<Lane>,
    extra: T,
}

impl<'a, T> Candidate<'a, T> {
    pub fn new(node: &'a Arc<SequenceNode>, may_join: bool, extra: T) -> Self {
        let is_plain = node.program().is_some()
            && node.after.is_empty()
            && node.steps.error_words.is_empty()
            && node.steps.list.len() <= MOST_MEMBER_STEPS
            && !node.timed
            && !node.shows_failed_run.load(Relaxed);
        Self { node, lane: (may_join && is_plain).then_some(node.lane), extra }
    }

    pub fn extra(&self) -> &T {
        &self.extra
    }
}

impl Convoys {
    pub fn len(&self) -> usize {
        self.0.lock().count
    }

    /// Calls `add` with the node of each request that `runs` come to, and the extra of its first run.
    pub fn form<T>(&self, context: &Context, runs: &[Candidate<'_, T>], mut add: impl FnMut(Arc<SequenceNode>, &T)) {
        for together in runs.chunk_by(|a, b| a.lane.is_some() && a.lane == b.lane) {
            let is_long = together.len() >= FEWEST_MEMBERS;
            match is_long.then(|| self.0.lock().find_or_form(context, together)).flatten() {
                Some(convoy) => add(convoy, &together[0].extra),
                None => together.iter().for_each(|run| add(run.node.clone(), &run.extra)),
            }
        }
    }

    pub fn end_pass(&mut self) {
        self.0.get_mut().pass += 1;
    }

    /// Lets go of the convoys that have lost a member.
    pub fn sweep(&mut self) {
        self.0.get_mut().retain(|entry| !entry.convoy.members.iter().any(|member| member.is_superseded()));
    }
}

impl Kept {
    /// `None` if those that are in use leave no room for another.
    fn find_or_form<T>(&mut self, context: &Context, runs: &[Candidate<'_, T>]) -> Option<Arc<SequenceNode>> {
        let (key, members) = ([runs[0].node.id, runs[runs.len() - 1].node.id], runs.iter().map(|run| run.node));
        let is_it =
            |entry: &&mut Entry| entry.convoy.members.iter().map(Arc::as_ptr).eq(members.clone().map(Arc::as_ptr));
        let now = self.pass;
        if let Some(entry) = self.convoys.get_mut(&key).into_iter().flatten().find(is_it) {
            entry.used_at = now;
            return Some(entry.convoy.clone());
        }
        if self.is_full() && std::mem::replace(&mut self.pruned_at, now) != now {
            self.retain(|entry| entry.used_at + IDLE_PASSES >= now);
        }
        if self.is_full() {
            return None;
        }
        let convoy = Arc::new(SequenceNode::convoy(members.cloned().collect()));
        convoy.poll(context);
        (self.count, self.steps) = (self.count + 1, self.steps + weight(&convoy));
        self.convoys.entry(key).or_default().push(Entry { convoy: convoy.clone(), used_at: now });
        Some(convoy)
    }

    fn is_full(&self) -> bool {
        self.count >= MOST_KEPT || self.steps >= MOST_KEPT_STEPS
    }

    fn retain(&mut self, keep: impl Fn(&Entry) -> bool) {
        self.convoys.retain(|_, entries| {
            for Entry { convoy, .. } in entries.extract_if(.., |entry| !keep(entry)) {
                // Its recordings go with it.
                convoy.supersede();
                (self.count, self.steps) = (self.count - 1, self.steps - weight(&convoy));
            }
            !entries.is_empty()
        });
    }
}

fn weight(convoy: &SequenceNode) -> usize {
    convoy.members.len() + convoy.steps.list.len()
}

impl Request {
    pub fn is_convoy(&self) -> bool {
        self.node().is_some_and(|node| !node.members.is_empty())
    }

    /// Appends a request for each of a convoy's runs, or else itself.
    pub fn disband(self, into: &mut Vec<Self>) {
        let Some(convoy) = self.node().filter(|_| self.is_convoy()) else { return into.push(self) };
        into.extend((0..).zip(&convoy.members).map(|(nth, member)| {
            let origin = if let Origin::Once(rank) = self.origin { Origin::Once(rank + nth) } else { self.origin };
            Self {
                promise: self.promise.as_ref().map(|promise| promise.another()),
                ..Self::run(member.clone(), origin)
            }
        }));
        self.promise.into_iter().for_each(|promise| promise.settle(Ok(())));
    }
}

/// Replaces each convoy in `requests` with its runs.
pub(crate) fn disband_all(requests: &mut Vec<Request>) {
    if requests.iter().any(Request::is_convoy) {
        std::mem::take(requests).into_iter().for_each(|request| request.disband(requests));
    }
}
