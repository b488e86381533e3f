//! Softmax across channels.

use super::{Channels, shaped_like_x};
use crate::ops::checks::Checks;
use crate::ops::kernel::{Contiguous, embedded, for_floats, in_teams, operands};
use crate::{Algorithm, Expansion, Result};

/// The softmax across the channels of `x` `[N, C, ...]`, at each position. `out` may be `x`.
///
/// The largest channel is subtracted first, so large values do not overflow.
#[derive(Clone, Copy, Debug, Default)]
pub struct Softmax;

shaped_like_x!(Softmax, "softmax", ["x", "out"], |_, ops| {
    let Channels { count, inner } = Channels::of_x(ops.operands())?;
    let softmax = Algorithm::new(for_floats(embedded!("layers/softmax.comp"), ops.operands().float_type("x")?));
    let softmax = softmax.bind_all(operands(ops, ["x", "out"])?).push("channels", count).push("inner", inner);
    let contiguous = if inner == 1 { Contiguous::Terms } else { Contiguous::Items };
    ops.dispatch(in_teams(softmax, ops.operand("x")?.len() / count.max(1), count, contiguous))
});
