//! Recordings and their cache.
//!
//! Nothing here decides an order. [`commands`] describes requests to the passes of `tickgraph_plan`, and what they
//! decide is either written into a command buffer or shown as a [`Plan`].

mod builder;
mod commands;
mod handover;
mod plan;
mod recordings;
mod scratch_pool;

pub(crate) use handover::{keep_handed_over_scratch, refuse_users};
pub use plan::{Plan, PlannedApart, PlannedBarrier, PlannedFusion, PlannedGroup, PlannedLevel, PlannedOp};
pub(crate) use recordings::{Recordings, Unrecorded};
