//! The built-in operators, for [`Algorithm::operator`](crate::Algorithm::operator).
//!
//! Each family has a folder, with the operators and the `args` that scenarios give them. An operator checks its
//! operands once, in code that its reference in [`cpu`] shares, so both refuse the same things in the same words.

mod activation;
mod agents;
#[cfg(feature = "scenarios")]
mod arg_types;
mod blocks;
mod checks;
pub(crate) mod conv;
pub mod cpu;
mod epilogue;
mod kernel;
mod layers;
mod layout;
mod multiply;
mod shapes;
mod spline;
mod strides;
#[cfg(feature = "scenarios")]
pub(crate) mod table;
mod windows;

pub use activation::Activation;
pub use agents::{NeighbourGrid, Random};
pub use blocks::{Append, Compact, Reduce, Scan, Sort};
pub use conv::{Approximation, Conv2d, Knob};
pub use layers::{Add, BatchNorm, ClippedRelu, Dense, Gemm, Lrn, Pool, Relu, Softmax, Tanh};
pub use layout::Layout;
pub use multiply::Multiply;
pub use shapes::{Concat, Flatten, Transpose};
pub use spline::{Spline, SplineBasis, SplineBasisBackward, SplineConv, SplineWeighting, SplineWeightingBackward};

#[cfg(doctest)]
#[doc = include_str!("../../docs/operators.md")]
#[doc = include_str!("../../docs/building-blocks.md")]
struct Manual;
