//! Shows how a tick would be laid out, without running it.

use bevy_ecs::prelude::Entity;

use super::Gpu;
use crate::graph::{SequenceNode, Step};
use crate::traffic::{Layout, Origin, Request, arrange};
use crate::{Id, Result};

/// The levels of a tick. The work within a level is independent, and one barrier lies between levels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// The levels, in order. Uploads and downloads are not in them.
    pub levels: Vec<PlannedLevel>,
}

/// Work that runs side by side.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlannedLevel {
    /// Why it cannot join the level before; `None` for the first.
    pub barrier: Option<PlannedBarrier>,
    /// Its work, in serial order.
    pub ops: Vec<PlannedOp>,
}

/// A dispatch, copy or fill. An operator has one for each of its parts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlannedOp {
    /// The sequence that it belongs to.
    pub sequence: Entity,
    /// The operation's position in the sequence.
    pub index: usize,
    /// The algorithm, if it dispatches one.
    pub algorithm: Option<Entity>,
    /// The algorithm's name, or what it does, such as `copy a to b`.
    pub name: String,
}

/// A conflict that makes a barrier necessary.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlannedBarrier {
    /// The name of the tensor that both touch; `None` if one of them orders against everything.
    pub tensor: Option<String>,
    /// The operation in the level before.
    pub earlier: PlannedOp,
    /// The operation that waits for it.
    pub later: PlannedOp,
}

impl Gpu<'_> {
    /// How a tick that runs `sequences`, asked for in this order, would be laid out on one queue.
    /// It blocks for their shaders, and fails as their runs would.
    pub fn plan(&mut self, sequences: impl IntoIterator<Item = impl Into<Id>>) -> Result<Plan> {
        self.settle()?;
        let mut runs = Vec::new();
        for (rank, sequence) in (0..).zip(sequences) {
            let node = self.sequence(sequence.into())?;
            node.outcome().unwrap_or(Ok(()))?;
            runs.push(Request::run(node, Origin::Once(rank)));
        }
        let (mut ordered, mut refused) = (Vec::new(), Vec::new());
        arrange(&mut runs, false, &mut ordered, &mut refused);
        if let Some((_, error)) = refused.into_iter().next() {
            return Err(error);
        }

        let mut layout = Layout::new(self.context().options.barriers, 0);
        let (mut plan, mut placed) = (Plan::default(), Vec::<PlannedOp>::new());
        for node in ordered.iter().filter_map(Request::node) {
            for (index, step) in node.steps.list.iter().enumerate() {
                let Some(placement) = layout.place_step(step, node.timed) else { continue };
                let op = planned_op(node, index);
                if placement.level == plan.levels.len() {
                    let barrier = placement.cause.map(|cause| {
                        let mut tensor = None;
                        step.for_each_part(|part, _| {
                            if Some(layout.holder(&part.cell).id) == cause.resource {
                                tensor = Some(part.cell.label.short());
                            }
                        });
                        PlannedBarrier { tensor, earlier: placed[cause.work].clone(), later: op.clone() }
                    });
                    plan.levels.push(PlannedLevel { barrier, ops: Vec::new() });
                }
                plan.levels[placement.level].ops.push(op.clone());
                placed.push(op);
            }
        }
        Ok(plan)
    }
}

fn planned_op(node: &SequenceNode, step: usize) -> PlannedOp {
    let (index, name) = node.describe(step);
    let (algorithm, name) = match &node.steps.list[step] {
        Step::Dispatch(dispatch) => match dispatch.purpose {
            Some(purpose) => (None, format!("{purpose} {name}")),
            None => (dispatch.label.entity, name),
        },
        _ => (None, name),
    };
    PlannedOp { sequence: node.label.entity.unwrap_or(Entity::PLACEHOLDER), index, algorithm, name }
}
