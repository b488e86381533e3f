//! Softmax across channels.

use super::{Channels, output_like_x};
use crate::ops::checks::Checks;
use crate::ops::kernel::{Contiguous, embedded, for_floats, in_teams, operands, signature};
use crate::{Algorithm, Expansion, Operands, Operator, Result, Tensor};

/// The softmax across the channels of `x` `[N, C, ...]`, at each position. `out` may be `x`.
///
/// The largest channel is subtracted first, so large values do not overflow.
#[derive(Clone, Copy, Debug, Default)]
pub struct Softmax;

impl Operator for Softmax {
    signature!("softmax", ["x", "out"], works_in_place: true);

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        output_like_x(inputs)
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let Channels { count, inner } = Channels::of_x(ops.operands())?;
        let softmax = Algorithm::new(for_floats(embedded!("layers/softmax.comp"), ops.operands().float_type("x")?))
            .bind_all(operands(ops, ["x", "out"])?)
            .push("channels", count)
            .push("inner", inner);
        let contiguous = if inner == 1 { Contiguous::Terms } else { Contiguous::Items };
        ops.dispatch(in_teams(softmax, ops.operand("x")?.len() / count.max(1), count, contiguous))
    }
}
