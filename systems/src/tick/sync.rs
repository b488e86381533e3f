//! Reports the runs that failed during the tick, and counts it.

use bevy_ecs::prelude::World;

use super::retire::publish_reports;
use super::{Mode, Pass};
use crate::embedding::clock::ClockState;
use crate::stats::Counters;

pub(super) fn sync(world: &mut World) {
    publish_reports(world);

    let &Pass { mode, skipped, .. } = world.resource();
    if mode == Mode::Tick || (mode == Mode::Waiting && !skipped) {
        let stats = &mut world.resource_mut::<Counters>().0;
        stats.ticks += 1;
        stats.skipped_ticks += u64::from(skipped);
        world.resource_mut::<Pass>().tick += 1;
        if !skipped {
            world.resource_mut::<ClockState>().advance();
        }
    }
}
