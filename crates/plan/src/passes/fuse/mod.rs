//! Decides which dependent dispatches become one.
//!
//! [`grouping`] sorts the work into groups by the rules of [`summary`], and [`program`] writes the [`Recipe`] of each.
//! Running a group's members one by one, in order, is always right too, so the caller may use any of the groups or none.

mod apart;
mod cost;
mod grouping;
mod program;
pub mod recipe;
mod repeats;
mod slots;
mod stage;
mod summary;

use std::hash::BuildHasher;

pub use apart::{Apart, Subject, Unfused};
use program::{Form, Member};
use recipe::Recipe;
use rustc_hash::FxBuildHasher;
use slots::ScratchUses;
pub use stage::{Bound, DescriptorKind, Owned, Role, Stage};

use super::layout::{Layout, Settings, lay_out};
use crate::{Access, Descriptors, Dispatch, Kind, ScratchSizes, Work};

/// Fusion may need this much scratch memory beyond twice what the same work needs without it.
const SPARE_SCRATCH_BYTES: u64 = 16 << 20;

/// When dispatches that depend on each other become one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fusion {
    /// Where it pays, once the work has been repeated and its pipeline has been built in the background.
    #[default]
    Auto,
    /// Never.
    Off,
    /// As `Auto`, but from the first run on: every call that blocks waits for the fused pipelines.
    Always,
}

/// `true` is [`Fusion::Auto`], and `false` is [`Fusion::Off`].
impl From<bool> for Fusion {
    fn from(on: bool) -> Self {
        if on { Self::Auto } else { Self::Off }
    }
}

/// How the members of a fused group are kept in order without a barrier between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FusionKind {
    /// Each invocation runs all members in turn, since they share only its own elements.
    OwnElement,
    /// One workgroup runs all members, and waits for itself between them.
    OneWorkgroup,
    /// Own-element members, with a sum, minimum or maximum of what they write, or with the end of one that they read.
    Reduction,
}

/// What the device allows a fused dispatch.
#[derive(Clone, Copy, Debug)]
pub struct FusionLimits {
    /// Storage buffers, uniform blocks and images, and then all of these together.
    pub descriptors: [u64; 4],
    /// Workgroups along x.
    pub workgroups: u32,
    /// Invocations in a workgroup that lies along x.
    pub local_size: u64,
    /// Bytes of shared memory.
    pub shared_bytes: u64,
    /// Bytes of push constants.
    pub push_bytes: u64,
    /// The instructions that one invocation may execute.
    pub instructions: u64,
    /// The instructions that all invocations together may execute.
    pub work: u64,
    /// Whether scratch tensors may become variables.
    pub allows_variables: bool,
}

/// Work that becomes one dispatch.
#[derive(Clone, Debug)]
pub struct Fused {
    /// What keeps its members in order.
    pub kind: FusionKind,
    /// Their indices in the list of work, in the order in which they run.
    pub members: Vec<usize>,
    /// Its shader.
    pub recipe: Recipe,
    /// Its workgroups, along x.
    pub workgroups: u32,
    /// What it pushes, or has in its table.
    pub constants: Vec<u8>,
    /// For each call of the recipe, a member that it stands for.
    pub callers: Vec<usize>,
    /// For each slot of the recipe, a member that binds it, and the position of that binding.
    pub sources: Vec<(usize, usize)>,
    /// For each slot, all that is bound, and whether it may be written.
    pub accesses: Vec<Access>,
    /// For each slot, the bytes at its start that copies and fills bind only because a binding must be aligned.
    pub skipped: Vec<u64>,
}

/// An entry in the list of work with fusion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    /// The work of this index, as it was.
    Single(usize),
    /// The group of this index.
    Fused(usize),
}

/// What [`fuse`] has decided.
#[derive(Clone, Debug, Default)]
pub struct Fusions {
    /// The groups of two or more members.
    pub groups: Vec<Fused>,
    /// The barriers that are left.
    pub apart: Vec<Apart>,
    /// How many levels the groups save.
    pub saved_levels: usize,
    /// All the work, in an order that gives the serial result.
    items: Vec<Item>,
}

