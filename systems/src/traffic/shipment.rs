//! Groups a tick's requests into shipments, each one submission: one for each queue, unless queues wait for each other.

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;
use tickgraph_vulkan::{LANES, Lane};

use super::claims::Claims;
use super::{HostSync, InFlight, Replay, Request, disband_all};

/// Up to this many requests, a search is cheaper than an index.
const MOST_SCANNED: usize = 8;

/// The requests of one submission, in serial order.
pub(crate) struct Shipment {
    pub lane: Lane,
    pub requests: Vec<Request>,
    /// What runs them, once recorded.
    pub replays: SmallVec<[Arc<Replay>; 3]>,
    /// The claims of this many of the requests, gathered only if another queue asks.
    claims: Mutex<(usize, Claims)>,
}

impl Shipment {
    fn new(lane: Lane, requests: Vec<Request>) -> Self {
        Self { lane, requests, replays: SmallVec::new(), claims: Mutex::default() }
    }

    pub fn conflicts_with(&self, request: &Request) -> bool {
        if self.requests.len() > MOST_SCANNED {
            let (known, claims) = &mut *self.claims.lock();
            self.requests[*known..].iter().for_each(|own| claims.add(own, false));
            *known = self.requests.len();
            if !claims.block(request) {
                return false;
            }
        }
        self.requests.iter().rev().any(|own| own.conflicts_with(request))
    }

    pub fn requests_to_change(&mut self) -> &mut Vec<Request> {
        self.claims = Mutex::default();
        &mut self.requests
    }

    /// The host's semaphores. A run that has some is the first of its shipment.
    pub fn host_sync(&self) -> Option<&HostSync> {
        self.requests.first()?.host_sync()
    }
}

/// Moves `started` into `shipments`, which are to be submitted in order.
pub(crate) fn split_into_shipments(mut started: Vec<Request>, in_flight: &InFlight, shipments: &mut Vec<Shipment>) {
    let Some(lane) = started.first().map(|request| request.lane) else { return };
    let on_one_lane = in_flight.shipments().all(|shipment| shipment.lane == lane);
    if on_one_lane && started.iter().all(|request| request.lane == lane && request.host_sync().is_none()) {
        return shipments.push(Shipment::new(lane, started));
    }

    // One of a convoy's runs may have to wait for another queue, which the others must not.
    disband_all(&mut started);
    // For each lane, the open shipment and what it waits for. A request that must wait for more starts
    // a new one, so that the work before it is not held up.
    let mut open: [Option<(usize, [usize; LANES])>; LANES] = [None; LANES];
    for request in started {
        let mut waits = [0; LANES];
        for (number, shipment) in (1..).zip(in_flight.shipments().chain(shipments.iter())) {
            if shipment.lane != request.lane && shipment.conflicts_with(&request) {
                waits[shipment.lane.index()] = number;
            }
        }
        let open = &mut open[request.lane.index()];
        match *open {
            Some((index, known))
                if request.host_sync().is_none() && waits.iter().zip(known).all(|(&own, known)| own <= known) =>
            {
                shipments[index].requests.push(request);
            }
            _ => {
                let known = open.map_or([0; LANES], |(_, known)| known);
                *open = Some((shipments.len(), std::array::from_fn(|lane| waits[lane].max(known[lane]))));
                shipments.push(Shipment::new(request.lane, vec![request]));
            }
        }
    }
}
