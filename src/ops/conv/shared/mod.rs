//! The shared-memory kernel: any convolution with several filters in a group, on any device.
//!
//! A workgroup unrolls the input of its tile into shared memory, a step at a time, and multiplies it from there.

mod output_order;
mod passes;
mod plan;
mod rule;
mod tile;

pub(super) use plan::Plan;
pub(super) use rule::fastest;
pub use tile::SharedTile;
