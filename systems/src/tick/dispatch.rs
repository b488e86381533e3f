//! Dispatch: stages the uploads of each submit, finds or records its commands, and hands it to the device.
//!
//! If one of these fails, no write is lost and nothing runs without it: they go back to the head of the queue.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use bevy_ecs::prelude::*;
use smallvec::SmallVec;
use tickgraph_plan::Request as _;

use super::{Mode, TickState};
use crate::context::Context;
use crate::queue::{InFlight, PendingSubmit, Reports, Request, Requests, Staged, Task, Transfer};
use crate::record::{Recordings, Unrecorded, Waits, keep_handed_over_scratch, refuse_users};
use crate::shaders::Shaders;
use crate::{Fusion, Stats};

/// With more steps than this, recording again costs more than an extra command buffer and barrier.
const MOST_STEPS_BESIDE_TRANSFERS: usize = 32;
/// The time is not worth asking for in every run of the schedule.
const ROUNDS_BETWEEN_LOOKS: u64 = 64;

/// Copies the uploads that are not in staging memory yet.
pub(super) fn upload(mut state: ResMut<TickState>, mut requests: ResMut<Requests>) {
    let TickState { submits, error, .. } = &mut *state;
    let mut pieces = SmallVec::<[_; 8]>::new();
    for request in submits.iter().flat_map(|submit| submit.requests.iter()) {
        if let Task::Transfer(_, Transfer::Upload { source: Some((bytes, first)), .. }) = &request.task
            && let Some(staged) = &request.staged
        {
            pieces.push((staged, &bytes[*first..]));
        }
    }
    if pieces.is_empty() {
        return;
    }
    let filled = Staged::fill_all(&pieces);
    drop(pieces);
    if let Err(cause) = filled {
        requests.held.splice(..0, submits.drain(..).flat_map(PendingSubmit::into_requests));
        *error = Some(cause);
    }
    for request in submits.iter_mut().flat_map(|submit| submit.requests.requests_mut()) {
        if let Task::Transfer(_, Transfer::Upload { source, .. }) = &mut request.task {
            *source = None;
        }
    }
}

/// Gives each submit its recordings. It stops at the first that fails, and leaves that and the rest with none.
pub(super) fn record(
    context: Res<Context>,
    shaders: Res<Shaders>,
    mut recordings: ResMut<Recordings>,
    mut requests: ResMut<Requests>,
    mut reports: ResMut<Reports>,
    mut state: ResMut<TickState>,
) {
    let waits = match state.mode {
        Mode::Tick => Waits::Never,
        _ if state.is_repeating || context.options.fusion == Fusion::Always => Waits::ForAll,
        Mode::Waiting => Waits::ForBatches,
        Mode::Flush => Waits::Never,
    };
    let TickState { submits, error, postponed, stats, changes, .. } = &mut *state;
    let held = &mut requests.held;
    for shortage in keep_handed_over_scratch(&context, submits, [held, &std::mem::take(postponed)]) {
        refuse_users(&shortage, submits, held, &mut reports);
    }

    let mut record_submit = |submit: &mut PendingSubmit| {
        for request in submit.requests.requests_mut() {
            request.count_changes(changes);
        }
        for segment in segments(&submit.requests).into_iter().filter(|segment| !segment.is_empty()) {
            let requests = &submit.requests[segment];
            let found = recordings.find_or_record(&context, &shaders, submit.lane, requests, waits);
            let (recorded, is_new) = found.inspect_err(|_| {
                submit.remove_recordings();
                changes.reset();
            })?;
            stats.recordings += u64::from(is_new);
            submit.add_recording(recorded);
        }
        Ok(())
    };
    let mut next = 0;
    while let Some(submit) = submits.get_mut(next) {
        match record_submit(submit) {
            Ok(()) => next += 1,
            // The rest of the submit is tried again.
            Err(Unrecorded::OutOfScratch(shortage)) => {
                refuse_users(&shortage, &mut submits[next..], held, &mut reports)
            }
            Err(Unrecorded::Failed(cause)) => {
                *error = Some(cause);
                break;
            }
        }
    }
    submits.retain(|submit| !submit.requests.is_empty());
}

