//! Local response normalisation, as in AlexNet.

use super::Channels;
use crate::ops::Layout;
use crate::ops::checks::Checks;
use crate::ops::kernel::{LOCAL_SIZE, embedded, for_floats, operands, signature, workgroup_grid};
use crate::{Algorithm, Expansion, Operands, Operator, Result, Tensor};

/// Local response normalisation of `x` `[N, C, H, W]`: `out = x / (bias + alpha / size * squares)^beta`.
///
/// `squares` sums `x²` over the channels from `⌊(size - 1) / 2⌋` before an element's own to `⌈(size - 1) / 2⌉` after it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Lrn {
    pub(in crate::ops) size: u32,
    pub(in crate::ops) alpha: f32,
    pub(in crate::ops) beta: f32,
    pub(in crate::ops) bias: f32,
    layout: Layout,
}

impl Lrn {
    /// Over `size` channels, with the defaults of ONNX: `alpha` 10⁻⁴, `beta` 0.75 and `bias` 1.
    pub fn new(size: u32) -> Self {
        Self { size, alpha: 1e-4, beta: 0.75, bias: 1.0, layout: Layout::Nchw }
    }

    /// Sets the factor of the mean square, which must be at least 0.
    pub fn alpha(self, alpha: f32) -> Self {
        Self { alpha, ..self }
    }

    /// Sets the exponent.
    pub fn beta(self, beta: f32) -> Self {
        Self { beta, ..self }
    }

    /// Sets what is added to the scaled mean square, which must be above 0.
    pub fn bias(self, bias: f32) -> Self {
        Self { bias, ..self }
    }

    /// Sets the order of the axes of `x` and `out`.
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    pub(in crate::ops) fn channels(&self, inputs: &impl Checks) -> Result<Channels> {
        let Self { size, alpha, beta, bias, layout } = *self;
        if size == 0 {
            return Err(inputs.refusal("needs a size of at least 1, not 0"));
        }
        if ![alpha, beta, bias].iter().all(|number| number.is_finite()) || alpha < 0.0 || bias <= 0.0 {
            let wanted = "a finite alpha ≥ 0, beta and bias > 0";
            return Err(inputs.refusal(format_args!("needs {wanted}, not {alpha}, {beta} and {bias}")));
        }
        let [_, count, rows, columns] = layout.sizes(inputs.axes("x", inputs.float_type("x")?, layout.axis_names())?);
        Ok(Channels { count, inner: if layout.is_nhwc() { 1 } else { rows * columns } })
    }
}

impl Operator for Lrn {
    signature!("lrn", ["x", "out"]);

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        self.channels(inputs)?;
        Ok(vec![("out", Tensor::zeros_of(inputs.float_type("x")?, inputs.shape("x")?))])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let (channels, count) = (self.channels(ops.operands())?, ops.operand("x")?.len());
        let lrn = Algorithm::new(for_floats(embedded!("layers/lrn.comp"), ops.operands().float_type("x")?))
            .bind_all(operands(ops, ["x", "out"])?)
            .push("count", count)
            .push("channels", channels.count)
            .push("inner", channels.inner)
            .push("before", (self.size - 1) / 2)
            .push("after", self.size / 2)
            .push("factor", self.alpha / self.size as f32)
            .push("beta", self.beta)
            .push("bias", self.bias);
        ops.dispatch(lrn.workgroups(workgroup_grid(count.div_ceil(LOCAL_SIZE))))
    }
}
