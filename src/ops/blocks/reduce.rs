//! The sum, the least or the greatest of a tensor's elements.

use tickgraph_systems::internal::as_reduction;

use super::{Live, raw, scratch, wide_number};
use crate::ops::kernel::{LOCAL_SIZE, MOST_WORKGROUPS, embedded, glsl_type, workgroup_grid};
use crate::{Algorithm, Expansion, Operands, Operator, Result, Scalar, Shader, Tensor, View};

/// Combines all elements of `x`, or the first `count`, into the one element of `out`.
///
/// Integer sums wrap. A NaN anywhere gives NaN. With no elements, the sum is 0, the minimum is the type's
/// greatest value or infinity, and the maximum is the opposite.
///
/// ```
/// use tickgraph::{Algorithm, Manager, Op, ops::Reduce};
///
/// let gpu = Manager::new()?;
/// let speeds = gpu.tensor(&[3.0_f32, 7.5, 1.0])?;
/// let mut fastest = Algorithm::operator(Reduce::max()).bind(&speeds);
/// let out = gpu.add_output::<f32>(&mut fastest, "out")?;
/// gpu.eval(Op::dispatch(&gpu.algorithm(fastest)?))?;
/// assert_eq!(out.read()?, [7.5]);
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Reduce {
    pub(in crate::ops) combine: Combine,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::ops) enum Combine {
    Sum,
    Min,
    Max,
}

impl Reduce {
    /// The sum.
    pub fn sum() -> Self {
        Self { combine: Combine::Sum }
    }

    /// The least element.
    pub fn min() -> Self {
        Self { combine: Combine::Min }
    }

    /// The greatest element.
    pub fn max() -> Self {
        Self { combine: Combine::Max }
    }
}

impl Operator for Reduce {
    fn name(&self) -> &str {
        match self.combine {
            Combine::Sum => "sum",
            Combine::Min => "min",
            Combine::Max => "max",
        }
    }

    fn operands(&self) -> &[&str] {
        &["x", "out", "count"]
    }

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        Ok(vec![("out", Tensor::zeros_of(wide_number(inputs, "x")?, 1))])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let tiling = Tiling { scalar: wide_number(ops.operands(), "x")?, combine: self.combine };
        let (x, out) = (ops.operand("x")?, raw(&ops.operand("out")?));
        let (mut values, mut live) = (raw(&x), Live::counted(ops, x.len())?);
        loop {
            let tile = tiling.tile_for(live.len);
            let tiles = live.len.div_ceil(tile);
            let totals = if tiles > 1 { scratch(ops, tiling.scalar, tiles)? } else { out.clone() };
            let mut pass = tiling.reduce(ops, &values, &live, &totals, tile).push("is_backwards", 0);
            if tiles <= MOST_WORKGROUPS {
                pass = as_reduction(pass, tile as u32);
            }
            ops.dispatch(pass)?;
            if tiles <= 1 {
                return Ok(());
            }
            (values, live) = (totals, Live::all(tiles));
        }
    }
}

/// The elements of a workgroup in which each invocation has one group of four.
const QUAD_ROW: u64 = 4 * LOCAL_SIZE;
/// About as many workgroups as the largest devices run at once.
const BUSY_WORKGROUPS: u64 = 1024;

/// How the shaders that include `combine.glsl` split and combine elements.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    pub scalar: Scalar,
    pub combine: Combine,
}

impl Tiling {
    /// The groups of four elements that an invocation holds: 128 bytes in flight keep the memory busy.
    fn quads(self) -> u64 {
        32 / self.scalar.size()
    }

    /// The elements of the largest tile.
    pub fn full_tile(self) -> u64 {
        QUAD_ROW * self.quads()
    }

    /// The tile for reducing `len` elements: all if they fit, or else as few as keep the device busy. Work that is fused
    /// with the reduction then keeps its invocations too.
    fn tile_for(self, len: u64) -> u64 {
        if len <= self.full_tile() {
            return len.max(1).next_multiple_of(QUAD_ROW);
        }
        len.div_ceil(BUSY_WORKGROUPS).next_power_of_two().clamp(LOCAL_SIZE, self.full_tile())
    }

    /// The full tiles that cover `len` elements. There is at least one, so that nothing reduces to the identity.
    pub fn tiles(self, len: u64) -> u64 {
        len.div_ceil(self.full_tile()).max(1)
    }

    /// Combines each tile of `values` into an element of `totals`. The caller pushes `is_backwards`.
    pub fn reduce(self, ops: &Expansion, values: &View, live: &Live, totals: &View, tile: u64) -> Algorithm {
        let tiles = live.len.div_ceil(tile).max(1);
        let shader = self.specialize(embedded!("blocks/reduce.comp"));
        // The loop for full tiles needs so many registers that it would slow down what is fused with a smaller one.
        let shader = if tile == self.full_tile() { shader.define("IS_FULL", 1) } else { shader };
        live.algorithm(ops, shader, &[values, values, totals])
            .push("tiles", tiles)
            .push("lanes", (tile / 4).min(LOCAL_SIZE))
            .push("quads", tile.div_ceil(QUAD_ROW))
            .workgroups(workgroup_grid(tiles))
    }

    pub fn specialize(self, shader: Shader) -> Shader {
        // Signed sums wrap just as unsigned ones do, so they share a pipeline.
        let scalar = match (self.combine, self.scalar) {
            (Combine::Sum, Scalar::I32) => Scalar::U32,
            (Combine::Sum, Scalar::I64) => Scalar::U64,
            (_, scalar) => scalar,
        };
        let (least, greatest) = match scalar {
            Scalar::U32 | Scalar::U64 => ("T(0)", "(~T(0))"),
            Scalar::I32 => ("(T(1) << 31)", "(~(T(1) << 31))"),
            Scalar::I64 => ("(T(1) << 63)", "(~(T(1) << 63))"),
            _ => ("T(-INFINITY)", "T(INFINITY)"),
        };
        let (identity, combine) = match self.combine {
            Combine::Sum => ("T(0)", "a + b"),
            Combine::Min => (greatest, "min(a, b)"),
            Combine::Max => (least, "max(a, b)"),
        };
        let may_hide_nan = scalar.is_float() && self.combine != Combine::Sum;
        shader
            .define("T", glsl_type(scalar))
            .define("T4", format!("{scalar}vec4"))
            .define("QUADS", self.quads())
            .define("IDENTITY", identity)
            .define("COMBINE", combine)
            .define("NAN_BYTES", if may_hide_nan { scalar.size() } else { 0 })
    }
}
