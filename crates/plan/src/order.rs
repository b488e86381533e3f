//! The serial order: always the earliest request whose edges are met.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// How firmly an edge holds. In a cycle the weakest gives way, unless all are [`Bond::After`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bond {
    /// It is only the better order.
    Preference,
    /// The user asked for it.
    After,
    /// Data would be lost without it.
    Data,
}

/// One request to be ordered.
#[derive(Clone, Debug, Default)]
pub struct Runnable {
    /// The lower goes first, where edges allow.
    pub rank: u64,
    /// What must come first, as indices into the same list.
    pub after: Vec<(usize, Bond)>,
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
pub fn serial_order(mut requests: Vec<Runnable>) -> Ordered {
    let mut followers = vec![Vec::new(); requests.len()];
    for (index, request) in requests.iter().enumerate() {
        request.after.iter().for_each(|&(earlier, _)| followers[earlier].push(index));
    }
    let mut unmet: Vec<usize> = requests.iter().map(|request| request.after.len()).collect();
    let entry = |requests: &[Runnable], index: usize| Reverse((requests[index].rank, index));
    let mut ready: BinaryHeap<_> =
        (0..requests.len()).filter(|&i| unmet[i] == 0).map(|i| entry(&requests, i)).collect();
    let mut done = vec![false; requests.len()];
    let mut first_open = 0;
    let mut outcome = Ordered::default();

    while first_open < requests.len() {
        if done[first_open] {
            first_open += 1;
            continue;
        }
        let relieved = if let Some(Reverse((_, index))) = ready.pop() {
            done[index] = true;
            outcome.order.push(index);
            std::mem::take(&mut followers[index])
        } else {
            let cycle = cycle_behind(first_open, &requests, &done);
            let bond = |&(member, edge): &(usize, usize)| requests[member].after[edge].1;
            match cycle.iter().copied().min_by_key(bond).filter(|_| cycle.iter().any(|link| bond(link) != Bond::After))
            {
                Some((member, edge)) => {
                    let (earlier, _) = requests[member].after.remove(edge);
                    let place = followers[earlier].iter().position(|&follower| follower == member);
                    place.map(|place| followers[earlier].swap_remove(place)).into_iter().collect()
                }
                None => {
                    cycle.iter().for_each(|&(member, _)| done[member] = true);
                    outcome.cycles.push(cycle.iter().map(|&(member, _)| member).collect());
                    cycle.iter().flat_map(|&(member, _)| std::mem::take(&mut followers[member])).collect()
                }
            }
        };
        for follower in relieved {
            unmet[follower] -= 1;
            if unmet[follower] == 0 && !done[follower] {
                ready.push(entry(&requests, follower));
            }
        }
    }
    outcome
}

/// Follows unmet edges from `start` until they loop, which they must when nothing is ready. Gives
/// each member with the position of its edge to the next.
fn cycle_behind(start: usize, requests: &[Runnable], done: &[bool]) -> Vec<(usize, usize)> {
    let mut position = rustc_hash::FxHashMap::default();
    let mut path = Vec::new();
    let mut current = start;
    loop {
        if let Some(first) = position.insert(current, path.len()) {
            return path.split_off(first);
        }
        let edges = &requests[current].after;
        let edge = edges.iter().position(|&(earlier, _)| !done[earlier]).unwrap_or(0);
        path.push((current, edge));
        current = edges[edge].0;
    }
}
