//! Orders the requests, decides which of them start, and splits those into submits.

use bevy_ecs::prelude::*;
use smallvec::SmallVec;
use tickgraph_plan::{Origin, Request as _, is_one_submit};

use super::{Mode, TickState};
use crate::components::EnabledAt;
use crate::context::Context;
use crate::queue::{
    Admission, Candidate, InFlight, MergedRuns, PendingSubmit, Reports, Request, Requests, order, unmerge,
};
use crate::{EveryTick, Program};

type EveryTickPrograms<'w, 's> = Query<'w, 's, (&'static Program, &'static EnabledAt), With<EveryTick>>;

/// Adds the every-tick runs, puts the new requests in serial order, and starts those that can start.
pub(super) fn admit(
    context: Res<Context>,
    every_tick: EveryTickPrograms,
    in_flight: Res<InFlight>,
    mut merged_runs: ResMut<MergedRuns>,
    mut requests: ResMut<Requests>,
    mut reports: ResMut<Reports>,
    mut state: ResMut<TickState>,
) {
    let is_tick = state.mode != Mode::Flush && !context.is_lost();
    add_every_tick_runs(is_tick.then_some(&every_tick), &merged_runs, &mut requests);
    merged_runs.now += 1;

    let Requests { held, fresh, staging, .. } = &mut *requests;
    let has_addresses = !in_flight.exposed.is_empty();
    let mut admission = Admission {
        context: &context,
        staging,
        has_room: in_flight.has_room(&context),
        has_addresses,
        started: Vec::new(),
        refused: order(fresh, has_addresses, held),
        shortage: None,
    };
    let skipped = admission.admit(held);
    state.skipped = !skipped.is_empty();
    state.postponed = if state.mode == Mode::Waiting { skipped } else { Vec::new() };
    state.has_room = admission.has_room;
    state.started = admission.started;
    state.error = admission.shortage;
    for (request, error) in admission.refused {
        reports.refuse(request, &error);
    }
}

/// Groups the started requests by queue, and where queues wait for each other, by what they wait for.
pub(super) fn split_submits(in_flight: Res<InFlight>, mut requests: ResMut<Requests>, mut state: ResMut<TickState>) {
    requests.staging.end_tick();
    state.round += 1;
    let mut started = std::mem::take(&mut state.started);
    let in_flight = in_flight.submits().map(|submit| &submit.requests);
    if !is_one_submit(&started, in_flight.clone()) {
        // One of several merged runs may have to wait for another queue, which the others must not.
        unmerge(&mut started);
    }
    state.submits.extend(tickgraph_plan::split_submits(started, in_flight).into_iter().map(PendingSubmit::new));
}

/// It also takes merged runs apart if anything in this tick could tell their members from each other.
fn add_every_tick_runs(due: Option<&EveryTickPrograms>, merged_runs: &MergedRuns, requests: &mut Requests) {
    // A sequence that was enabled after a single run was asked for goes behind that run.
    let single_rank = |request: &Request| if let Origin::Once(rank) = request.origin { Some(rank) } else { None };
    let first_single = requests.fresh.iter().find_map(single_rank).unwrap_or(u64::MAX);
    let mut runs = SmallVec::<[_; 8]>::new();
    let mut has_edges = false;
    if let Some(due) = due {
        runs.reserve(due.count());
        for (program, &EnabledAt(rank)) in due {
            let Some(node) = &program.0 else { continue };
            has_edges |= !node.after.is_empty();
            runs.push(Candidate::new(node, rank < first_single, rank));
        }
    }
    runs.sort_unstable_by_key(|run| run.extra);

    // An edge may name one member, and a compiling shader may hold back some members only. So may a write that lies
    // between single runs and every-tick ones.
    let is_edit = |request: &Request| request.origin == Origin::Edit;
    let has_write_between = || requests.fresh.iter().skip_while(|request| is_edit(request)).any(is_edit);
    let needs_order = |request: &Request| !request.after().is_empty() || request.is_compiling();
    if has_edges || requests.iter().any(needs_order) || (!runs.is_empty() && has_write_between()) {
        unmerge(&mut requests.held);
        unmerge(&mut requests.fresh);
        for run in &mut runs {
            run.lane = None;
        }
    }
    let add = |node, &rank: &u64| requests.fresh.push(Request::run(node, Origin::EveryTick(rank), None, None));
    merged_runs.merge(&runs, add);
}
