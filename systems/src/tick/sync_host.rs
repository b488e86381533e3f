//! Host sync: takes in the results of work that has finished, or that never will because the device is lost.

use bevy_ecs::prelude::*;

use crate::context::Context;
use crate::queue::{InFlight, Report, Reports, Requests};
use crate::{Buffer, Memory};

/// Lands finished downloads, marks what finished runs wrote as stale in each [`HostCopy`](crate::HostCopy), and ends
/// their tickets.
pub(super) fn sync_host(
    context: Res<Context>,
    buffers: Query<&Buffer>,
    mut in_flight: ResMut<InFlight>,
    mut requests: ResMut<Requests>,
    mut reports: ResMut<Reports>,
) {
    in_flight.retire(&mut reports);
    let Err(lost) = context.check_not_lost() else { return };
    in_flight.fail_all(&lost, &mut reports);
    if std::mem::replace(&mut in_flight.is_abandoned, true) {
        return;
    }

    reports.refuse_all(requests.withdraw(|_| true), &lost);
    // A reset wipes the device's own memory, mapped or not.
    for memory in buffers.iter().filter(|buffer| buffer.memory() == Memory::DeviceAndHost).flat_map(|buffer| &buffer.0)
    {
        memory.host.lock().mark_stale(0..memory.size);
    }
    reports.list.push(Report::DeviceLost);
}
