//! Orders the requests, and decides which of them start.

use bevy_ecs::prelude::*;

use super::{Mode, Pass};
use crate::EveryTick;
use crate::components::EnabledAt;
use crate::context::Context;
use crate::graph::Linked;
use crate::traffic::{Admission, InFlight, Origin, Request, Requests, Staging, arrange, split_into_batches};

pub(super) fn plan(
    context: Res<Context>,
    every_tick: Query<(&Linked, &EnabledAt), With<EveryTick>>,
    mut requests: ResMut<Requests>,
    mut staging: ResMut<Staging>,
    mut in_flight: ResMut<InFlight>,
    mut pass: ResMut<Pass>,
) {
    let Requests { held, fresh, .. } = &mut *requests;
    if pass.mode != Mode::Catchup && !context.is_lost() {
        let run = |(linked, since): (&Linked, &EnabledAt)| {
            Some(Request::run(linked.sequence.clone()?, Origin::EveryTick(since.0)))
        };
        fresh.extend(every_tick.iter().filter_map(run));
    }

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
    pass.skipped = admission.admit(held);
    pass.error = shortage;
    (pass.has_room, pass.started) = (has_room, started);
    refused.into_iter().for_each(|(request, error)| in_flight.refuse(request, error));
}

pub(super) fn group(mut staging: ResMut<Staging>, in_flight: Res<InFlight>, mut pass: ResMut<Pass>) {
    staging.end_tick();
    pass.number += 1;
    split_into_batches(std::mem::take(&mut pass.started), &in_flight, &mut pass.batches);
}
