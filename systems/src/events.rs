//! The events of runs and failures.

use bevy_ecs::prelude::{Entity, EntityEvent};

use crate::Error;

/// A run of a sequence has finished without an error.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use tickgraph_systems::Finished;
/// # let mut world = World::new();
/// world.add_observer(|run: On<Finished>| println!("{} ran in tick {}", run.entity, run.tick));
/// ```
#[derive(EntityEvent, Clone, Debug)]
#[non_exhaustive]
pub struct Finished {
    /// The sequence.
    pub entity: Entity,
    /// The tick that submitted it, counted from 1. For a run that a blocking call submitted, the
    /// tick before that.
    pub tick: u64,
}

/// An entity, one of its runs or read-backs, or the reloading of its shader has failed.
#[derive(EntityEvent, Clone, Debug)]
#[non_exhaustive]
pub struct Failed {
    /// The entity.
    pub entity: Entity,
    /// What went wrong.
    pub error: Error,
}
