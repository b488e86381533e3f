//! Groups a tick's requests into submits: one for each queue, unless queues wait for each other.
//!
//! Each queue keeps the serial order of its requests, and a submit waits only for submits before it.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::{Request, Touched};

/// Up to this many requests, a search is cheaper than an index.
const MOST_SCANNED: usize = 8;

/// The requests of one call of `vkQueueSubmit`, in serial order. It dereferences to them.
pub struct Submit<R> {
    queue: usize,
    requests: Vec<R>,
    /// Gathered only if another queue asks.
    touched: OnceLock<Touched>,
}

impl<R: Request> Submit<R> {
    /// Whether `request`, which is on another queue, must wait for it.
    pub fn holds_back(&self, request: &R) -> bool {
        let gather = || {
            let mut touched = Touched::default();
            for own in &self.requests {
                touched.add(own, false);
            }
            touched
        };
        self.queue != request.queue()
            && (self.len() <= MOST_SCANNED || self.touched.get_or_init(gather).blocks(request))
            && self.iter().rev().any(|own| conflict(own, request))
    }

    /// Its requests, to change or to take.
    pub fn requests_mut(&mut self) -> &mut Vec<R> {
        self.touched.take();
        &mut self.requests
    }

    fn push(&mut self, request: R) {
        if let Some(touched) = self.touched.get_mut() {
            touched.add(&request, false);
        }
        self.requests.push(request);
    }
}

impl<R> std::ops::Deref for Submit<R> {
    type Target = [R];

    fn deref(&self) -> &[R] {
        &self.requests
    }
}

/// Whether `requests` can go in one submit that waits for no other queue, as those of most ticks can.
pub fn is_one_submit<'a, R: Request + 'a>(requests: &[R], mut in_flight: impl Iterator<Item = &'a Submit<R>>) -> bool {
    let Some(queue) = requests.first().map(R::queue) else { return false };
    in_flight.all(|submit| submit.queue == queue)
        && requests.iter().all(|it| it.queue() == queue && !it.starts_submit())
}

/// Divides `requests` into submits, which are to be made in order, behind those `in_flight`.
pub fn split_submits<'a, R: Request + 'a>(
    requests: Vec<R>,
    in_flight: impl Iterator<Item = &'a Submit<R>> + Clone,
) -> SmallVec<[Submit<R>; 1]> {
    let new_submit = |requests: Vec<R>| Submit { queue: requests[0].queue(), requests, touched: OnceLock::new() };
    if is_one_submit(&requests, in_flight.clone()) {
        return smallvec![new_submit(requests)];
    }

    let mut submits = SmallVec::<[Submit<R>; 1]>::new();
    // The last submit of each queue, and for each pair of queues, how many submits the first has waited for.
    let mut open = FxHashMap::<usize, usize>::default();
    let mut awaited = FxHashMap::<[usize; 2], usize>::default();
    for request in requests {
        let mut waits_for_more = false;
        for (count, earlier) in (1..).zip(in_flight.clone().map(|submit| submit as &_).chain(&submits)) {
            if earlier.holds_back(&request) {
                let known = awaited.entry([request.queue(), earlier.queue]).or_default();
                waits_for_more |= count > *known;
                *known = count.max(*known);
            }
        }
        match open.get(&request.queue()) {
            // A request that must wait for more starts a new submit, so that the work before it is not held up.
            Some(&index) if !waits_for_more && !request.starts_submit() => submits[index].push(request),
            _ => {
                open.insert(request.queue(), submits.len());
                submits.push(new_submit(vec![request]));
            }
        }
    }
    submits
}

fn conflict<R: Request>(first: &R, second: &R) -> bool {
    // A transfer has one access, and a run can look one up quickly.
    let (short, long) = if first.is_run() { (second, first) } else { (first, second) };
    first.is_unbounded() || second.is_unbounded() || short.accesses().any(|access| long.conflicts_with(&access))
}
