//! Recordings and their cache.
//!
//! Nothing here decides an order. [`commands`] and [`stages`] describe requests to the passes of `tickgraph_plan`, and
//! what they decide is either written into a command buffer or shown as a [`Plan`].

mod builder;
mod commands;
mod handover;
mod laid_out;
mod plan;
mod planning;
mod recordings;
mod scratch_pool;
mod shadow;
mod stages;

pub(crate) use handover::{keep_handed_over_scratch, refuse_users};
pub(crate) use laid_out::Waits;
pub use plan::{Plan, PlannedApart, PlannedBarrier, PlannedFusion, PlannedGroup, PlannedLevel, PlannedOp};
pub(crate) use recordings::{Recordings, Unrecorded};
