//! Running sums. One dispatch sums each tile, and another scans it from the sum of the tiles before.
//!
//! Integers of 32 bits take a single pass where they can. Floats cannot, since the order of their sums would then vary.

use tickgraph_systems::internal::overlap;

use super::reduce::{Combine, Tiling};
use super::{Live, PATIENCE, check_apart, look_back_lanes, raw, scratch, wide_number};
use crate::ops::checks::Checks;
use crate::ops::kernel::{embedded, signature, workgroup_grid};
use crate::{Expansion, Operands, Operator, Result, Scalar, Tensor, View};

/// Up to this many, each tile adds up the totals before it by itself, which is cheaper than one more dispatch.
const FEW_TILES: u64 = 512;
/// The invocations of a workgroup in the single pass, and the groups of four elements that each holds.
const ONCE_LOCAL: u64 = 256;
const ONCE_QUADS: u64 = 8;

/// The running sums of `x`, or of its first `count` elements, in row-major order. `out` may be `x`.
///
/// ```
/// use tickgraph::{Algorithm, Manager, Op, ops::Scan};
///
/// let gpu = Manager::new()?;
/// let sizes = gpu.tensor(&[3_u32, 0, 2, 4])?;
/// let mut scan = Algorithm::operator(Scan::exclusive()).bind(&sizes);
/// let starts = gpu.add_output::<u32>(&mut scan, "out")?;
/// gpu.eval(Op::dispatch(&gpu.algorithm(scan)?))?;
/// assert_eq!(starts.read()?, [0, 3, 3, 5]);
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Scan {
    pub(in crate::ops) is_inclusive: bool,
    stalls_tiles: bool,
}

impl Scan {
    /// Each sum leaves out its own element, so the first is 0.
    pub fn exclusive() -> Self {
        Self { is_inclusive: false, stalls_tiles: false }
    }

    /// Each sum includes its own element.
    pub fn inclusive() -> Self {
        Self { is_inclusive: true, stalls_tiles: false }
    }

    /// Keeps every other tile from publishing its sums, as if the device had stalled it. For tickgraph's own tests.
    #[cfg(feature = "testing")]
    #[must_use]
    pub fn with_stalled_tiles(self) -> Self {
        Self { stalls_tiles: true, ..self }
    }

    pub(super) fn dispatch(self, ops: &mut Expansion, scalar: Scalar, live: &Live, x: &View, out: &View) -> Result {
        let tiling = Tiling { scalar, combine: Combine::Sum };
        let tiles = tiling.tiles(live.len);
        // A single tile reads no totals.
        let mut totals = x.clone();
        if tiles > 1 {
            totals = scratch(ops, scalar, tiles)?;
            ops.dispatch(tiling.reduce(ops, x, live, &totals, tiling.full_tile()).push("is_backwards", 1))?;
        }
        if tiles > FEW_TILES {
            Self::exclusive().dispatch(ops, scalar, &Live::all(tiles), &totals, &totals)?;
        }
        let scan = live
            .algorithm(ops, tiling.specialize(embedded!("blocks/scan.comp")), &[x, x, &totals, out, out])
            .push("is_inclusive", u32::from(self.is_inclusive))
            .push("totals_are_scanned", u32::from(tiles > FEW_TILES));
        ops.dispatch(scan.workgroups(workgroup_grid(tiles)))
    }

    /// `lanes` is the size of a subgroup.
    fn dispatch_once(self, ops: &mut Expansion, lanes: u64, live: &Live, x: &View, out: &View) -> Result {
        let tiles = live.len.div_ceil(4 * ONCE_QUADS * ONCE_LOCAL);
        let statuses = ops.scratch(Scalar::U32, 2 * tiles)?;
        ops.fill(&statuses, 0_u32)?;
        let shader = embedded!("blocks/scan_once.comp")
            .define("LOCAL", ONCE_LOCAL)
            .define("QUADS", ONCE_QUADS)
            .define("LANES", lanes)
            .define("PATIENCE", PATIENCE)
            .define("STALLS_TILES", u32::from(self.stalls_tiles));
        let scan = live.algorithm(ops, shader, &[x, x, &raw(&statuses), out, out]);
        ops.dispatch(scan.push("is_inclusive", u32::from(self.is_inclusive)).workgroups(workgroup_grid(tiles)))
    }
}

impl Operator for Scan {
    signature!("scan", ["x", "out", "count"], works_in_place: true);

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        Ok(vec![("out", Tensor::zeros_of(wide_number(inputs, "x")?, inputs.shape("x")?.as_slice()))])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        check_apart(ops, "out", &["count"])?;
        let (x, out) = (ops.operand("x")?, ops.operand("out")?);
        let (scalar, live) = (wide_number(ops.operands(), "x")?, Live::counted(ops, x.len())?);
        let suits = matches!(scalar, Scalar::U32 | Scalar::I32)
            && live.len > 4 * ONCE_QUADS * ONCE_LOCAL
            && !overlap(&x, &out)
            && ops.device().is_some_and(|device| device.supports("shaderBufferInt64Atomics"));
        match look_back_lanes(ops).filter(|_| suits) {
            Some(lanes) => self.dispatch_once(ops, lanes, &live, &raw(&x), &raw(&out)),
            None => self.dispatch(ops, scalar, &live, &raw(&x), &raw(&out)),
        }
    }
}
