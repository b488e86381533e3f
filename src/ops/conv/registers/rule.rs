//! Picks the register tile whose estimated time is least.

use super::plan::{Plan, has_matrices};
use super::tile::RegisterTile;
use crate::ops::conv::Geometry;
use crate::ops::conv::setup::LEAST_FILTERS;
use crate::{DeviceInfo, Scalar};

/// The tile that should be fastest of those that need at most `scratch_bytes`.
pub(in crate::ops::conv) fn fastest(
    geometry: Geometry,
    scalar: Scalar,
    device: &DeviceInfo,
    scratch_bytes: u64,
) -> Option<Plan> {
    let processors = tickgraph_vulkan::processors(device).filter(|_| has_matrices(device))?.into();
    if geometry.filters < LEAST_FILTERS {
        return None;
    }
    let plans = RegisterTile::all().filter_map(|tile| Plan::new(geometry, scalar, tile, device));
    let timed =
        plans.filter(|plan| plan.scratch_bytes() <= scratch_bytes).map(|plan| (estimate(&plan, processors), plan));
    timed.min_by(|(a, _), (b, _)| a.total_cmp(b)).map(|(_, plan)| plan)
}

fn estimate(plan: &Plan, processors: u64) -> f64 {
    let Plan { terms, tile, .. } = plan;
    if 4 * tile.blocks() * tile.run + 100 > 2048 / tile.all_teams() {
        return f64::MAX;
    }
    let teams = (plan.workgroups().div_ceil(processors) * tile.all_teams()) as f64;
    let products = (2 * tile.blocks() * tile.run * terms.tap_groups()) as f64 * 6.3;
    let loads = (8 * tile.blocks() * terms.tap_groups() + 8 * terms.run_columns(tile.run) * terms.step_chunks()) as f64;
    let step = (teams / 4.0).ceil() * products + 0.5 * teams * loads + 300.0 * (teams / 8.0).ceil();
    (plan.steps / tile.slices) as f64 * step + (tile.slices * tile.run * tile.blocks()) as f64 * 10.0
}
