//! What follows the sums of a convolution or a matrix product: `activation(sum + bias + residual)`.

use super::checks::Checks;
use super::kernel::{including, raw};
use super::{Activation, Layout};
use crate::{Algorithm, Expansion, Operand, Result, Shader};

/// The default does nothing. Its operands have the type of the output.
#[derive(Clone, Default)]
pub(crate) struct Epilogue {
    bias: Option<Operand>,
    residual: Option<Operand>,
    activation: Activation,
}

impl Epilogue {
    /// Checks the optional operands `bias` and `residual` against the shape of the output, which has `channels`.
    pub fn check(inputs: &impl Checks, activation: Activation, out: &[u64], channels: u64) -> Result {
        let scalar = inputs.float_type("x")?;
        if inputs.has("bias") {
            inputs.exactly("bias", scalar, &[channels])?;
        }
        if inputs.has("residual") {
            inputs.exactly("residual", scalar, out)?;
        }
        activation.check(inputs)
    }

    /// That of operands which have been [checked](Self::check).
    pub fn of(ops: &Expansion, activation: Activation) -> Self {
        Self { bias: ops.optional_operand("bias"), residual: ops.optional_operand("residual"), activation }
    }

    pub fn does_nothing(&self) -> bool {
        self.bias.is_none() && self.residual.is_none() && self.activation == Activation::Identity
    }

    /// Sets up `epilogue.glsl`.
    pub fn set_up(&self, shader: Shader, layout: Layout) -> Shader {
        including!(self.activation.set_up(shader), "include/", "epilogue.glsl")
            .define("HAS_BIAS", u8::from(self.bias.is_some()))
            .define("HAS_RESIDUAL", u8::from(self.residual.is_some()))
            .define("OUT_NHWC", u8::from(layout.is_nhwc()))
    }

    /// An algorithm of a shader that includes `epilogue.glsl`, with the bias and the residual bound by name.
    pub fn algorithm(&self, shader: Shader, layout: Layout) -> Algorithm {
        let mut algorithm = Algorithm::new(self.set_up(shader, layout));
        for (name, operand) in [("bias", &self.bias), ("residual", &self.residual)] {
            if let Some(operand) = operand {
                algorithm = algorithm.bind_to(name, raw(operand));
            }
        }
        algorithm
    }
}
