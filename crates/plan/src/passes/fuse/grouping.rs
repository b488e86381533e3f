//! Sorts work into groups, as levelling would place it.
//!
//! A piece of work joins the groups that it conflicts with in the deepest level, if the rules let it join them all.
//! Otherwise it starts a group in the next level. So the groups of a level are independent, a group waits only for
//! groups of earlier levels, and work that does not depend on a group never joins it.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::apart::{Apart, Unfused};
use super::cost::{MOST_TURNS, WIDEST};
use super::stage::{Part, Stage};
use super::summary::Summary;
use super::{FusionKind, FusionLimits};
use crate::history::{History, Mark, Marks};
use crate::{Access, Work};

/// The most accesses to one resource in one level that are searched, which keeps the time linear.
const MOST_SEARCHED: usize = 1024;

pub(super) struct Group {
    pub level: u32,
    /// Empty once it has become part of another.
    pub members: SmallVec<[usize; 2]>,
    /// The member that every workgroup runs first, if there is one.
    pub first: Option<usize>,
    /// `None` while it has one member.
    summary: Option<Box<Summary>>,
    /// The group that it has become part of, or else itself.
    parent: usize,
}

impl Group {
    pub fn kind(&self) -> FusionKind {
        self.summary.as_ref().map_or(FusionKind::OwnElement, |summary| summary.kind)
    }
}

/// Each with its group.
type Accesses = SmallVec<[(Access, usize); 1]>;

struct Grouper<'a> {
    stages: &'a [Result<Stage, &'static str>],
    limits: &'a FusionLimits,
    groups: Vec<Group>,
    /// By resource, level and whether they write.
    accesses: FxHashMap<(u64, u32, bool), Accesses>,
}

