//! Lets go of what destroyed entities held. Work in flight keeps its own references.

use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::prelude::World;

use crate::context::Context;
use crate::graph::Graph;
use crate::traffic::{InFlight, Replays, Request, Requests};

pub(crate) fn reclaim(world: &mut World) {
    if !world.resource::<Graph>().has_garbage {
        return;
    }
    world.resource_mut::<Requests>().forget_unwanted();
    let swap_epoch = world.resource::<Context>().swap_epoch.load(Relaxed);
    world.resource_mut::<Replays>().sweep(swap_epoch);
    world.resource::<Context>().shaders.trim();

    // No request holds a tensor that it reaches by address, so such a one outlasts all earlier runs.
    let may_follow_addresses = |request: &Request| request.is_unbounded() || request.readiness().is_none();
    let must_wait = world.resource::<Requests>().iter().any(may_follow_addresses);
    let mut graph = world.resource_mut::<Graph>();
    graph.has_garbage = must_wait && graph.exposed.iter().any(|cell| cell.is_superseded());
    let gone: Vec<_> = graph.exposed.extract_if(.., |cell| !must_wait && cell.is_superseded()).collect();
    gone.iter().for_each(|cell| world.resource_mut::<InFlight>().keep_alive(cell));
}
