//! The register kernel: `f16` convolutions into NHWC on NVIDIA's matrix instructions.
//!
//! Its operands never pass through shared memory. Each invocation loads its own elements of each matrix, so the kernel
//! must know which those are, and is chosen only where that is documented.

mod passes;
mod plan;
mod rule;
mod terms;
mod tile;

pub(super) use plan::Plan;
pub(super) use rule::fastest;
pub use tile::RegisterTile;
