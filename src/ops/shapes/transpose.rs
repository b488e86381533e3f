//! Putting the axes of a tensor in another order.

use crate::ops::checks::{Checks, at_most};
use crate::ops::kernel::{LOCAL_SIZE, embedded, for_floats, operands, signature, workgroup_grid};
use crate::ops::strides::{MOST_AXES, Strides};
use crate::{Algorithm, Expansion, Operands, Operator, Result, Scalar, Tensor};

/// Copies `x`, which has up to four axes, into `out` with its axes in another order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transpose {
    pub(in crate::ops) axes: Vec<usize>,
}

impl Transpose {
    /// Axis `i` of `out` is axis `axes[i]` of `x`. For example, `[0, 2, 3, 1]` turns NCHW into NHWC.
    pub fn new(axes: impl Into<Vec<usize>>) -> Self {
        Self { axes: axes.into() }
    }

    pub(in crate::ops) fn output_shape(&self, inputs: &impl Checks) -> Result<Vec<u64>> {
        let (shape, axes) = (inputs.shape("x")?, &self.axes);
        at_most("the number of axes to transpose", shape.len() as u64, MOST_AXES as u64)?;
        if axes.len() != shape.len() || !(0..shape.len()).all(|axis| axes.contains(&axis)) {
            return Err(
                inputs.refusal(format_args!("needs each of the {} axes of `x` once, not {axes:?}", shape.len()))
            );
        }
        Ok(axes.iter().map(|&axis| shape[axis]).collect())
    }
}

impl Operator for Transpose {
    signature!("transpose", ["x", "out"]);

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        Ok(vec![("out", Tensor::zeros_of(inputs.float_type("x")?, self.output_shape(inputs)?))])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let transpose = transposition(ops.operands().float_type("x")?, &ops.operands().shape("x")?, &self.axes);
        ops.dispatch(transpose.bind_all(operands(ops, ["x", "out"])?))
    }
}

/// The dispatch for a tensor of `shape` and its checked `axes`. The tensor and then the result are still to be bound.
pub(crate) fn transposition(scalar: Scalar, shape: &[u64], axes: &[usize]) -> Algorithm {
    let count: u64 = shape.iter().product();
    let transpose = Strides::transposed(shape, axes).algorithm(for_floats(embedded!("shapes/transpose.comp"), scalar));
    transpose.push("count", count).workgroups(workgroup_grid(count.div_ceil(LOCAL_SIZE)))
}
