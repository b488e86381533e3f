//! Reports the runs that failed during the tick, and counts it.

use bevy_ecs::prelude::World;

use super::retire::publish;
use super::{Mode, Pass};
use crate::stats::Counters;
use crate::traffic::InFlight;

pub(super) fn sync(world: &mut World) {
    let reports = std::mem::take(&mut world.resource_mut::<InFlight>().reports);
    reports.into_iter().for_each(|report| publish(world, report));

    let &Pass { mode, skipped, .. } = world.resource();
    if mode == Mode::Tick || (mode == Mode::Waiting && !skipped) {
        let stats = &mut world.resource_mut::<Counters>().0;
        stats.ticks += 1;
        stats.skipped_ticks += u64::from(skipped);
    }
}
