//! Makes the [`Plan`] of a tick without running it. It comes from the same passes as a recording.

use itertools::Itertools;
use tickgraph_plan::{Apart, Fused, Group, Item, Layout, Level, Subject};

use super::commands::{Command, CommandList};
use super::laid_out::{LaidOut, Waits};
use super::plan::{Plan, PlannedApart, PlannedBarrier, PlannedFusion, PlannedGroup, PlannedLevel, PlannedOp};
use crate::context::Context;
use crate::queue::Request;
use crate::shaders::{Shaders, finished};
use crate::{ErrorKind, Result};

impl Plan {
    /// What the passes make of the steps of `runs`, which are ready and in serial order.
    pub(crate) fn of(context: &Context, shaders: &Shaders, runs: &[Request]) -> Result<Self> {
        let mut list = CommandList::default();
        for node in runs.iter().filter_map(Request::node) {
            list.add_steps(node, |_| true);
        }
        let mut laid_out = LaidOut::new(context, &list);
        wait_for_batches(&mut laid_out, shaders)?;
        let planned_level = |level: &Level| {
            let shared = level.groups.iter().filter(|group| group.members.len() > 1);
            PlannedLevel {
                barrier: level.work.iter().find_map(|&index| planned_barrier(&list, &laid_out.layout, index)),
                ops: level.work.iter().filter_map(|&index| planned_op(list.commands[index])).collect(),
                groups: shared.map(|group| planned_group(&laid_out, shaders, level, group)).collect(),
            }
        };
        let levels = laid_out.layout.levels.iter().map(planned_level).collect();

        laid_out.fuse(shaders, Waits::ForAll, false);
        wait_for_batches(&mut laid_out, shaders)?;
        let fused = planned_fusions(&laid_out, shaders);
        Ok(Self { levels, fused, apart: planned_apart(&laid_out), fused_levels: laid_out.layout.levels.len() })
    }
}

/// Fails if any pipeline is still missing after that.
fn wait_for_batches(laid_out: &mut LaidOut<'_>, shaders: &Shaders) -> Result {
    laid_out.start_batches(shaders, Waits::ForAll);
    let timeout = laid_out.context.options.timeout.unwrap_or_default();
    if laid_out.pending.is_empty() { Ok(()) } else { Err(ErrorKind::Timeout(timeout).into()) }
}

fn planned_fusions(laid_out: &LaidOut<'_>, shaders: &Shaders) -> Vec<PlannedFusion> {
    let mut batched = vec![1; laid_out.layout.placements.len()];
    for group in laid_out.layout.levels.iter().flat_map(|level| &level.groups) {
        if laid_out.batched_pipeline(shaders, group).is_ok_and(|job| finished(&job).is_some()) {
            for &member in &group.members {
                batched[member] = group.members.len();
            }
        }
    }
    let mut planned = Vec::new();
    for (level, Level { work, .. }) in laid_out.layout.levels.iter().enumerate() {
        for &index in work {
            let Item::Fused(group) = laid_out.item(index) else { continue };
            let Fused { kind, members, recipe, sources, .. } = &laid_out.fusions.groups[group];
            let commands = &laid_out.list.commands;
            let variables = recipe.slots.iter().zip(sources).filter(|(slot, _)| slot.variable.is_some());
            planned.push(PlannedFusion {
                kind: *kind,
                ops: fused_ops(members.iter().map(|&member| commands[member])),
                level,
                batched: batched[index],
                variables: variables
                    .map(|(_, &(index, nth))| commands[index].uses()[nth].memory().label.short())
                    .collect(),
            });
        }
    }
    planned
}

/// The two passes of a reduction count as one, so that they do not look like the rounds of a loop.
fn fused_ops<'a>(members: impl Iterator<Item = Command<'a>>) -> Vec<PlannedOp> {
    let mut ops = Vec::new();
    let mut unfinished = Vec::new();
    for (command, op) in members.filter_map(|command| Some((command, planned_op(command)?))) {
        let pass = command.dispatch().filter(|node| node.arguments.tile.is_some()).and_then(|node| node.matched());
        match (pass, unfinished.iter().position(|first| *first == op)) {
            (Some(_), Some(first)) => drop(unfinished.swap_remove(first)),
            (Some(pass), None) if pass.workgroups.or(pass.loop_workgroups) != Some([1; 3]) => {
                unfinished.push(op.clone());
                ops.push(op);
            }
            _ => ops.push(op),
        }
    }
    ops
}

fn planned_apart(laid_out: &LaidOut<'_>) -> Vec<PlannedApart> {
    let LaidOut { list, fusions, layout, .. } = laid_out;
    let mut levels = vec![0; list.commands.len()];
    for (index, placement) in layout.placements.iter().enumerate() {
        for member in laid_out.members(index) {
            levels[member] = placement.level;
        }
    }
    let explain = |apart: &Apart| {
        let subject = match apart.reason.subject() {
            Some(Subject::Work(index)) => planned_op(list.commands[index]).map(|op| op.name),
            Some(Subject::Resource(resource)) => tensor_name(list, apart.later, resource),
            None => None,
        };
        let reason = subject.map_or_else(|| apart.reason.to_string(), |name| format!("`{name}` {}", apart.reason));
        (apart.earlier, apart.later, reason)
    };
    let failures = fusions.groups.iter().enumerate().filter_map(|(group, Fused { members, .. })| {
        Some((members[0], members[1], format!("the fused shader could not be built: {}", laid_out.failure(group)?)))
    });
    let planned = fusions.apart.iter().map(explain).chain(failures).filter_map(|(earlier, later, reason)| {
        let level = levels[later];
        Some(PlannedApart {
            earlier: planned_op(list.commands[earlier])?,
            later: planned_op(list.commands[later])?,
            level,
            reason,
        })
    });
    planned.sorted_by_key(|apart| apart.level).collect()
}

/// The name under which the command at `index` uses `resource`.
fn tensor_name(list: &CommandList<'_>, index: usize, resource: u64) -> Option<String> {
    let nth = list.work[index].accesses.iter().rposition(|access| access.resource == resource)?;
    Some(list.commands[index].uses()[nth].memory().label.short())
}

/// The conflict that keeps the command at `index` out of the level before, if it has one.
fn planned_barrier(list: &CommandList<'_>, layout: &Layout, index: usize) -> Option<PlannedBarrier> {
    let cause = layout.placements[index].cause?;
    let tensor = cause.resource.and_then(|resource| tensor_name(list, index, resource));
    let [earlier, later] = [cause.work, index].map(|index| planned_op(list.commands[index]));
    Some(PlannedBarrier { tensor, earlier: earlier?, later: later? })
}

fn planned_group(laid_out: &LaidOut<'_>, shaders: &Shaders, level: &Level, group: &Group) -> PlannedGroup {
    let ops: Vec<_> = group.members.iter().filter_map(|member| level.work.binary_search(member).ok()).collect();
    let unbatched = match laid_out.batched_pipeline(shaders, group) {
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
