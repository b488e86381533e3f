//! The activation functions, as a layer's last step and as the shaders know them.

use super::checks::Checks;
use super::kernel::including;
use crate::{Result, Shader};

/// A function of each element. NaN stays NaN.
///
/// [`Conv2d`](super::Conv2d) and [`Dense`](super::Dense) apply one as they store their results. It is also an operator
/// by itself, from `x` to `out`, which may be `x`.
///
/// ```
/// use tickgraph::{Algorithm, Manager, Op, ops::Activation};
///
/// let gpu = Manager::new()?;
/// let x = gpu.tensor(&[-4.0_f32, 0.0, 4.0])?;
/// gpu.eval(Op::dispatch(&gpu.algorithm(Algorithm::operator(Activation::HardSwish).bind_all([&x, &x]))?))?;
/// assert_eq!(x.read()?, [0.0, 0.0, 4.0]);
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub enum Activation {
    /// `x` itself.
    #[default]
    Identity,
    /// `max(x, 0)`.
    Relu,
    /// `min(max(x, lo), hi)`. ReLU6 has the bounds 0 and 6.
    ClippedRelu {
        /// The least result, which may be infinite.
        lo: f32,
        /// The greatest result, which may be infinite.
        hi: f32,
    },
    /// The hyperbolic tangent.
    Tanh,
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// `alpha * x + beta`, clamped to `[0, 1]`.
    HardSigmoid {
        /// The slope: 0.2 in ONNX, and 1/6 in PyTorch.
        alpha: f32,
        /// The value at 0: 0.5 in both.
        beta: f32,
    },
    /// `x` times `x / 6 + 1 / 2`, which is first clamped to `[0, 1]`.
    HardSwish,
}

impl Activation {
    /// Its number in `activation.glsl`, and the bits of its parameters.
    fn code(self) -> (u32, [u32; 2]) {
        let (number, parameters) = match self {
            Self::Identity => (0, [0.0; 2]),
            Self::Relu => (1, [0.0, f32::INFINITY]),
            Self::ClippedRelu { lo, hi } => (1, [lo, hi]),
            Self::Tanh => (2, [0.0; 2]),
            Self::Sigmoid => (3, [0.0; 2]),
            Self::HardSigmoid { alpha, beta } => (4, [alpha, beta]),
            Self::HardSwish => (5, [0.0; 2]),
        };
        (number, parameters.map(f32::to_bits))
    }

    pub(crate) fn check(self, inputs: &impl Checks) -> Result {
        match self {
            Self::ClippedRelu { lo, hi } if lo > hi || lo.is_nan() || hi.is_nan() => {
                Err(inputs.refusal(format_args!("needs lo ≤ hi, not {lo} and {hi}")))
            }
            Self::HardSigmoid { alpha, beta } if !alpha.is_finite() || !beta.is_finite() => {
                Err(inputs.refusal(format_args!("needs a finite alpha and beta, not {alpha} and {beta}")))
            }
            _ => Ok(()),
        }
    }

    /// Sets up `activation.glsl`.
    pub(crate) fn set_up(self, shader: Shader) -> Shader {
        let (number, [first, second]) = self.code();
        let shader = including!(shader, "include/", "activation.glsl").define("ACTIVATION", number);
        shader.define("ACTIVATION_BITS", format_args!("uvec2({first}u, {second}u)"))
    }
}

/// Parameters are compared by their bits, so that every activation equals itself.
impl PartialEq for Activation {
    fn eq(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other) && self.code() == other.code()
    }
}

impl Eq for Activation {}
