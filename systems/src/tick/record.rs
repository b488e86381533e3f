//! Finds or records the command buffers of each shipment.

use std::ops::Range;

use bevy_ecs::prelude::{Res, ResMut};

use super::{Mode, Pass};
use crate::context::Context;
use crate::stats::Counters;
use crate::traffic::{
    InFlight, Replays, Request, Requests, Shipment, Unrecorded, keep_handed_over_scratch, refuse_starved,
};

/// With more steps than this, recording again costs more than an extra command buffer and barrier.
const MOST_STEPS_BESIDE_TRANSFERS: usize = 32;

/// Stops at the first shipment that fails, and leaves it and the rest with no replays.
pub(super) fn record(
    context: Res<Context>,
    mut requests: ResMut<Requests>,
    mut replays: ResMut<Replays>,
    mut in_flight: ResMut<InFlight>,
    mut pass: ResMut<Pass>,
    mut counters: ResMut<Counters>,
) {
    let Pass { shipments, mode, error, put_off, .. } = &mut *pass;
    let held = &mut requests.held;
    for starved in keep_handed_over_scratch(&context, shipments, [held, &std::mem::take(put_off)]) {
        refuse_starved(&starved, shipments, held, &mut in_flight);
    }
    let mut record_shipment = |shipment: &mut Shipment| {
        for segment in segments(&shipment.requests).into_iter().filter(|segment| !segment.is_empty()) {
            let found =
                replays.find_or_record(&context, shipment.lane, &shipment.requests[segment], *mode == Mode::Waiting);
            let (replay, is_new) =
                found.inspect_err(|_| shipment.replays.drain(..).rev().for_each(|replay| replay.undo_swaps()))?;
            counters.0.recordings += u64::from(is_new);
            replay.apply_swaps();
            shipment.replays.push(replay);
        }
        Ok(())
    };
    let mut recorded = 0;
    while let Some(shipment) = shipments.get_mut(recorded) {
        match record_shipment(shipment) {
            Ok(()) => recorded += 1,
            Err(Unrecorded::Starved(starved)) => {
                refuse_starved(&starved, &mut shipments[recorded..], held, &mut in_flight)
            }
            Err(Unrecorded::Failed(cause)) => {
                *error = Some(cause);
                break;
            }
        }
    }
    shipments.retain(|shipment| !shipment.requests.is_empty());
}

/// The transfers before the runs, the runs, and the transfers after them, where that is worth it.
/// Irregular transfers then cannot force a long recording to be made again.
fn segments(requests: &[Request]) -> [Range<usize>; 3] {
    let steps: usize = requests.iter().filter_map(Request::node).map(|node| node.steps.list.len()).sum();
    let is_run = |request: &Request| request.node().is_some();
    match (requests.iter().position(is_run), requests.iter().rposition(is_run)) {
        (Some(first), Some(last)) if steps > MOST_STEPS_BESIDE_TRANSFERS => {
            [0..first, first..last + 1, last + 1..requests.len()]
        }
        _ => [0..0, 0..requests.len(), 0..0],
    }
}