/// The groups in the order of their first members, and why each that is not in the first level starts anew.
pub(super) fn group(
    work: &[Work],
    stages: &[Result<Stage, &'static str>],
    limits: &FusionLimits,
) -> (Vec<Group>, Vec<Apart>) {
    let mut grouper = Grouper { stages, limits, groups: Vec::new(), accesses: FxHashMap::default() };
    let mut histories = FxHashMap::<u64, History>::default();
    let mut apart = Vec::new();
    let mut deepest: Mark = None;
    let mut last_alone: Mark = None;
    for (index, piece) in work.iter().enumerate() {
        let mut blocker = if piece.is_alone { deepest } else { last_alone };
        for access in piece.touched() {
            let Some(history) = histories.get(&access.resource) else { continue };
            let marks = history.deepest(&(access.start..access.end));
            blocker = blocker.max(if access.write { marks.access } else { marks.write });
        }

        let group = match blocker {
            None => grouper.start(index, 0),
            Some((level, earlier)) => grouper.join(piece, index, level, earlier as usize).unwrap_or_else(|reason| {
                apart.push(Apart { earlier: earlier as usize, later: index, reason });
                grouper.start(index, level + 1)
            }),
        };

        let level = grouper.groups[group].level;
        let mark = Some((level, index as u32));
        for access in piece.touched() {
            let bytes = access.start..access.end;
            let marks = Marks { write: if access.write { mark } else { None }, access: mark };
            let history = histories.entry(access.resource).and_modify(|history| history.raise(&bytes, marks));
            history.or_insert(History::Uniform(bytes, marks));
            let known = grouper.accesses.entry((access.resource, level, access.write)).or_default();
            if known.len() > MOST_SEARCHED || !known.contains(&(*access, group)) {
                known.push((*access, group));
            }
        }
        deepest = deepest.max(mark);
        if piece.is_alone {
            last_alone = mark;
        }
    }
    for group in 0..grouper.groups.len() {
        grouper.hand_over_last_pass(work, group);
    }
    grouper.groups.retain(|group| !group.members.is_empty());
    (grouper.groups, apart)
}

impl<'a> Grouper<'a> {
    fn start(&mut self, index: usize, level: u32) -> usize {
        let parent = self.groups.len();
        self.groups.push(Group { level, members: smallvec![index], first: None, summary: None, parent });
        parent
    }

    /// Makes one group of `piece` and all that it conflicts with in `level`, among which is the work `earlier`.
    fn join(&mut self, piece: &Work, index: usize, level: u32, earlier: usize) -> Result<usize, Unfused> {
        let stage = self.stage(index)?;
        // Work that has a level to itself is never a stage, so this also ends the search behind such work.
        self.stage(earlier)?;
        let conflicting = self.conflicting(piece, level)?;
        let Some((&first, others)) = conflicting.split_first() else { return Err(Unfused::Crowded(MOST_SEARCHED)) };
        let joined = self.together(first, others)?.followed_by(stage, self.limits)?;

        self.merge(first, others, index, joined);
        Ok(first)
    }

    /// Makes `others` and the work `index` part of `group`.
    fn merge(&mut self, group: usize, others: &[usize], index: usize, summary: Summary) {
        for &other in others {
            let members = std::mem::take(&mut self.groups[other].members);
            self.groups[other].summary = None;
            self.groups[other].parent = group;
            self.groups[group].members.extend(members);
        }
        self.groups[group].members.push(index);
        self.groups[group].summary = Some(Box::new(summary));
    }

    /// Moves the last pass of a group's reduction to the groups of the next level that read its result, as one.
    ///
    /// Each of their workgroups then works the result out for itself. That is quicker than for the last workgroup of
    /// this group to find out that it is the last, and to see what the others have written.
    fn hand_over_last_pass(&mut self, work: &[Work], group: usize) -> Option<()> {
        let Group { level, members, first, .. } =
            Some(&self.groups[group]).filter(|it| it.kind() == FusionKind::Reduction)?;
        let is_last =
            |&member: &usize| *first != Some(member) && self.stage(member).is_ok_and(|it| it.part() == Part::Last);
        let [index] = members.iter().copied().filter(is_last).collect::<SmallVec<[_; 1]>>()[..] else { return None };
        let readers = self.conflicting(&work[index], level + 1).ok()?;
        let (&target, others) = readers.split_first()?;
        if readers.iter().any(|&reader| self.groups[reader].first.is_some()) {
            return None;
        }
        let joined = self.together(target, others).ok()?.preceded_by(self.stage(index).ok()?, self.limits)?;
        self.groups[group].members.retain(|member| *member != index);
        self.merge(target, others, index, joined);
        self.groups[target].first = Some(index);
        Some(())
    }

    /// The groups of `level` that `piece` conflicts with, the largest first.
    fn conflicting(&self, piece: &Work, level: u32) -> Result<SmallVec<[usize; 4]>, Unfused> {
        let mut groups = SmallVec::<[usize; 4]>::new();
        for access in piece.touched() {
            let kinds = if access.write { &[true, false][..] } else { &[true] };
            for known in kinds.iter().filter_map(|&write| self.accesses.get(&(access.resource, level, write))) {
                if known.len() > MOST_SEARCHED {
                    return Err(Unfused::Crowded(MOST_SEARCHED));
                }
                let overlapping = known.iter().filter(|(other, _)| other.conflicts_with(access));
                groups.extend(overlapping.map(|&(_, group)| self.root(group)));
            }
        }
        groups.sort_unstable_by_key(|&group| (std::cmp::Reverse(self.groups[group].members.len()), group));
        groups.dedup();
        Ok(groups)
    }

    /// The smaller group always becomes part of the larger, so the way is short.
    fn root(&self, mut group: usize) -> usize {
        while self.groups[group].parent != group {
            group = self.groups[group].parent;
        }
        group
    }

    /// The summary of independent groups as one.
    fn together(&self, first: usize, others: &[usize]) -> Result<Summary, Unfused> {
        let mut together = self.summary(first)?;
        for &other in others {
            together = together.beside(&self.summary(other)?)?;
            // Each step takes longer as the summary grows, so a thousand small writes must be given up on early.
            together.check_limits(self.limits)?;
        }
        Ok(together)
    }

    fn summary(&self, group: usize) -> Result<Summary, Unfused> {
        match &self.groups[group].summary {
            Some(summary) => Ok((**summary).clone()),
            None => self.stage(self.groups[group].members[0]).map(Summary::of),
        }
    }

    fn stage(&self, index: usize) -> Result<&'a Stage, Unfused> {
        let stage = self.stages[index].as_ref().map_err(|reason| Unfused::Stage(index, reason))?;
        // A round that is skipped would launch all its workgroups, where apart it launches none.
        if stage.gate.is_some() && stage.invocations() > MOST_TURNS * WIDEST {
            return Err(Unfused::Stage(index, "is in a loop with a flag, and is too large for one workgroup"));
        }
        Ok(stage)
    }
}
