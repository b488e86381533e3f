//! Groups positions by the index that they hold, so that a scattered sum becomes a gathered one.
//!
//! Gathering needs no float atomics, and adds in one fixed order, so every run gives the same bits.

use crate::ops::checks::Checks;
use crate::ops::kernel::{LOCAL_SIZE, embedded, for_floats, for_indices, raw, workgroup_grid};
use crate::{Algorithm, Expansion, Result, Scalar, View};

/// The keys of one workgroup.
const TILE: u64 = 8 * LOCAL_SIZE;

/// Groups the first `count` indices of the operand `keys`. One that is not below `buckets` is reported in `fault`, and
/// left out.
///
/// Gives `[starts, members]`. Key `k` is at the positions `members[starts[k]..starts[k + 1]]`, which rise.
pub(super) fn sort(ops: &mut Expansion, keys: &str, count: u64, buckets: u64, fault: View) -> Result<[View; 2]> {
    let view = raw(&ops.operand(keys)?);
    let scalar = ops.operands().index_type(keys)?;
    let tiles = count.div_ceil(TILE);
    let mut words = |len: u64| ops.scratch(Scalar::U32, len).map(|scratch| View::from(&scratch));
    let (mut sorted, mut spare) = (words(count)?, words(count)?);
    let (tallies, starts) = (words(LOCAL_SIZE * (tiles + 1))?, words(buckets + 1)?);

    let shader = for_indices(for_floats(embedded!("spline/buckets.comp"), Scalar::F32), scalar).define("TILE", TILE);
    let stage = |name: &str, groups: u64, shift: u32, from: &View, to: &View| {
        Algorithm::new(shader.clone().define(name, 1))
            .bind_all([&view, from, &tallies, to, &fault].map(View::clone))
            .push("count", count)
            .push("buckets", buckets)
            .push("tiles", tiles)
            .push("shift", shift)
            .workgroups(workgroup_grid(groups))
    };
    // Invalid keys sort as `buckets`, so that is the largest.
    for shift in (0..=buckets.max(1).ilog2()).step_by(LOCAL_SIZE.ilog2() as usize) {
        for (name, groups) in [("COUNT", tiles), ("SCAN", LOCAL_SIZE), ("PLACE", tiles)] {
            ops.dispatch(stage(name, groups, shift, &sorted, &spare))?;
        }
        std::mem::swap(&mut sorted, &mut spare);
    }
    ops.dispatch(stage("STARTS", (buckets + 1).div_ceil(LOCAL_SIZE), 0, &sorted, &starts))?;
    Ok([starts, sorted])
}
