//! Max and mean pooling.

use crate::ops::checks::{Checks, MOST_ELEMENTS, at_most, countable};
use crate::ops::kernel::{Contiguous, embedded, for_floats, in_teams, operands};
use crate::{Algorithm, Expansion, Operands, Operator, Result, Tensor};

/// The largest value or the mean of each window of `x` `[N, C, H, W]`, into `out` `[N, C, OH, OW]`.
///
/// Only values inside the image count, so padding changes no maximum and dilutes no mean. Pairs are
/// vertical, then horizontal.
///
/// ```
/// use tickgraph::{Algorithm, Manager, Op, Tensor, ops::Pool};
///
/// let gpu = Manager::new()?;
/// let x = gpu.add_tensor::<f32>(Tensor::new(&[1.0_f32, 2.0, 3.0, 6.0]).with_shape([1, 1, 2, 2]))?;
/// let mut pool = Algorithm::operator(Pool::max([2, 1])).bind(&x);
/// let out = gpu.add_output::<f32>(&mut pool, "out")?;
/// gpu.eval(Op::dispatch(&gpu.algorithm(pool)?))?;
/// assert_eq!(out.read()?, [3.0, 6.0]);
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Pool {
    pub(in crate::ops) is_max: bool,
    pub(in crate::ops) window: [u32; 2],
    pub(in crate::ops) stride: [u32; 2],
    pub(in crate::ops) pad: [u32; 2],
}

impl Pool {
    /// The largest value of each window. The windows lie side by side, with no padding.
    pub fn max(window: [u32; 2]) -> Self {
        Self { is_max: true, window, stride: window, pad: [0; 2] }
    }

    /// The mean of each window. The windows lie side by side, with no padding.
    pub fn mean(window: [u32; 2]) -> Self {
        Self { is_max: false, ..Self::max(window) }
    }

    /// Moves the window by this many rows and columns.
    pub fn stride(self, stride: [u32; 2]) -> Self {
        Self { stride, ..self }
    }

    /// Lets windows reach this many rows and columns past each side, which must be fewer than they have.
    pub fn pad(self, pad: [u32; 2]) -> Self {
        Self { pad, ..self }
    }

    /// The shapes of `x` and of `out`.
    pub(in crate::ops) fn shapes(&self, inputs: &impl Checks) -> Result<[[u64; 4]; 2]> {
        let x = inputs.axes("x", inputs.float_type("x")?, ["N", "C", "H", "W"])?;
        let [window, stride, pad] = [self.window, self.stride, self.pad].map(|pair| pair.map(u64::from));
        if window.contains(&0) || stride.contains(&0) {
            let complaint = format_args!("needs a window and a stride of at least 1, not {window:?} and {stride:?}");
            return Err(inputs.refusal(complaint));
        }
        let (image, mut out) = (&x[2..], x);
        for axis in 0..2 {
            let padded = image[axis] + 2 * pad[axis];
            at_most("a side of the padded image", padded, MOST_ELEMENTS)?;
            let fault = if window[axis] > padded {
                "is larger than"
            } else if pad[axis] >= window[axis] || image[axis] == 0 {
                "would hold no value of"
            } else {
                out[2 + axis] = (padded - window[axis]) / stride[axis] + 1;
                continue;
            };
            let complaint = format_args!("has a window of {window:?}, which {fault} image {image:?} padded by {pad:?}");
            return Err(inputs.refusal(complaint));
        }
        countable("out", &out).map(|()| [x, out])
    }
}

impl Operator for Pool {
    fn name(&self) -> &str {
        if self.is_max { "max_pool" } else { "mean_pool" }
    }

    fn operands(&self) -> &[&str] {
        &["x", "out"]
    }

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        let [_, out] = self.shapes(inputs)?;
        Ok(vec![("out", Tensor::zeros_of(inputs.float_type("x")?, out))])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let [x, out] = self.shapes(ops.operands())?;
        let pool = Algorithm::new(for_floats(embedded!("layers/pool.comp"), ops.operands().float_type("x")?))
            .bind_all(operands(ops, ["x", "out"])?)
            .constant("IS_MAX", self.is_max)
            .push("image", [x[2], x[3]])
            .push("pooled_size", [out[2], out[3]])
            .push("window", self.window)
            .push("stride", self.stride)
            .push("pad", self.pad);
        let area = x[2].min(self.window[0].into()) * x[3].min(self.window[1].into());
        ops.dispatch(in_teams(pool, out.iter().product(), area, Contiguous::Terms))
    }
}
