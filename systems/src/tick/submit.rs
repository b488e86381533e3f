//! Submits the shipments.

use bevy_ecs::prelude::ResMut;

use super::{Mode, Pass};
use crate::stats::Counters;
use crate::traffic::{InFlight, Requests, Shipment, Task};
use crate::{Error, Stats};

pub(super) fn submit(
    mut pass: ResMut<Pass>,
    mut in_flight: ResMut<InFlight>,
    mut requests: ResMut<Requests>,
    mut counters: ResMut<Counters>,
) {
    let tick = pass.tick - u64::from(pass.mode == Mode::Catchup);
    let Pass { shipments, number, error, .. } = &mut *pass;
    let mut shipments = shipments.drain(..);
    while let Some(shipment) = shipments.next() {
        let counted = count(&shipment, counters.0);
        let outcome = match error.clone().filter(|_| shipment.replays.is_empty()) {
            Some(error) => Err((Box::new(shipment), error)),
            None => in_flight.submit(shipment, *number, tick),
        };
        match outcome {
            Ok(()) => counters.0 = counted,
            Err((shipment, cause)) => {
                back_out(*shipment, shipments.by_ref().collect(), &cause, &mut in_flight, &mut requests);
                *error = Some(cause);
            }
        }
    }
}

/// Fails the runs and downloads of `failed`. Its writes, and all of `later`, go back to the head of
/// the queue, so that no data is lost and nothing runs without it.
fn back_out(failed: Shipment, later: Vec<Shipment>, cause: &Error, in_flight: &mut InFlight, requests: &mut Requests) {
    let replays = std::iter::once(&failed).chain(&later).flat_map(|shipment| &shipment.replays);
    replays.rev().for_each(|replay| replay.undo_swaps());
    let (writes, others): (Vec<_>, _) = failed.requests.into_iter().partition(|request| request.is_write());
    others.into_iter().for_each(|request| in_flight.refuse(request, cause.clone()));
    requests.held.splice(..0, writes.into_iter().chain(later.into_iter().flat_map(|shipment| shipment.requests)));
}

fn count(shipment: &Shipment, mut stats: Stats) -> Stats {
    stats.submits += 1;
    stats.barriers += shipment.replays.len().saturating_sub(1) as u64;
    for replay in &shipment.replays {
        stats.dispatches += replay.recording.dispatches();
        stats.barriers += replay.recording.barriers();
        stats.transfers += replay.recording.transfers();
    }
    for request in &shipment.requests {
        match &request.task {
            Task::Upload(part, _) => stats.bytes_uploaded += part.len(),
            Task::Download(part, _) => stats.bytes_downloaded += part.len(),
            _ => {}
        }
    }
    stats
}
