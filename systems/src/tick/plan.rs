//! Orders the requests, and decides which of them start.

use bevy_ecs::prelude::*;
use smallvec::SmallVec;

use super::{Mode, Pass};
use crate::EveryTick;
use crate::components::EnabledAt;
use crate::context::Context;
use crate::graph::Linked;
use crate::traffic::{
    Admission, Candidate, Convoys, InFlight, Origin, Request, Requests, Staging, arrange, disband_all,
    split_into_shipments,
};

pub(super) fn plan(
    context: Res<Context>,
    mut convoys: ResMut<Convoys>,
    every_tick: Query<(&Linked, &EnabledAt), With<EveryTick>>,
    mut requests: ResMut<Requests>,
    mut staging: ResMut<Staging>,
    mut in_flight: ResMut<InFlight>,
    mut pass: ResMut<Pass>,
) {
    let Requests { held, fresh, .. } = &mut *requests;
    let due = (pass.mode != Mode::Catchup && !context.is_lost()).then(|| every_tick.iter());
    let sequences = due.into_iter().flatten().filter_map(|(linked, since)| Some((linked.sequence.as_ref()?, since.0)));
    // An edge may name a convoy's member, and a compiling shader may hold back some members only. So may a
    // write that lies between single runs and every-tick ones.
    let mut behind_a_run = fresh.iter().skip_while(|request| request.origin == Origin::Edit);
    let is_calm = held.iter().chain(&*fresh).all(|request| request.after().is_empty() && request.readiness().is_some())
        && sequences.clone().all(|(node, _)| node.after.is_empty())
        && (sequences.clone().next().is_none() || behind_a_run.all(|request| request.origin != Origin::Edit));
    if !is_calm {
        disband_all(held);
        disband_all(fresh);
    }
    // A sequence that was enabled after a single run was asked for goes behind that.
    let first_single =
        fresh.iter().find_map(|request| if let Origin::Once(rank) = request.origin { Some(rank) } else { None });
    let may_join = |rank| is_calm && first_single.is_none_or(|single| rank < single);
    let mut runs: SmallVec<[_; 8]> = sequences.map(|(node, rank)| Candidate::new(node, may_join(rank), rank)).collect();
    runs.sort_unstable_by_key(|run| *run.extra());
    convoys.form(&context, &runs, |node, &rank| fresh.push(Request::run(node, Origin::EveryTick(rank))));
    convoys.end_pass();

    let (exposed, mut refused) = (!in_flight.exposed.is_empty(), Vec::new());
    arrange(fresh, exposed, held, &mut refused);
    let has_room = in_flight.passes() < context.options.ticks_in_flight;
    let (mut started, mut shortage) = (Vec::new(), None);
    let admission = Admission {
        context: &context,
        staging: &mut staging,
        has_room,
        exposed,
        shortage: &mut shortage,
        started: &mut started,
        refused: &mut refused,
    };
    let skipped = admission.admit(held);
    pass.skipped = !skipped.is_empty();
    pass.put_off = if pass.mode == Mode::Waiting { skipped } else { Vec::new() };
    pass.error = shortage;
    (pass.has_room, pass.started) = (has_room, started);
    refused.into_iter().for_each(|(request, error)| in_flight.refuse(request, error));
}

pub(super) fn group(mut staging: ResMut<Staging>, in_flight: Res<InFlight>, mut pass: ResMut<Pass>) {
    staging.end_tick();
    pass.number += 1;
    split_into_shipments(std::mem::take(&mut pass.started), &in_flight, &mut pass.shipments);
}
