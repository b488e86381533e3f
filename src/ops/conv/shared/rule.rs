//! Picks the shared-memory tile whose estimated time is least.

use super::plan::Plan;
use super::tile::{Pace, TILES};
use crate::DeviceInfo;
use crate::ops::conv::Geometry;

/// For a driver that does not tell.
const USUAL_PROCESSORS: u32 = 32;

/// The tile that should be fastest of those that need at most `scratch_bytes`, and its [`estimate`].
pub(in crate::ops::conv) fn fastest(
    geometry: Geometry,
    is_f16: bool,
    device: &DeviceInfo,
    scratch_bytes: u64,
) -> Option<(Plan, f64)> {
    let processors = tickgraph_vulkan::processors(device).unwrap_or(USUAL_PROCESSORS).into();
    let tiles = TILES.iter().flat_map(|&(tile, pace)| tile.both_ways().map(|tile| (tile, pace)));
    let usable = tiles.filter_map(|(tile, pace)| Some((Plan::new(geometry, is_f16, tile, device)?, pace)));
    let affordable = usable.filter(|(plan, _)| plan.scratch.total() <= scratch_bytes);
    let timed = affordable.map(|(plan, pace)| (estimate(&plan, pace, processors), plan));
    timed.min_by(|(a, _), (b, _)| a.total_cmp(b)).map(|(nanoseconds, plan)| (plan, nanoseconds))
}

/// Nanoseconds, less what all tiles have in common. The multiprocessor with the most workgroups decides.
fn estimate(plan: &Plan, pace: Pace, processors: u64) -> f64 {
    let Plan { tile, scratch, .. } = plan;
    let share = plan.workgroups().div_ceil(processors);
    let (share, rounds) = (share as f64, share.div_ceil(pace.together) as f64);
    let steps = (plan.steps * plan.depth()) as f64 / tile.depth as f64;
    let summing = steps * (share * pace.nanoseconds_each + rounds * pace.nanoseconds_together);
    let storing = share * 0.07 * (tile.filters * tile.pixels * tile.slices) as f64 + rounds * 1850.0;
    let packing = 0.000_83 * scratch.input as f64;
    let expanding = if scratch.lines > 0 { 1300.0 + 0.001_15 * scratch.lines as f64 } else { 0.0 };
    summing + storing * if plan.interpolates() { 1.55 } else { 1.0 } + packing + expanding
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::{Conv2d, Knob};

    #[test]
    fn approximations_skip_their_share_of_the_multiplications() {
        let device = crate::list_devices().unwrap().remove(0);
        let products = |knob: Knob| {
            let conv = Conv2d::new().pad([1, 1]).knob(knob);
            let geometry = Geometry::new(&conv, [64, 192, 48, 48], [128, 192, 3, 3]).unwrap();
            let (plan, _) = fastest(geometry, knob.is_f16(), &device, u64::MAX).unwrap();
            (plan.workgroups() * plan.tile.filters * plan.tile.pixels * plan.steps * plan.depth()) as f64
        };
        let exact = (64_u64 * 48 * 48 * 128 * 192 * 9) as f64;
        for knob in Knob::all() {
            let kept = knob.approximation().skip().map_or(1.0, |skip| 1.0 - 1.0 / skip.rate as f64);
            let excess = products(knob) / (kept * exact);
            assert!((0.999..1.1).contains(&excess), "knob {knob} multiplies {excess} times what it needs");
        }
    }
}
