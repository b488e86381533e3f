//! Element-wise multiplication.

use super::checks::Checks;
use super::kernel::{embedded, glsl_type, signature};
use super::layers::broadcast;
use super::strides::Strides;
use crate::{Algorithm, Expansion, Operands, Operator, Result, Tensor};

/// `out = a * b`, element by element, for numbers of any one type. Integers wrap around. `out` may be
/// one of the inputs.
///
/// If `a` is `f32` or `f16` and has up to four axes, some axes of `b` may have length 1. It is repeated along those.
///
/// ```
/// # use tickgraph::{Algorithm, Manager, Op, ops::Multiply};
/// let gpu = Manager::new()?;
/// let (a, b, out) = (gpu.tensor(&[2, 3])?, gpu.tensor(&[4, 5])?, gpu.zeros::<i32>(2)?);
/// let multiply = gpu.algorithm(Algorithm::operator(Multiply).bind_all([&a, &b, &out]))?;
/// gpu.eval(Op::dispatch(&multiply))?;
/// assert_eq!(out.read()?, [8, 15]);
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Multiply;

impl Operator for Multiply {
    signature!("multiply", ["a", "b", "out"], works_in_place: true);

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        let (scalar, a) = (inputs.number_type("a")?, inputs.get("a")?);
        if repetition(inputs).is_none() {
            inputs.exactly("b", scalar, a.shape())?;
        }
        Ok(vec![("out", Tensor::zeros_of(scalar, a.shape()))])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        if let Some(strides) = repetition(ops.operands()) {
            return broadcast(ops, "a", '*', strides);
        }
        let shader = embedded!("multiply.comp").define("T", glsl_type(ops.operands().number_type("a")?));
        // The shader loops over what is left. Where nothing is, it can be fused with shaders that have no such loop.
        let most = ops.device().map_or(u32::MAX, |device| device.limits.workgroups[0]).min(1 << 22);
        let count = ops.operand("a")?.len();
        let workgroups = count.div_ceil(256).min(most.into()) as u32;
        let tensors = [&ops.operand("a")?, &ops.operand("b")?, &ops.operand("out")?];
        // A count beyond 32 bits is refused for the size of its bindings, which says more.
        let count = u32::try_from(count).unwrap_or(u32::MAX);
        ops.dispatch(Algorithm::new(shader).bind_all(tensors).push("count", count).workgroups(workgroups))
    }
}

/// How `b` is repeated, if it is. Operands that are too large to repeat may still have equal shapes.
fn repetition(inputs: &Operands) -> Option<Strides> {
    Strides::broadcast(inputs, "a").ok().flatten()
}
