//! Reports the runs that failed during the tick, and counts it.

use bevy_ecs::prelude::World;

use super::reclaim::shrink_pools;
use super::retire::{publish_reports, retire};
use super::{Mode, Pass};
use crate::embedding::clock::ClockState;
use crate::stats::Counters;

/// The time is not worth asking for in every pass.
const PASSES_BETWEEN_LOOKS: u64 = 64;

pub(super) fn sync(world: &mut World) {
    let &Pass { mode, skipped, number, ref error, .. } = world.resource();
    // If the device was lost in this tick, all pending work ends with it.
    if error.is_some() {
        retire(world)
    } else {
        publish_reports(world)
    }
    if number.is_multiple_of(PASSES_BETWEEN_LOOKS) {
        shrink_pools(world);
    }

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
