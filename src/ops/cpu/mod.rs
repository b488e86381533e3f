//! The operators on the CPU, as references to hold a device's results against.
//!
//! They compute floats in `f64` and round once. They refuse what the operators refuse, with the same
//! words. To check an `f16` result, give them the `f16` inputs, widened.
//!
//! ```
//! use tickgraph::ops::{Pool, cpu};
//!
//! let x = cpu::Array::new([1, 1, 2, 2], [1.0, 2.0, 3.0, -6.0])?;
//! let pooled = cpu::pool(&Pool::mean([2, 2]), &cpu::relu(&x))?;
//! assert_eq!((pooled.shape(), pooled.data()), (&[1, 1, 1, 1][..], &[1.5][..]));
//! # Ok::<(), tickgraph::Error>(())
//! ```

mod activation;
mod agents;
mod array;
mod blocks;
mod conv;
mod layers;
mod shapes;
mod spline;

pub use activation::activation;
pub use agents::{neighbour_grid, philox4x32, random};
pub use array::Array;
pub use blocks::{append, compact, reduce, scan, sort};
pub use conv::{conv2d, conv2d_with};
pub use layers::{add, batch_norm, clipped_relu, dense, gemm, lrn, pool, relu, softmax, tanh};
pub use shapes::{concat, flatten, transpose};
pub use spline::{spline_basis, spline_basis_backward, spline_conv, spline_weighting, spline_weighting_backward};
