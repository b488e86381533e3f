//! The register kernel: convolutions into NHWC, on NVIDIA's GPUs.
//!
//! Its operands never pass through shared memory. In `f16` each invocation loads its own elements of each matrix, so the kernel
//! must know which those are, and is chosen only where that is documented.

mod passes;
mod plan;
mod rule;
mod terms;
mod tile;

pub(super) use plan::Plan;
pub(super) use rule::fastest;
pub use tile::RegisterTile;
