//! Picks the register tile whose estimated time is least.

use super::plan::{Plan, has_matrices};
use super::tile::{PREFETCHING, TEAM, tiles_for};
use crate::ops::conv::Geometry;
use crate::{DeviceInfo, Scalar};

/// A product prefetches if its operands are larger than this, and each side is long enough to pay for packing.
const CACHED_BYTES: u64 = 24 << 20;
const LEAST_PREFETCHED_SIDE: u64 = 1024;
/// A multiprocessor issues instructions for this many teams at a time.
const SCHEDULERS: u64 = 4;
/// An invocation that needs more registers than this, or than its share of the multiprocessor's, spills some.
const FREE_REGISTERS: u64 = 200;
const PROCESSOR_REGISTERS: u64 = 1 << 16;

/// What the parts of a team's work take, in nanoseconds. A product is one of a block, an output and half a tap.
struct Costs {
    product: f64,
    /// Added to that, as a part of it, for each register too many.
    spill: f64,
    weight_load: f64,
    input_load: f64,
    /// A step of a team that has the multiprocessor to itself.
    lone_step: f64,
    lone_product: f64,
    /// For a block and an output: storing it, and adding a slice to it.
    store: f64,
    slice: f64,
}

/// Fitted to the times of these tiles on a Hopper GPU, over 30 layers.
const F16_COSTS: Costs = Costs {
    product: 2.75,
    spill: 0.017,
    weight_load: 2.5,
    input_load: 5.4,
    lone_step: 207.0,
    lone_product: 4.95,
    store: 7.9,
    slice: 58.0,
};
/// Fitted over 9 layers, and raised by a tenth. The shared-memory kernel's estimates are that much too high.
const F32_COSTS: Costs = Costs {
    product: 27.0,
    spill: 0.001,
    weight_load: 8.8,
    input_load: 26.5,
    lone_step: 91.0,
    lone_product: 38.9,
    store: 72.0,
    slice: 8.3,
};

/// The tile that should be fastest of those that need at most `scratch_bytes`, and its [`estimate`].
pub(in crate::ops::conv) fn fastest(
    geometry: Geometry,
    scalar: Scalar,
    device: &DeviceInfo,
    scratch_bytes: u64,
) -> Option<(Plan, f64)> {
    let processors = tickgraph_vulkan::processors(device).filter(|_| has_matrices(device))?;
    fastest_on(processors.into(), geometry, scalar, device, scratch_bytes)
}

fn fastest_on(
    processors: u64,
    geometry: Geometry,
    scalar: Scalar,
    device: &DeviceInfo,
    scratch_bytes: u64,
) -> Option<(Plan, f64)> {
    let tiles = if scalar == Scalar::F16 && is_large_product(&geometry) { &[PREFETCHING] } else { tiles_for(scalar) };
    let plans = tiles.iter().filter_map(|&tile| Plan::new(geometry, scalar, tile, device));
    let affordable = plans.filter(|plan| plan.scratch_bytes() <= scratch_bytes);
    let timed = affordable.map(|plan| (estimate(&plan, processors), plan));
    timed.min_by(|(a, _), (b, _)| a.total_cmp(b)).map(|(nanoseconds, plan)| (plan, nanoseconds))
}

fn is_large_product(geometry: &Geometry) -> bool {
    let Geometry { images, image, channels, filters, .. } = *geometry;
    let pixels = images * image[0] * image[1];
    geometry.is_pointwise()
        && pixels.min(channels).min(filters) >= LEAST_PREFETCHED_SIDE
        && filters.is_multiple_of(PREFETCHING.width())
        && 2 * (pixels + filters) * channels > CACHED_BYTES
}

/// Nanoseconds, less what all tiles have in common. The multiprocessor with the most workgroups decides.
fn estimate(plan: &Plan, processors: u64) -> f64 {
    let resident_teams = match plan.tile.blocks() * plan.tile.run {
        ..=4 => 32,
        5..=8 => 16,
        9..=16 => 12,
        _ => 8,
    };
    let share = plan.workgroups().div_ceil(processors);
    let together = (resident_teams / plan.tile.all_teams()).max(1);
    let last_round = if share.is_multiple_of(together) { 0.0 } else { round(plan, share % together) };
    (share / together) as f64 * round(plan, together) + last_round
}

