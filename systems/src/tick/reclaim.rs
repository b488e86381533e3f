//! Lets go of what destroyed entities held. Work in flight keeps its own references.

use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::prelude::World;

use crate::context::Context;
use crate::embedding::readback::SpareMemory;
use crate::graph::Graph;
use crate::traffic::{Convoys, InFlight, Replays, Request, Requests, Staging};

pub(crate) fn reclaim(world: &mut World) {
    if world.resource::<Graph>().has_garbage {
        collect_garbage(world);
    }
    world.resource_mut::<Replays>().trim_scratch();
}

fn collect_garbage(world: &mut World) {
    world.resource_mut::<Requests>().forget_unwanted();
    world.resource_mut::<Convoys>().sweep();
    let swap_epoch = world.resource::<Context>().swap_epoch.load(Relaxed);
    world.resource_mut::<Replays>().sweep(swap_epoch);
    world.resource::<Context>().shaders.trim();

    // No request holds a tensor that it reaches by address, so such a one outlasts all earlier runs.
    let may_follow_addresses = |request: &Request| request.is_unbounded() || request.readiness().is_none();
    let must_wait = world.resource::<Requests>().iter().any(may_follow_addresses);
    let mut in_flight = world.resource_mut::<InFlight>();
    if !must_wait {
        in_flight.release_destroyed();
    }
    let is_left = must_wait && in_flight.exposed.iter().any(|cell| cell.is_superseded());
    world.resource_mut::<Graph>().has_garbage = is_left;
}

/// Gives back the staging and read-back memory that a whole period has done without.
pub(super) fn shrink_pools(world: &mut World) {
    let period = world.resource::<Context>().options.pool_period;
    let Some(has_shrunk) = world.resource_mut::<Staging>().review(period) else { return };
    world.resource_mut::<SpareMemory>().forget_idle();
    // Recordings hold the chunks that they use.
    world.resource_mut::<Graph>().has_garbage |= has_shrunk;
    reclaim(world);
}
