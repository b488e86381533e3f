//! Shows how a tick would be laid out, without running it. It comes from the same passes as a recording.

use bevy_ecs::prelude::Entity;
use tickgraph_plan::{FusionKind, Group, Layout, Level};

use super::commands::{Command, CommandList};
use crate::context::Context;
use crate::queue::Request;
use crate::shaders::Shaders;
use crate::{ErrorKind, Result};

/// The levels of a tick. The work within a level is independent, and one barrier lies between levels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// The levels without fusion, in order. Uploads and downloads are not in them.
    pub levels: Vec<PlannedLevel>,
    /// The groups of operations that are fused into one dispatch each, in the order in which they run.
    pub fused: Vec<PlannedFusion>,
    /// The barriers that fusion leaves, with the reason for each.
    pub apart: Vec<PlannedApart>,
    /// How many levels there are with fusion.
    pub fused_levels: usize,
}

/// Dependent operations that the device is given as one dispatch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlannedFusion {
    /// What keeps them in order.
    pub kind: FusionKind,
    /// The operations, with every round of a loop.
    pub ops: Vec<PlannedOp>,
    /// Its level, as counted with fusion.
    pub level: usize,
    /// How many groups like it, itself included, are batched with each other. It is 1 if it is not batched.
    pub batched: usize,
    /// The names of the scratch tensors that it keeps in variables, and that need no memory.
    pub variables: Vec<String>,
}

/// An operation that depends on an earlier one, and is not fused with it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlannedApart {
    /// The operation that it waits for.
    pub earlier: PlannedOp,
    /// The operation that waits.
    pub later: PlannedOp,
    /// The level of `later`, as counted with fusion.
    pub level: usize,
    /// Why, and what would let them be fused, in words that may change.
    pub reason: String,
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

impl Plan {
    /// What the passes make of the steps of `runs`, which are ready and in serial order.
    pub(crate) fn of(context: &Context, shaders: &Shaders, runs: &[Request]) -> Result<Self> {
        let mut list = CommandList::default();
        for node in runs.iter().filter_map(Request::node) {
            list.add_steps(node);
        }
        let layout = list.lay_out(context);
        if !list.start_batched_pipelines(context, shaders, &layout, true).is_empty() {
            return Err(ErrorKind::Timeout(context.options.timeout.unwrap_or_default()).into());
        }
        let planned_level = |level: &Level| {
            let shared = level.groups.iter().filter(|group| group.members.len() > 1);
            PlannedLevel {
                barrier: level.work.iter().find_map(|&index| planned_barrier(&list, &layout, index)),
                ops: level.work.iter().filter_map(|&index| planned_op(list.commands[index])).collect(),
                groups: shared.map(|group| planned_group(&list, shaders, level, group)).collect(),
            }
        };
        Ok(Self { levels: layout.levels.iter().map(planned_level).collect(), ..Self::default() })
    }
}

/// The conflict that keeps the command at `index` out of the level before, if it has one.
fn planned_barrier(list: &CommandList<'_>, layout: &Layout, index: usize) -> Option<PlannedBarrier> {
    let cause = layout.placements[index].cause?;
    let later = list.commands[index];
    let shared = list.work[index].accesses.iter().rposition(|access| Some(access.resource) == cause.resource);
    let tensor = shared.map(|nth| later.uses()[nth].memory().label.short());
    Some(PlannedBarrier { tensor, earlier: planned_op(list.commands[cause.work])?, later: planned_op(later)? })
}

fn planned_group(list: &CommandList<'_>, shaders: &Shaders, level: &Level, group: &Group) -> PlannedGroup {
    let ops: Vec<_> = group.members.iter().filter_map(|member| level.work.binary_search(member).ok()).collect();
    let unbatched = match list.batched_pipeline(shaders, group) {
        Ok(job) => job.get().and_then(|built| built.as_ref().err()).map(ToString::to_string),
        Err(reason) => Some(reason.to_string()),
    };
    let dispatches = match (&group.batches, &unbatched) {
        (Ok(batches), None) => batches.ranges.len(),
        _ => ops.len(),
    };
    PlannedGroup { ops, dispatches, unbatched }
}

fn planned_op(command: Command<'_>) -> Option<PlannedOp> {
    let Command::Step(node, step) = command else { return None };
    let (index, name) = node.describe(step);
    let algorithm = command.dispatch().filter(|it| it.purpose.is_none()).and_then(|dispatch| dispatch.label.entity);
    Some(PlannedOp { sequence: node.label.entity?, index, algorithm, name })
}