/// The nanoseconds of `workgroups` that run on one multiprocessor at the same time.
fn round(plan: &Plan, workgroups: u64) -> f64 {
    let Plan { terms, tile, .. } = plan;
    let costs = if plan.scalar == Scalar::F16 { &F16_COSTS } else { &F32_COSTS };
    let (teams, outputs) = (workgroups * tile.all_teams(), tile.blocks() * tile.run);
    let weight_loads = 2 * tile.blocks() * terms.tap_groups();
    let input_loads = terms.run_columns(tile.run).min(tile.run * terms.tap_groups()) * terms.step_chunks();
    let products = (weight_loads * tile.run) as f64;
    let registers = 4 * outputs + 4 * input_loads + 12 * tile.blocks() + 20;
    let spilled = registers.saturating_sub(FREE_REGISTERS.min(PROCESSOR_REGISTERS / (TEAM * tile.all_teams())));

    // A step is bound by arithmetic, by the cache or by waiting. The three overlap, but not perfectly.
    let bounds = [
        teams.div_ceil(SCHEDULERS) as f64 * products * costs.product * (1.0 + spilled as f64 * costs.spill),
        teams as f64 * (weight_loads as f64 * costs.weight_load + input_loads as f64 * costs.input_load),
        costs.lone_step + products * costs.lone_product,
    ];
    let step = bounds.iter().map(|bound| bound.powi(3)).sum::<f64>().cbrt();
    let lines = if plan.geometry.perforation().is_some() { 2 } else { 1 };
    let ending = (teams / tile.slices * lines) as f64 * costs.store + (tile.slices - 1) as f64 * costs.slice;
    (plan.steps / tile.slices) as f64 * step + outputs as f64 * ending
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::conv::registers::tile::TEAM_RUNS;
    use crate::ops::{Conv2d, Knob, Layout};

    /// The choice on a device with as many multiprocessors as an H100.
    fn plan(knob: u32, x: [u64; 4], w: [u64; 4], scratch_bytes: u64) -> Option<Plan> {
        let mut device = crate::list_devices().unwrap().remove(0);
        device.subgroup_size = 32;
        let knob = Knob::new(knob).unwrap();
        let conv = Conv2d::new().layout(Layout::Nhwc).pad([w[2] as u32 / 2; 2]).knob(knob);
        let scalar = if knob.is_f16() { Scalar::F16 } else { Scalar::F32 };
        fastest_on(132, Geometry::new(&conv, x, w).unwrap(), scalar, &device, scratch_bytes).map(|(plan, _)| plan)
    }

    #[test]
    fn approximations_at_rate_2_skip_nearly_half_of_the_multiplications() {
        let products = |knob: u32| {
            let plan = plan(knob, [64, 128, 56, 56], [128, 128, 3, 3], u64::MAX).unwrap();
            let Plan { tile, terms, .. } = plan;
            let outputs = plan.workgroups() * tile.teams[0] * tile.teams[1] * tile.filters * TEAM_RUNS * tile.run;
            (outputs * plan.steps * terms.tap_groups()) as f64
        };
        for (exact, knobs) in [(12, [151, 154, 261]), (11, [122, 123, 232])] {
            for knob in knobs {
                // A team that interpolates computes eight runs for seven.
                let share = products(knob) / products(exact);
                assert!((0.49..0.58).contains(&share), "knob {knob} multiplies {share} of the exact one's");
            }
        }
    }

    #[test]
    fn few_outputs_are_spread_over_slices_and_only_a_large_product_prefetches() {
        let tile = |x, w| plan(12, x, w, u64::MAX).unwrap().tile;
        assert!(tile([1, 512, 7, 7], [512, 512, 3, 3]).slices >= 8);
        assert_eq!(tile([32, 64, 56, 56], [64, 64, 3, 3]).slices, 1);
        assert!(tile([4096, 4096, 1, 1], [4096, 4096, 1, 1]).prefetches);
        assert!(!tile([2048, 2048, 1, 1], [2048, 2048, 1, 1]).prefetches);
    }

    #[test]
    fn no_tile_is_chosen_that_needs_more_scratch_memory_than_it_may_have() {
        let filter_bytes = 64 * 64 * 9 * 2;
        assert!(plan(12, [1, 64, 8, 8], [64, 64, 3, 3], filter_bytes).is_some());
        assert!(plan(12, [1, 64, 8, 8], [64, 64, 3, 3], filter_bytes - 1).is_none());
    }
}