/// Finds the groups of `work`, whose layout without fusion is `unfused`. For each piece, `stages` has its stage, or what
/// it does that rules fusion out.
pub fn fuse(
    work: &[Work],
    stages: &[Result<Stage, &'static str>],
    scratch: &ScratchSizes,
    unfused: &Layout,
    settings: &Settings,
    limits: &FusionLimits,
) -> Fusions {
    let mut scratch_uses = ScratchUses::default();
    for access in work.iter().flat_map(|piece| &piece.accesses) {
        if limits.allows_variables && scratch.contains_key(&access.resource) {
            *scratch_uses.entry(access.resource).or_default() += 1;
        }
    }

    let (mut groups, apart) = grouping::group(work, stages, limits);
    // The last downloads stay last, where they can be gathered.
    let first_download = work.iter().rposition(|piece| piece.kind != Kind::Download).map_or(0, |last| last + 1);
    groups.sort_by_key(|group| (group.members.iter().all(|&member| member >= first_download), group.level));
    let mut fusions = Fusions { apart, ..Fusions::default() };
    for group in groups {
        let members = group.members.iter().filter_map(|&index| Some((index, stages[index].as_ref().ok()?)));
        let mut members: Vec<_> = members.collect();
        if members.len() < 2 {
            fusions.items.push(Item::Single(group.members[0]));
            continue;
        }
        let form = match (group.kind(), group.first) {
            (FusionKind::OneWorkgroup, _) => Form::OneWorkgroup,
            (_, Some(_)) => Form::AfterReduction,
            (_, None) => Form::Spread,
        };
        let part =
            |index, stage: &Stage| (form != Form::OneWorkgroup && group.first != Some(index)).then(|| stage.part());
        members.sort_unstable_by_key(|&(index, stage)| (part(index, stage), index));
        fusions.add(&members, form, &scratch_uses, limits);
    }
    if !fusions.groups.is_empty() {
        let pipeline = |group: usize| Some(FxBuildHasher.hash_one(&fusions.groups[group].recipe));
        let fused = lay_out(&fusions.apply(work, pipeline).1, scratch, settings);
        fusions.keep_if_better(&fused, unfused);
    }
    fusions
}

impl Fusions {
    /// The list of work in which each group that has a `pipeline` is one dispatch, and what each entry stands for.
    pub fn apply(&self, work: &[Work], pipeline: impl Fn(usize) -> Option<u64>) -> (Vec<Item>, Vec<Work>) {
        let single = |&index: &usize| (Item::Single(index), work[index].clone());
        let mut list = (Vec::new(), Vec::new());
        for &item in &self.items {
            match item {
                Item::Single(index) => list.extend([single(&index)]),
                Item::Fused(group) => match pipeline(group) {
                    Some(pipeline) => list.extend([(item, self.groups[group].work(pipeline))]),
                    None => list.extend(self.groups[group].members.iter().map(single)),
                },
            }
        }
        list
    }

    /// Adds `members` as one group, or in halves for as long as that is not possible.
    fn add(&mut self, members: &[Member<'_>], form: Form, scratch: &ScratchUses, limits: &FusionLimits) {
        if let [(only, _)] = members {
            return self.items.push(Item::Single(*only));
        }
        match program::write(members, form, scratch, limits) {
            Ok(fused) => {
                self.items.push(Item::Fused(self.groups.len()));
                self.groups.push(fused);
            }
            Err(reason) => {
                let (first, second) = members.split_at(members.len() / 2);
                self.apart.push(Apart { earlier: first[first.len() - 1].0, later: second[0].0, reason });
                self.add(first, form, scratch, limits);
                self.add(second, if form == Form::AfterReduction { Form::Spread } else { form }, scratch, limits);
            }
        }
    }

    /// Gives all groups up if they would lose more, in batches or in scratch memory, than they save.
    fn keep_if_better(&mut self, fused: &Layout, unfused: &Layout) {
        let time =
            |layout: &Layout| layout.levels.len() as u64 * cost::BARRIER + layout.launches() as u64 * cost::LAUNCH;
        let loss = if time(fused) > time(unfused) {
            "dispatches that could no longer be batched"
        } else if fused.scratch_bytes() > 2 * unfused.scratch_bytes() + SPARE_SCRATCH_BYTES {
            "scratch memory"
        } else {
            self.saved_levels = unfused.levels.len().saturating_sub(fused.levels.len());
            return;
        };
        for Fused { members, .. } in self.groups.drain(..) {
            self.apart.push(Apart { earlier: members[0], later: members[1], reason: Unfused::Costly(loss) });
        }
        self.items = (0..unfused.placements.len()).map(Item::Single).collect();
    }
}

impl Fused {
    /// The positions of the slots that are bound, and not variables.
    pub fn bound_slots(&self) -> impl Iterator<Item = usize> {
        (0..self.recipe.slots.len()).filter(|&slot| self.recipe.slots[slot].variable.is_none())
    }

    fn work(&self, pipeline: u64) -> Work {
        let count = |kind| self.bound_slots().filter(|&slot| self.recipe.slots[slot].kind == kind).count() as u32;
        let own = u32::from(self.recipe.has_table) + u32::from(self.recipe.has_counter());
        let descriptors = Descriptors {
            storage: count(DescriptorKind::Storage) + own,
            uniform: count(DescriptorKind::Uniform),
            images: count(DescriptorKind::Image),
        };
        let touched = |slot: usize| match self.accesses[slot] {
            access if access.write || self.recipe.slots[slot].reads => access,
            access => Access { start: 0, end: 0, ..access },
        };
        Work {
            accesses: self.bound_slots().map(touched).collect(),
            kind: Kind::Dispatch(Dispatch { pipeline, workgroups: Some([self.workgroups, 1, 1]), descriptors }),
            is_alone: false,
        }
    }
}
