//! Submits the batches.

use bevy_ecs::prelude::ResMut;

use super::{Mode, Pass};
use crate::stats::Counters;
use crate::traffic::{Batch, InFlight, Requests, Task};
use crate::{Error, Stats};

pub(super) fn submit(
    mut pass: ResMut<Pass>,
    mut in_flight: ResMut<InFlight>,
    mut requests: ResMut<Requests>,
    mut counters: ResMut<Counters>,
) {
    let tick = pass.tick - u64::from(pass.mode == Mode::Catchup);
    let Pass { batches, number, error, .. } = &mut *pass;
    let mut batches = batches.drain(..);
    while let Some(batch) = batches.next() {
        let counted = count(&batch, counters.0);
        let outcome = match error.clone().filter(|_| batch.replays.is_empty()) {
            Some(error) => Err((Box::new(batch), error)),
            None => in_flight.submit(batch, *number, tick),
        };
        match outcome {
            Ok(()) => counters.0 = counted,
            Err((batch, cause)) => {
                back_out(*batch, batches.by_ref().collect(), &cause, &mut in_flight, &mut requests);
                *error = Some(cause);
            }
        }
    }
}

/// Fails the runs and downloads of `failed`. Its writes, and all of `later`, go back to the head of
/// the queue, so that no data is lost and nothing runs without it.
fn back_out(failed: Batch, later: Vec<Batch>, cause: &Error, in_flight: &mut InFlight, requests: &mut Requests) {
    let replays = std::iter::once(&failed).chain(&later).flat_map(|batch| &batch.replays);
    replays.rev().for_each(|replay| replay.undo_swaps());
    let (writes, others): (Vec<_>, _) = failed.requests.into_iter().partition(|request| request.is_write());
    others.into_iter().for_each(|request| in_flight.refuse(request, cause.clone()));
    requests.held.splice(..0, writes.into_iter().chain(later.into_iter().flat_map(|batch| batch.requests)));
}

fn count(batch: &Batch, mut stats: Stats) -> Stats {
    stats.submits += 1;
    stats.barriers += batch.replays.len().saturating_sub(1) as u64;
    for replay in &batch.replays {
        stats.dispatches += replay.recording.dispatches();
        stats.barriers += replay.recording.barriers();
        stats.transfers += replay.recording.transfers();
    }
    for request in &batch.requests {
        match &request.task {
            Task::Upload(part, _) => stats.bytes_uploaded += part.len(),
            Task::Download(part, _) => stats.bytes_downloaded += part.len(),
            _ => {}
        }
    }
    stats
}
