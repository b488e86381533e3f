//! Shows how a tick would be laid out, without running it.

use bevy_ecs::prelude::Entity;

use super::Gpu;
use crate::batching::{Group, groups};
use crate::context::Context;
use crate::graph::{SequenceNode, Step};
use crate::traffic::{Holders, Item, Layout, Origin, Request, arrange};
use crate::{ErrorKind, Id, Result};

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
    /// The dispatches in it that share a pipeline, and whether they are batched.
    pub groups: Vec<PlannedGroup>,
}

/// Two or more dispatches of a level that have the same shader and specialization constants.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlannedGroup {
    /// Their positions in [`PlannedLevel::ops`].
    pub ops: Vec<usize>,
    /// How many dispatches the device is given for them.
    pub dispatches: usize,
    /// Why they are not batched, in words that may change; `None` if they are.
    pub unbatched: Option<String>,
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

        let items: Vec<_> = ordered.iter().filter_map(Request::node).flat_map(Item::steps_of).collect();
        let layout = Layout::new(&items, self.context().options.barriers);
        let depth = layout.placements.iter().flatten().map(|placement| placement.level + 1).max().unwrap_or(0);
        let mut levels = vec![PlannedLevel { barrier: None, ops: Vec::new(), groups: Vec::new() }; depth];
        let (mut dispatches, mut placed, mut holders) = (vec![Vec::new(); depth], Vec::new(), Holders::default());
        for (&item, placement) in items.iter().zip(layout.placements) {
            holders.pass(item);
            let (Item::Step(node, index), Some(placement)) = (item, placement) else { continue };
            let (op, level) = (planned_op(node, index), &mut levels[placement.level]);
            if let (None, Some(cause)) = (&level.barrier, placement.cause) {
                let mut tensor = None;
                item.for_each_part(|part, _| {
                    if Some(holders.of(&part.cell).id) == cause.resource {
                        tensor = Some(part.cell.label.short());
                    }
                });
                let earlier = PlannedOp::clone(&placed[cause.work]);
                level.barrier = Some(PlannedBarrier { tensor, earlier, later: op.clone() });
            }
            if let Some(Step::Dispatch(dispatch)) = item.step() {
                dispatches[placement.level].push((level.ops.len(), &**dispatch));
            }
            level.ops.push(op.clone());
            placed.push(op);
        }
        for (level, dispatches) in levels.iter_mut().zip(dispatches) {
            let shared = groups(self.context(), dispatches).into_iter().filter(|group| group.members.len() > 1);
            level.groups = shared.map(|group| planned_group(self.context(), &group)).collect::<Result<_>>()?;
        }
        Ok(Plan { levels })
    }
}

fn planned_group(context: &Context, group: &Group<'_>) -> Result<PlannedGroup> {
    let ops: Vec<_> = group.members.iter().map(|&(position, _)| position).collect();
    let job = group.request(context);
    let timeout = context.options.timeout;
    context.shaders.progress().wait_until(|| job.iter().all(|job| job.get().is_some()), timeout);
    let outcome = match &job {
        Ok(job) => job.get().ok_or(ErrorKind::Timeout(timeout.unwrap_or_default()))?.as_ref(),
        Err(refusal) => Err(refusal),
    };
    let dispatches = outcome.map_or(ops.len(), |batched| group.batches(batched, context.limits()).len());
    Ok(PlannedGroup { ops, dispatches, unbatched: outcome.err().map(ToString::to_string) })
}

fn planned_op(node: &SequenceNode, step: usize) -> PlannedOp {
    let (index, name) = node.describe(step);
    let algorithm = match &node.steps.list[step] {
        Step::Dispatch(dispatch) if dispatch.purpose.is_none() => dispatch.label.entity,
        _ => None,
    };
    PlannedOp { sequence: node.label.entity.unwrap_or(Entity::PLACEHOLDER), index, algorithm, name }
}
