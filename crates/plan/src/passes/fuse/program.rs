//! Turns a group into its [`Recipe`] and its constants.
//!
//! The stages are cut into *phases*, with a barrier between one and the next. Stages that repeat within a phase become a
//! loop, and so do phases that repeat.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::apart::Unfused;
use super::cost::{self, BARRIER, BUSY_INVOCATIONS, WIDEST};
use super::recipe::{Call, Node, Recipe, Rows, Word};
use super::repeats::{Repeat, repeats};
use super::slots::{ScratchUses, Slots};
use super::stage::{Bound, Part, Role, Stage};
use super::summary::REDUCTION_LOCAL_SIZE;
use super::{Fused, FusionKind, FusionLimits};

/// The driver inlines each call, and its time to compile grows faster than their number.
const MOST_CALLS: usize = 48;
/// No member of a block needs more.
const LARGEST_ALIGNMENT: usize = 32;
/// Fewer invocations leave lanes idle on any GPU.
const NARROWEST: u64 = 32;

/// A member of a group: the index of its work, and its stage.
pub(super) type Member<'a> = (usize, &'a Stage);

/// How a group's members are kept in order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    OneWorkgroup,
    Spread,
    /// As `Spread`, behind a first member that is the last pass of a reduction, and that every workgroup runs.
    AfterReduction,
}

struct Writer<'a> {
    members: &'a [Member<'a>],
    /// For each member, its slots, and a number that it shares with the members that are the same call.
    slots: Vec<Vec<u32>>,
    likeness: Vec<usize>,
    calls: Vec<Call>,
    words: Vec<u32>,
}

