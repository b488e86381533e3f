//! Flattening a tensor into a matrix.

use crate::ops::checks::Checks;
use crate::ops::kernel::signature;
use crate::{Expansion, Operands, Operator, Result, Tensor};

/// Copies `x` into a matrix `out`. The axes before a chosen one become its rows, and the others its columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flatten {
    axis: usize,
}

impl Flatten {
    /// The columns start at `axis`.
    pub fn new(axis: usize) -> Self {
        Self { axis }
    }

    pub(in crate::ops) fn output_shape(self, inputs: &impl Checks) -> Result<[u64; 2]> {
        let shape = inputs.shape("x")?;
        let Some((rows, columns)) = shape.split_at_checked(self.axis) else {
            return Err(inputs.misfit("x", format_args!("at least {} axes", self.axis)));
        };
        Ok([rows.iter().product(), columns.iter().product()])
    }
}

impl Default for Flatten {
    /// A row for each item of a batch.
    fn default() -> Self {
        Self::new(1)
    }
}

impl Operator for Flatten {
    signature!("flatten", ["x", "out"]);

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        Ok(vec![("out", Tensor::zeros_of(inputs.float_type("x")?, self.output_shape(inputs)?))])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        ops.copy(&ops.operand("x")?, &ops.operand("out")?)
    }
}
