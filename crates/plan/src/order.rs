//! The serial order: always the earliest request whose edges are met.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// One request to be ordered. Edges are indices into the same list.
#[derive(Clone, Debug, Default)]
pub struct Runnable {
    /// The lower goes first, where edges allow.
    pub rank: u64,
    /// What must come first.
    pub after: Vec<usize>,
    /// Whether its own edges give way when nothing else can go.
    pub yields: bool,
}

/// The outcome of [`serial_order`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ordered {
    /// Every request that is in no cycle.
    pub order: Vec<usize>,
    /// The members of each cycle: each is after the next, and the last after the first.
    pub cycles: Vec<Vec<usize>>,
}

/// Orders `requests`. Those behind a cycle are ordered as if the cycle had run.
pub fn serial_order(requests: &[Runnable]) -> Ordered {
    let mut followers = vec![Vec::new(); requests.len()];
    for (index, request) in requests.iter().enumerate() {
        for &earlier in &request.after {
            followers[earlier].push(index);
        }
    }
    let mut unmet: Vec<usize> = requests.iter().map(|request| request.after.len()).collect();
    let entry = |index: usize| Reverse((requests[index].rank, index));
    let mut ready: BinaryHeap<_> = (0..requests.len()).filter(|&i| unmet[i] == 0).map(entry).collect();
    let mut done = vec![false; requests.len()];
    let mut first_open = 0;
    let mut outcome = Ordered::default();

    while first_open < requests.len() {
        if done[first_open] {
            first_open += 1;
            continue;
        }
        let mut cycle = Vec::new();
        let next = ready.pop().map(|Reverse((_, index))| index).or_else(|| {
            cycle = cycle_behind(first_open, requests, &done);
            cycle.iter().copied().filter(|&index| requests[index].yields).min()
        });
        let finished = if next.is_some() { next.as_slice() } else { &cycle };
        for &index in finished {
            done[index] = true;
        }
        for &follower in finished.iter().flat_map(|&index| &followers[index]) {
            unmet[follower] -= 1;
            if unmet[follower] == 0 && !done[follower] {
                ready.push(entry(follower));
            }
        }
        match next {
            Some(index) => outcome.order.push(index),
            None => outcome.cycles.push(cycle),
        }
    }
    outcome
}

/// Follows unmet edges from `start` until they loop, which they must when nothing is ready.
fn cycle_behind(start: usize, requests: &[Runnable], done: &[bool]) -> Vec<usize> {
    let mut position = rustc_hash::FxHashMap::default();
    let mut path = Vec::new();
    let mut current = start;
    loop {
        if let Some(first) = position.insert(current, path.len()) {
            return path.split_off(first);
        }
        path.push(current);
        current = requests[current].after.iter().copied().find(|&i| !done[i]).unwrap_or(current);
    }
}