/// Hands the submits to the device, in order. If it is lost, all pending work ends with it.
pub(super) fn submit(
    context: Res<Context>,
    mut in_flight: ResMut<InFlight>,
    mut requests: ResMut<Requests>,
    mut reports: ResMut<Reports>,
    mut state: ResMut<TickState>,
) {
    let tick = if state.mode == Mode::Flush { state.stats.ticks } else { state.tick() };
    let reported_tick = tick.saturating_sub(context.uncounted_ticks.load(Relaxed));
    let TickState { submits, round, error, stats, changes, .. } = &mut *state;
    let mut submits = submits.drain(..);
    while let Some(mut submit) = submits.next() {
        let submitted = match error {
            Some(cause) if submit.recordings.is_empty() => Err(cause.clone()),
            _ => submit.start_checks(reported_tick).and_then(|()| in_flight.submit(&submit)),
        };
        let cause = match submitted {
            Ok(point) => {
                count(&submit, stats);
                in_flight.add(submit, point, *round, tick);
                continue;
            }
            Err(cause) => error.insert(context.check_not_lost().err().unwrap_or(cause)),
        };

        changes.reset();
        // Some of its parts may have run.
        if context.is_lost() && submit.recordings.iter().any(|recorded| recorded.recording.parts() > 1) {
            for request in submit.requests.iter() {
                request.mark_written_stale();
            }
        }
        // Its runs and downloads fail. Its writes and all later submits are queued again.
        for mut later in submits.by_ref().rev() {
            later.remove_recordings();
            requests.held.splice(..0, later.into_requests());
        }
        submit.remove_recordings();
        let (writes, others) = submit.into_requests().into_iter().partition::<Vec<_>, _>(Request::is_write);
        requests.held.splice(..0, writes);
        reports.refuse_all(others, cause);
    }
    if error.is_some() {
        in_flight.abandon_if_lost(&context, &mut requests, &mut reports);
    }
}

/// Counts the tick, unless it is a flush or will be tried again, and says when the pools are due to shrink.
pub(super) fn count_tick(context: Res<Context>, mut state: ResMut<TickState>) {
    if state.mode == Mode::Tick || (state.mode == Mode::Waiting && !state.skipped) {
        state.stats.ticks += 1;
        state.stats.skipped_ticks += u64::from(state.skipped);
    }
    state.shrinks_pools = state.round.is_multiple_of(ROUNDS_BETWEEN_LOOKS)
        && state.shrunk_at.is_none_or(|then| then.elapsed() >= context.options.pool_period);
    if state.shrinks_pools {
        state.shrunk_at = Some(Instant::now());
    }
}

/// The transfers before the runs, the runs, and the transfers after them, where it is worth recording them apart.
/// Irregular transfers then cannot force a long recording to be made again.
fn segments(requests: &[Request]) -> [Range<usize>; 3] {
    let steps: usize = requests.iter().filter_map(Request::node).map(|node| node.steps.list.len()).sum();
    match (requests.iter().position(Request::is_run), requests.iter().rposition(Request::is_run)) {
        (Some(first), Some(last)) if steps > MOST_STEPS_BESIDE_TRANSFERS => {
            [0..first, first..last + 1, last + 1..requests.len()]
        }
        _ => [0..0, 0..requests.len(), 0..0],
    }
}

fn count(submit: &PendingSubmit, stats: &mut Stats) {
    stats.submits += 1;
    stats.barriers += submit.recordings.len().saturating_sub(1) as u64;
    for recorded in &submit.recordings {
        stats.submits += recorded.recording.parts() as u64 - 1;
        stats.dispatches += recorded.recording.dispatches();
        stats.barriers += recorded.recording.barriers();
        stats.transfers += recorded.recording.transfers();
    }
    for request in submit.requests.iter() {
        match &request.task {
            Task::Transfer(used, Transfer::Upload { .. }) => stats.bytes_uploaded += used.range.len(),
            Task::Transfer(used, Transfer::Download(_)) => stats.bytes_downloaded += used.range.len(),
            _ => {}
        }
    }
}
