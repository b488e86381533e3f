//! Host sync: takes in the results of work that has finished, or that never will because the device is lost.

use bevy_ecs::prelude::*;

use crate::context::Context;
use crate::queue::{InFlight, Reports, Requests};

/// Lands finished downloads, marks what finished runs wrote as stale in each [`HostCopy`](crate::HostCopy), and ends
/// their tickets.
pub(super) fn sync_host(
    context: Res<Context>,
    mut in_flight: ResMut<InFlight>,
    mut requests: ResMut<Requests>,
    mut reports: ResMut<Reports>,
) {
    in_flight.retire(&mut reports);
    in_flight.abandon_if_lost(&context, &mut requests, &mut reports);
}
