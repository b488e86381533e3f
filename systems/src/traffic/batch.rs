//! Groups a tick's requests into submissions: one for each queue, unless queues wait for each other.

use std::sync::Arc;

use smallvec::SmallVec;
use tickgraph_vulkan::{LANES, Lane};

use super::{HostSync, InFlight, Replay, Request, Task};

/// The requests of one submission, in serial order.
pub(crate) struct Batch {
    pub lane: Lane,
    pub requests: Vec<Request>,
    /// What runs them, once recorded.
    pub replays: SmallVec<[Arc<Replay>; 3]>,
}

impl Batch {
    pub fn conflicts_with(&self, request: &Request) -> bool {
        self.requests.iter().any(|own| own.conflicts_with(request))
    }

    /// The host's semaphores. A run that has some is the first of its batch.
    pub fn host_sync(&self) -> Option<&HostSync> {
        self.requests.first().and_then(host_sync)
    }
}

fn host_sync(request: &Request) -> Option<&HostSync> {
    if let Task::Run(_, sync) = &request.task { sync.as_deref() } else { None }
}

/// Moves `started` into `batches`, which are to be submitted in order.
pub(crate) fn split_into_batches(started: Vec<Request>, in_flight: &InFlight, batches: &mut Vec<Batch>) {
    let Some(lane) = started.first().map(|request| request.lane) else { return };
    let on_one_lane = in_flight.batches().all(|batch| batch.lane == lane);
    if on_one_lane && started.iter().all(|request| request.lane == lane && host_sync(request).is_none()) {
        return batches.push(Batch { lane, requests: started, replays: SmallVec::new() });
    }

    // For each lane, the open batch and what it waits for. A request that must wait for more starts
    // a new one, so that the work before it is not held up.
    let mut open: [Option<(usize, [usize; LANES])>; LANES] = [None; LANES];
    for request in started {
        let mut waits = [0; LANES];
        for (number, batch) in (1..).zip(in_flight.batches().chain(batches.iter())) {
            if batch.lane != request.lane && batch.conflicts_with(&request) {
                waits[batch.lane.index()] = number;
            }
        }
        let open = &mut open[request.lane.index()];
        match *open {
            Some((index, known))
                if host_sync(&request).is_none() && waits.iter().zip(known).all(|(&own, known)| own <= known) =>
            {
                batches[index].requests.push(request);
            }
            _ => {
                let known = open.map_or([0; LANES], |(_, known)| known);
                *open = Some((batches.len(), std::array::from_fn(|lane| waits[lane].max(known[lane]))));
                batches.push(Batch { lane: request.lane, requests: vec![request], replays: SmallVec::new() });
            }
        }
    }
}
