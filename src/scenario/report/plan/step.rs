//! The plan of one `run` step, and the names that the scenario has for its operations.

use std::collections::HashMap;

use bevy_ecs::entity::Entity;

use crate::scenario::console::printable;
use crate::{Plan, PlannedOp};

/// Which step of the scenario a plan is for.
pub struct StepPlace {
    /// Such as `run a, b (line 12)`.
    pub title: String,
    /// Where it starts in the file. The turns of a group with an `index` are planned one by one, and share this.
    pub offset: usize,
    /// How many turns of its groups this one plan stands for.
    pub times: u64,
}

/// The plan of one `run` step.
pub struct PlannedStep {
    pub(super) place: StepPlace,
    pub(super) plan: Plan,
    sequences: HashMap<Entity, String>,
}

impl PlannedStep {
    /// `sequence_of` names an operation's sequence.
    pub fn new<'a>(place: StepPlace, plan: Plan, sequence_of: impl Fn(&PlannedOp) -> &'a str) -> Self {
        let mut sequences = HashMap::new();
        for op in plan.levels.iter().flat_map(|level| &level.ops) {
            sequences.entry(op.sequence).or_insert_with(|| sequence_of(op).to_owned());
        }
        Self { place, plan, sequences }
    }

    /// Such as `scale (main[0])`.
    pub(super) fn label(&self, op: &PlannedOp) -> String {
        let sequence = self.sequences.get(&op.sequence).map_or("", String::as_str);
        printable(&format!("{} ({sequence}[{}])", op.name, op.index))
    }
}
