//! Sorts a graph: always the earliest request whose edges are met. It also finds the cycles, and never fails.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

/// Why one request is after another, from the weakest reason to the firmest.
/// In a cycle the weakest edge gives way, unless all are [`EdgeKind::After`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EdgeKind {
    /// It is only the better order.
    Preference,
    /// The user asked for it.
    After,
    /// Data would be lost without it.
    Data,
    /// From an entry that only stands for a group of requests to each of them. It has no say in a cycle.
    Member,
}

/// One request to be ordered.
#[derive(Clone, Debug, Default)]
pub struct Vertex {
    /// The lower goes first, where edges allow.
    pub rank: u64,
    /// What must come first, as indices into the same list.
    pub after: Vec<(usize, EdgeKind)>,
}

/// The outcome of [`toposort`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sorted {
    /// Every request that is in no cycle.
    pub order: Vec<usize>,
    /// The members of each cycle: each is after the next, and the last after the first.
    pub cycles: Vec<Vec<usize>>,
}

/// Orders `requests`. Those behind a cycle are ordered as if the cycle had run.
pub fn toposort(mut requests: Vec<Vertex>) -> Sorted {
    let mut followers = vec![Vec::new(); requests.len()];
    for (index, request) in requests.iter().enumerate() {
        for &(earlier, _) in &request.after {
            followers[earlier].push(index);
        }
    }
    let mut unmet: Vec<usize> = requests.iter().map(|request| request.after.len()).collect();
    let entry = |requests: &[Vertex], index: usize| Reverse((requests[index].rank, index));
    let mut ready: BinaryHeap<_> =
        (0..requests.len()).filter(|&i| unmet[i] == 0).map(|i| entry(&requests, i)).collect();
    let mut done = vec![false; requests.len()];
    let mut first_open = 0;
    let mut search = Search::default();
    let mut outcome = Sorted::default();

    while first_open < requests.len() {
        if done[first_open] {
            first_open += 1;
            continue;
        }
        // The requests that have one unmet edge fewer after this step.
        let relieved = if let Some(Reverse((_, index))) = ready.pop() {
            done[index] = true;
            outcome.order.push(index);
            std::mem::take(&mut followers[index])
        } else {
            let cycle = search.cycle_behind(first_open, &requests, &done);
            let kind = |&(member, edge): &(usize, usize)| requests[member].after[edge].1;
            let is_mixed = cycle.iter().any(|link| matches!(kind(link), EdgeKind::Preference | EdgeKind::Data));
            match cycle.iter().copied().min_by_key(kind).filter(|_| is_mixed) {
                Some((member, edge)) => {
                    let (earlier, _) = requests[member].after.remove(edge);
                    let place = followers[earlier].iter().position(|&follower| follower == member);
                    place.map(|place| followers[earlier].swap_remove(place)).into_iter().collect()
                }
                None => {
                    outcome.cycles.push(cycle.iter().map(|&(member, _)| member).collect());
                    let mut relieved = Vec::new();
                    for (member, _) in cycle {
                        done[member] = true;
                        relieved.append(&mut followers[member]);
                    }
                    relieved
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

/// A walk along unmet edges. It carries on from where it found the last cycle, so that many cost no more than one.
#[derive(Default)]
struct Search {
    /// Each request is after the next.
    path: Vec<usize>,
    /// Where each request of the path is in it.
    positions: FxHashMap<usize, usize>,
    /// For each request that was visited, how many of its first edges are met.
    met: FxHashMap<usize, usize>,
}

impl Search {
    /// Follows unmet edges from `start` until they loop, which they must when nothing is ready. Gives
    /// each member with the position of its edge to the next.
    fn cycle_behind(&mut self, start: usize, requests: &[Vertex], done: &[bool]) -> Vec<(usize, usize)> {
        // Only the end of the path can have finished, since each request waits for the next.
        let mut current = start;
        while let Some(last) = self.path.pop() {
            self.positions.remove(&last);
            if !done[last] {
                current = last;
                break;
            }
        }
        loop {
            if let Some(first) = self.positions.insert(current, self.path.len()) {
                let cycle = self.path.split_off(first);
                for member in &cycle {
                    self.positions.remove(member);
                }
                return cycle.into_iter().map(|member| (member, self.met[&member])).collect();
            }
            self.path.push(current);
            let edges = &requests[current].after;
            let met = self.met.entry(current).or_default();
            *met += edges[*met..].iter().take_while(|&&(earlier, _)| done[earlier]).count();
            current = edges[*met].0;
        }
    }
}
