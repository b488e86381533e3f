//! The building blocks of simulations: reduce, scan, sort, compaction and append.
//!
//! No workgroup depends on another to make progress. `look_back.glsl` waits for one only for a bounded time.

#[cfg(feature = "scenarios")]
pub(super) mod args;
mod compact;
mod reduce;
mod scan;
mod sort;

pub use compact::{Append, Compact};
pub(super) use reduce::Combine;
pub use reduce::Reduce;
pub use scan::Scan;
pub use sort::Sort;

use super::checks::{Checks, MOST_ELEMENTS, at_most};
use super::kernel::{including, is_software, raw};
use tickgraph_systems::internal::overlap;
use tickgraph_vulkan::cuts_loops_short;

use crate::{Algorithm, DeviceInfo, Expansion, Operand, Result, Scalar, Shader, View};

/// The type of an operand that must hold numbers of 32 or 64 bits.
pub(super) fn wide_number(inputs: &impl Checks, name: &str) -> Result<Scalar> {
    inputs.shape(name)?;
    let scalar = inputs.number_type(name)?;
    if scalar.size() >= 4 { Ok(scalar) } else { Err(inputs.misfit(name, "numbers of 32 or 64 bits")) }
}

/// An operand whose first axis counts rows, which move as a whole.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub len: u64,
    pub words: u64,
}

impl Rows {
    pub fn of(inputs: &impl Checks, name: &str) -> Result<Self> {
        let shape = inputs.shape(name)?;
        let len = shape.first().copied().unwrap_or(1);
        let bytes = shape.iter().skip(1).product::<u64>().saturating_mul(inputs.form(name)?.0.size());
        if !bytes.is_multiple_of(4) {
            return Err(inputs.misfit(name, "rows of a multiple of 4 bytes"));
        }
        let words = bytes / 4;
        let all_words = u128::from(len.max(1)) * u128::from(words);
        at_most(format_args!("the number of words of `{name}`"), all_words, MOST_ELEMENTS)?;
        Ok(Self { len, words })
    }
}

/// How much of a tensor takes part: `len` elements or rows, or fewer if a tensor says so at the time of the run.
#[derive(Clone)]
struct Live {
    len: u64,
    count: Option<View>,
}

impl Live {
    fn all(len: u64) -> Self {
        Self { len, count: None }
    }

    /// Up to the operand `count`, if that is bound.
    fn counted(ops: &Expansion, len: u64) -> Result<Self> {
        ops.operands().optional_word("count")?;
        Ok(Self { len, count: ops.optional_operand("count").as_ref().map(raw) })
    }

    /// Sets up a shader that includes `live.glsl`, with the tensors that follow the count. It must read the first.
    fn algorithm(&self, ops: &Expansion, shader: Shader, tensors: &[&View]) -> Algorithm {
        // A GPU needs unrolled loops to keep a tile in registers.
        let shader = if is_software(ops) { shader.define("unroll", "dont_unroll") } else { shader };
        Algorithm::new(with_includes(shader))
            .bind(self.count.as_ref().unwrap_or(tensors[0]).clone())
            .bind_all(tensors.iter().copied().cloned())
            .push("len", self.len)
            .push("is_counted", u32::from(self.count.is_some()))
    }
}

/// How often a tile asks in vain for an earlier one's sum, before it works that out itself.
const PATIENCE: u32 = 64;

/// The size of a subgroup, if the device can run the shaders that include `look_back.glsl`.
fn look_back_lanes(ops: &Expansion) -> Option<u64> {
    let needed = ["computeFullSubgroups", "subgroupArithmetic", "subgroupBallot", "subgroupVote"];
    let can = |device: &&DeviceInfo| needed.iter().all(|it| device.supports(it)) && !cuts_loops_short(device);
    Some(ops.device().filter(can)?.subgroup_size.into()).filter(|lanes| (8..=64).contains(lanes))
}

fn with_includes(shader: Shader) -> Shader {
    let shader = including!(shader, "include/", "common.glsl");
    including!(
        shader,
        "blocks/",
        "live.glsl",
        "combine.glsl",
        "group_scan.glsl",
        "tile.glsl",
        "digits.glsl",
        "look_back.glsl",
        "place_look_back.glsl"
    )
}

fn scratch(ops: &mut Expansion, scalar: Scalar, len: u64) -> Result<View> {
    Ok(raw(&ops.scratch(scalar, len)?))
}

/// The present values of `operand`, for work that goes on to overwrite it.
fn snapshot(ops: &mut Expansion, operand: &Operand) -> Result<View> {
    let copy = ops.scratch(operand.dtype(), operand.len())?;
    ops.copy(operand, &copy)?;
    Ok(raw(&copy))
}

/// Fails if the operand `written`, which the engine does not know as an output, overlaps any of `others`.
fn check_apart(ops: &Expansion, written: &str, others: &[&str]) -> Result {
    let Some(target) = ops.optional_operand(written) else { return Ok(()) };
    let overlaps = |name: &&&str| ops.optional_operand(name).is_some_and(|other| overlap(&target, &other));
    let Some(other) = others.iter().find(overlaps) else { return Ok(()) };
    Err(ops.operands().invalid(format_args!("cannot write `{written}` where it overlaps `{other}`")))
}
