//! Finds or records the command buffers of each batch.

use std::ops::Range;

use bevy_ecs::prelude::{Res, ResMut};

use super::Pass;
use crate::context::Context;
use crate::stats::Counters;
use crate::traffic::{Batch, Replays, Request};

/// With more steps than this, recording again costs more than an extra command buffer and barrier.
const MOST_STEPS_BESIDE_TRANSFERS: usize = 32;

/// Stops at the first batch that fails, and leaves it and the rest with no replays.
pub(super) fn record(
    context: Res<Context>,
    mut replays: ResMut<Replays>,
    mut pass: ResMut<Pass>,
    mut counters: ResMut<Counters>,
) {
    let record_batch = |batch: &mut Batch| {
        for segment in segments(&batch.requests).into_iter().filter(|segment| !segment.is_empty()) {
            let (replay, is_new) =
                replays.find_or_record(&context, batch.lane, &batch.requests[segment]).inspect_err(|_| {
                    batch.replays.drain(..).rev().for_each(|replay| replay.undo_swaps());
                })?;
            counters.0.recordings += u64::from(is_new);
            replay.apply_swaps();
            batch.replays.push(replay);
        }
        Ok(())
    };
    if let Err(error) = pass.batches.iter_mut().try_for_each(record_batch) {
        pass.error = Some(error);
    }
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
