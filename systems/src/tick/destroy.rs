//! Destruction: lets go of what destroyed entities held. Work in flight keeps its own references.

use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::prelude::*;
use tickgraph_plan::Request as _;

use super::TickState;
use crate::components::Changes;
use crate::context::Context;
use crate::queue::{InFlight, MergedRuns, Requests};
use crate::record::Recordings;
use crate::shaders::Shaders;

/// Evicts the transfers, recordings and pipelines of what was despawned or replaced, which frees its memory. It also
/// gives back the staging memory that a whole period has done without.
#[expect(clippy::too_many_arguments, reason = "a system names all that it uses")]
pub(super) fn destroy(
    context: Res<Context>,
    mut state: ResMut<TickState>,
    mut changes: ResMut<Changes>,
    mut requests: ResMut<Requests>,
    mut merged_runs: ResMut<MergedRuns>,
    mut recordings: ResMut<Recordings>,
    mut shaders: ResMut<Shaders>,
    mut in_flight: ResMut<InFlight>,
) {
    // Recordings hold the chunks that they use.
    let has_shrunk = std::mem::take(&mut state.shrinks_pools) && requests.staging.shrink();
    if changes.has_garbage || has_shrunk {
        requests.forget_unwanted();
        merged_runs.sweep();
        recordings.sweep(&context);
        shaders.trim();

        // No request holds a tensor that it reaches by address, so such a one outlasts all earlier runs.
        if !requests.iter().any(|request| request.may_be_unbounded(true)) {
            in_flight.release_destroyed();
        }
        let is_waiting = in_flight.exposed.iter().any(|memory| memory.is_superseded.load(Relaxed));
        changes.has_garbage = is_waiting && !in_flight.is_abandoned;
    }
    recordings.trim_scratch(&context);
}
