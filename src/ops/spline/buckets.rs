//! Groups positions by the index that they hold, so that a scattered sum becomes a gathered one.
//!
//! Gathering needs no float atomics, and adds in one fixed order, so every run gives the same bits.

use crate::ops::kernel::{LOCAL_SIZE, embedded, for_floats, for_indices, workgroup_grid};
use crate::{Algorithm, Expansion, Result, Scalar, View};

/// The keys of one workgroup.
const TILE: u64 = 8 * LOCAL_SIZE;

/// The first `count` elements of a tensor of indices, each of which should be below `buckets`.
pub(super) struct Keys {
    pub view: View,
    pub scalar: Scalar,
    pub count: u64,
    pub buckets: u64,
    /// Where an invalid one is reported. It is left out of every bucket.
    pub fault: View,
}

/// Gives `[starts, members]`. Key `k` is at the positions `members[starts[k]..starts[k + 1]]`, which rise.
pub(super) fn sort(ops: &mut Expansion, keys: Keys) -> Result<[View; 2]> {
    let Keys { view, scalar, count, buckets, fault } = keys;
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