/// The fused form of `members`, which are in the order in which they run.
pub(super) fn write(
    members: &[Member<'_>],
    form: Form,
    scratch: &ScratchUses,
    limits: &FusionLimits,
) -> Result<Fused, Unfused> {
    let phases = phases(members);
    let stages = || members.iter().map(|&(_, stage)| stage);
    let kind = match (form == Form::OneWorkgroup, stages().any(Stage::is_reduction)) {
        (true, _) if phases.len() > 1 => FusionKind::OneWorkgroup,
        (_, true) => FusionKind::Reduction,
        (_, false) => FusionKind::OwnElement,
    };
    if kind == FusionKind::OneWorkgroup
        && stages().map(cost::in_one_workgroup).sum::<u64>() > (members.len() as u64 - 1) * BARRIER
    {
        return Err(Unfused::Costly("one workgroup"));
    }
    let (local_size, span, workgroups) = shape(members, kind, form, limits)?;

    let mut slots = Slots::default();
    let mut writer = Writer { members, slots: Vec::new(), likeness: Vec::new(), calls: Vec::new(), words: Vec::new() };
    let mut alike = FxHashMap::default();
    for (number, phase) in phases.iter().enumerate() {
        for &(index, stage) in &members[phase.clone()] {
            let own = slots.assign(stage, index, number, form == Form::AfterReduction && number == 0);
            let next = alike.len();
            let key = (stage.shader, stage.role, stage.workgroups, stage.gate, stage.push.len(), own.clone());
            writer.likeness.push(*alike.entry(key).or_insert(next));
            writer.slots.push(own);
        }
    }
    let body = if kind == FusionKind::OneWorkgroup { writer.in_turn(&phases) } else { writer.spread(&phases, form) }?;
    let recipe_slots = slots.finish(scratch, span.is_some(), |value| writer.word(value));

    let mut runs = vec![Vec::new(); writer.calls.len()];
    list_runs(&body, &writer.words, &mut members.iter(), &mut runs);
    // The fused shader has a few words of its own.
    if runs.iter().map(|runs| runs[0].1.shared_bytes.next_multiple_of(16)).sum::<u64>() + 16 > limits.shared_bytes {
        return Err(Unfused::Limit("bytes of shared memory", limits.shared_bytes));
    }
    let Writer { mut calls, words, .. } = writer;
    let mut constants: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    for (call, runs) in calls.iter_mut().zip(&runs) {
        call.push = add_rows(runs, &mut constants);
    }
    let has_table = constants.len() as u64 > limits.push_bytes;
    Ok(Fused {
        kind,
        members: members.iter().map(|&(index, _)| index).collect(),
        workgroups,
        constants,
        callers: runs.iter().map(|runs| runs[0].0).collect(),
        sources: slots.0.iter().map(|slot| slot.source).collect(),
        accesses: slots.0.iter().map(|slot| slot.bound.access).collect(),
        skipped: slots.0.iter().map(|slot| slot.skipped).collect(),
        recipe: Recipe { local_size, span, slots: recipe_slots, calls, body, words: words.len() as u32, has_table },
    })
}

/// Cuts where a stage conflicts with one since the last cut on more than its own elements, and around reductions.
fn phases(members: &[Member<'_>]) -> Vec<Range<usize>> {
    let mut phases = Vec::<Range<usize>>::new();
    let mut touched = Vec::<&Bound>::new();
    for (position, (_, stage)) in members.iter().enumerate() {
        let needs_barrier = |own: &Bound| {
            touched.iter().any(|other| other.access.conflicts_with(&own.access) && !other.has_same_owners(own))
        };
        match phases.last_mut() {
            Some(open)
                if !stage.is_reduction()
                    && !members[position - 1].1.is_reduction()
                    && !stage.touched().any(needs_barrier) =>
            {
                open.end += 1;
            }
            _ => {
                phases.push(position..position + 1);
                touched.clear();
            }
        }
        for own in stage.touched() {
            if !touched.iter().any(|other| (other.access, other.owned) == (own.access, own.owned)) {
                touched.push(own);
            }
        }
    }
    phases
}

/// The local size, the span and the number of workgroups.
fn shape(
    members: &[Member<'_>],
    kind: FusionKind,
    form: Form,
    limits: &FusionLimits,
) -> Result<(u32, Option<u32>, u32), Unfused> {
    let stages = || members.iter().map(|&(_, stage)| stage);
    let covered = |stage: &Stage| match stage.role {
        Role::Reduction { tile } if stage.part() == Part::Tile => stage.all_workgroups() * u64::from(tile),
        Role::Reduction { .. } => 1,
        _ => stage.invocations(),
    };
    let most = stages().map(covered).max().unwrap_or(1);
    let tile = stages().find(|stage| stage.part() == Part::Tile).map(|stage| covered(stage) / stage.all_workgroups());
    let narrowest = if stages().any(Stage::is_reduction) { REDUCTION_LOCAL_SIZE } else { NARROWEST };
    let wanted = match (kind, tile) {
        (FusionKind::OneWorkgroup, _) => most.next_power_of_two(),
        // While the device has room for them all, each element has an invocation of its own.
        (_, Some(tile)) if most <= BUSY_INVOCATIONS => tile,
        (FusionKind::Reduction, _) => REDUCTION_LOCAL_SIZE,
        _ => {
            let heaviest = stages().filter(|stage| !stage.is_pure).max_by_key(|stage| stage.instructions);
            heaviest.map_or(REDUCTION_LOCAL_SIZE, |stage| stage.all_local().next_multiple_of(NARROWEST))
        }
    };
    let widest = 1 << limits.local_size.min(WIDEST).ilog2();
    let fixed = stages().find(|stage| stage.role == Role::Cooperative).map(Stage::all_local);
    let local_size = fixed.unwrap_or(wanted.max(narrowest).min(widest));
    if kind == FusionKind::OneWorkgroup {
        return Ok((local_size as u32, None, 1));
    }
    // Each workgroup repeats the reduction, so there are no more than run at once.
    let turns = if form == Form::AfterReduction { most.div_ceil(BUSY_INVOCATIONS) } else { 1 };
    let span = tile.unwrap_or(local_size * turns);
    match u32::try_from(most.div_ceil(span)) {
        Ok(workgroups) if workgroups <= limits.workgroups => Ok((local_size as u32, Some(span as u32), workgroups)),
        _ => Err(Unfused::Limit("workgroups", limits.workgroups.into())),
    }
}

impl Writer<'_> {
    /// The body for one workgroup.
    fn in_turn(&mut self, phases: &[Range<usize>]) -> Result<Vec<Node>, Unfused> {
        let likeness = self.likeness.clone();
        let alike: Vec<_> = phases.iter().map(|phase| &likeness[phase.clone()]).collect();
        let mut body = Vec::new();
        for Repeat { pattern, rounds } in repeats(&alike, MOST_CALLS) {
            let mut round = Vec::new();
            for phase in &phases[pattern.clone()] {
                round.extend([self.phase(phase)?, Node::Barrier]);
            }
            let members = &self.members[phases[pattern.start].start..phases[pattern.end - 1].end];
            body.extend(self.repeat(rounds, can_stop_early(members), round));
        }
        body.pop_if(|node| *node == Node::Barrier);
        Ok(body)
    }

    /// The body for many workgroups.
    fn spread(&mut self, phases: &[Range<usize>], form: Form) -> Result<Vec<Node>, Unfused> {
        let first = if form == Form::AfterReduction { Some(Node::First(self.call(0)?)) } else { None };
        let mut body = Vec::new();
        let mut last = Vec::new();
        for phase in &phases[usize::from(first.is_some())..] {
            let nodes = if self.members[phase.start].1.part() == Part::Last { &mut last } else { &mut body };
            nodes.extend((!nodes.is_empty()).then_some(Node::Barrier));
            nodes.push(self.phase(phase)?);
        }
        body.extend((!last.is_empty()).then_some(Node::Last(last)));
        Ok(first.into_iter().chain(body).collect())
    }

    fn phase(&mut self, phase: &Range<usize>) -> Result<Node, Unfused> {
        let members = &self.members[phase.clone()];
        if members[0].1.is_reduction() {
            return self.call(phase.start).map(Node::Workgroups);
        }
        let mut body = Vec::new();
        for Repeat { pattern, rounds } in repeats(&self.likeness[phase.clone()], MOST_CALLS) {
            let round = pattern.map(|nth| self.call(phase.start + nth).map(Node::Call)).collect::<Result<_, _>>()?;
            body.extend(self.repeat(rounds, false, round));
        }
        let end = self.word(members.iter().map(|(_, stage)| stage.invocations()).max().unwrap_or(0));
        Ok(Node::Elements { end, body })
    }

    fn repeat(&mut self, rounds: usize, stops_early: bool, body: Vec<Node>) -> Vec<Node> {
        if rounds == 1 { body } else { vec![Node::Repeat { rounds: self.word(rounds as u64), stops_early, body }] }
    }

    fn call(&mut self, position: usize) -> Result<usize, Unfused> {
        if self.calls.len() == MOST_CALLS {
            return Err(Unfused::Irregular);
        }
        let &Stage { shader, role, workgroups, local_size, gate, .. } = self.members[position].1;
        let invocations = self.word(self.members[position].1.invocations());
        let workgroups = (workgroups[1..] != [1, 1] || local_size[1..] != [1, 1]).then_some(workgroups);
        let slots = self.slots[position].clone();
        self.calls.push(Call { shader, role, slots, invocations, workgroups, gate, push: Rows::default() });
        Ok(self.calls.len() - 1)
    }

    fn word(&mut self, value: u64) -> Word {
        self.words.push(value as u32);
        self.words.len() as Word - 1
    }
}

/// Whether a round of `members` in which every gate is shut leaves nothing for another round to change.
fn can_stop_early(members: &[Member<'_>]) -> bool {
    let ungated = || members.iter().map(|(_, stage)| stage).filter(|stage| stage.gate.is_none());
    let touched = || ungated().flat_map(|stage| stage.touched());
    let is_written =
        |read: &Bound| touched().any(|other| other.access.write && other.access.conflicts_with(&read.access));
    ungated().count() < members.len()
        && ungated().all(|stage| stage.is_pure)
        && !touched().filter(|bound| bound.reads).any(is_written)
}

/// Goes through `nodes` as the shader will, and notes which member each call stands for each time.
fn list_runs<'a>(
    nodes: &[Node],
    words: &[u32],
    members: &mut std::slice::Iter<'_, Member<'a>>,
    runs: &mut [Vec<Member<'a>>],
) {
    for node in nodes {
        match node {
            Node::Call(call) | Node::Workgroups(call) | Node::First(call) => runs[*call].extend(members.next()),
            Node::Elements { body, .. } | Node::Last(body) => list_runs(body, words, members, runs),
            Node::Repeat { rounds, body, .. } => {
                for _ in 0..words[*rounds as usize] {
                    list_runs(body, words, members, runs);
                }
            }
            Node::Barrier => {}
        }
    }
}

fn add_rows(runs: &[Member<'_>], constants: &mut Vec<u8>) -> Rows {
    let first = &runs[0].1.push;
    if first.is_empty() {
        return Rows::default();
    }
    let rows = if runs.iter().all(|(_, stage)| stage.push == *first) { &runs[..1] } else { runs };
    let alignment = first.len().next_power_of_two().min(LARGEST_ALIGNMENT);
    let offset = constants.len().next_multiple_of(alignment);
    let stride = first.len().next_multiple_of(alignment);
    constants.resize(offset + stride * rows.len(), 0);
    for (row, (_, stage)) in constants[offset..].chunks_mut(stride).zip(rows) {
        row[..first.len()].copy_from_slice(&stage.push);
    }
    Rows { offset: offset as u32, stride: stride as u32, count: rows.len() as u32 }
}
