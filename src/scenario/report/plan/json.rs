//! Plans as JSON, for other programs. Nothing is shortened, so every step and every round of a loop is in it.

use itertools::Itertools;
use serde_json::{Value, json};

use super::step::PlannedStep;
use crate::{FusionKind, Plan, PlannedApart, PlannedFusion, PlannedLevel};

/// What `tickgraph plan --json` prints.
pub fn json(steps: &[PlannedStep]) -> String {
    format!("{}\n", json!({ "steps": steps.iter().map(|planned| step(&planned.plan)).collect::<Vec<_>>() }))
}

/// Levels with no dispatch are left out of `levels`.
fn step(plan: &Plan) -> Value {
    let levels = plan.levels.iter().map(algorithms_of).filter(|algorithms| !algorithms.is_empty());
    json!({
        "levels": levels.collect::<Vec<_>>(),
        "fused": plan.fused.iter().map(fused).collect::<Vec<_>>(),
        "apart": plan.apart.iter().map(apart).collect::<Vec<_>>(),
        "fused_levels": plan.fused_levels,
    })
}

/// The algorithms that a level dispatches. The parts of one operator count once.
fn algorithms_of(level: &PlannedLevel) -> Vec<&str> {
    level.ops.iter().filter(|op| op.algorithm.is_some()).dedup().map(|op| op.name.as_str()).collect()
}

fn fused(group: &PlannedFusion) -> Value {
    let kind = match group.kind {
        FusionKind::OwnElement => "own_element",
        FusionKind::OneWorkgroup => "one_workgroup",
        FusionKind::Reduction => "reduction",
        _ => "other",
    };
    let ops: Vec<_> = group.ops.iter().map(|op| &op.name).collect();
    json!({ "kind": kind, "ops": ops, "level": group.level, "batched": group.batched, "variables": group.variables })
}

fn apart(apart: &PlannedApart) -> Value {
    json!({ "earlier": apart.earlier.name, "later": apart.later.name, "level": apart.level, "reason": apart.reason })
}
