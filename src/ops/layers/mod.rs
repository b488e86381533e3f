//! The layers of a neural network, other than convolution.

#[cfg(feature = "scenarios")]
pub(super) mod args;
mod gemm;
mod lrn;
mod pointwise;
mod pool;
mod softmax;

pub use gemm::{Dense, Gemm};
pub use lrn::Lrn;
pub(super) use pointwise::broadcast;
pub use pointwise::{Add, BatchNorm, ClippedRelu, Relu, Tanh};
pub use pool::Pool;
pub use softmax::Softmax;

use super::checks::Checks;
use crate::Result;

/// How a tensor divides into channels: element `i` is in channel `i / inner % count`.
#[derive(Clone, Copy)]
pub(super) struct Channels {
    pub count: u64,
    pub inner: u64,
}

impl Channels {
    /// Those along the second axis of `x`.
    pub fn of_x(inputs: &impl Checks) -> Result<Self> {
        match inputs.shape("x")?[..] {
            [_, count, ref rest @ ..] => Ok(Self { count, inner: rest.iter().product() }),
            _ => Err(inputs.misfit("x", "[N, C, ...]")),
        }
    }

    /// Fails unless `name` has the type of `x`, and the shape `[C]` or `[1, C, 1, ...]`.
    fn check_one_each(self, inputs: &impl Checks, name: &str) -> Result {
        let scalar = inputs.float_type("x")?;
        match inputs.shape(name)?[..] {
            [1, count, ref rest @ ..] if count == self.count && rest.iter().all(|&len| len == 1) => {
                inputs.exactly(name, scalar, &inputs.shape(name)?)
            }
            _ => inputs.exactly(name, scalar, &[self.count]),
        }
    }
}

/// Implements [`Operator`](crate::Operator) for a layer whose output is like `x`, and may be `x`.
macro_rules! shaped_like_x {
    ($layer:ty, $name:literal, $operands:expr, $expand:expr) => {
        impl crate::Operator for $layer {
            crate::ops::kernel::signature!($name, $operands, works_in_place: true);

            fn outputs(&self, inputs: &crate::Operands) -> Result<Vec<(&'static str, crate::Tensor)>> {
                Ok(vec![("out", crate::Tensor::zeros_of(inputs.float_type("x")?, inputs.shape("x")?))])
            }

            fn expand(&self, ops: &mut Expansion) -> Result {
                let expand: fn(&Self, &mut Expansion) -> Result = $expand;
                expand(self, ops)
            }
        }
    };
}
use shaped_like_x;
