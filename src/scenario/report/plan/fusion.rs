//! Puts a step's fused groups, and the reasons for what stays apart, into words. Each is said once, with its count.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use itertools::Itertools;

use super::loops::{Piece, find_loops};
use super::step::PlannedStep;
use crate::scenario::console::printable;
use crate::{FusionKind, PlannedApart, PlannedFusion, PlannedOp};

/// How many pairs of operations are named for one reason.
const MOST_PAIRS: usize = 4;

/// All its text is safe to print.
#[derive(PartialEq, Eq, Hash)]
pub struct FusionSummary {
    /// Such as `with fusion, 350 levels become 1`.
    pub title: String,
    pub groups: Vec<Group>,
    pub apart: Vec<Apart>,
}

/// All the groups of one kind with the same members.
#[derive(PartialEq, Eq, Hash)]
pub struct Group {
    /// Such as `fused in one workgroup: 50 × (a, b)`.
    pub title: String,
    /// What it keeps in variables, and how it is batched.
    pub notes: Vec<String>,
    /// The labels of its operations in the levels.
    pub labels: BTreeSet<String>,
}

/// All that stays apart for one reason.
#[derive(PartialEq, Eq, Hash)]
pub struct Apart {
    /// Such as `b after a (50 times), c after b`.
    pub pairs: String,
    pub reason: String,
}

impl FusionSummary {
    pub fn of(step: &PlannedStep) -> Option<Self> {
        let plan = &step.plan;
        let title = match (plan.fused.is_empty(), plan.apart.is_empty()) {
            (true, true) => return None,
            (true, false) => "nothing is fused".to_owned(),
            (false, _) => format!("with fusion, {} levels become {}", plan.levels.len(), plan.fused_levels),
        };
        let groups = gather(&plan.fused, |group| (group.kind, members(&group.ops), group.batched, &group.variables));
        let reasons = gather(&plan.apart, |apart| &apart.reason);
        Some(Self {
            title,
            groups: groups.iter().map(|alike| Group::of(step, alike)).collect(),
            apart: reasons.iter().map(|alike| Apart::of(alike)).collect(),
        })
    }
}

impl Group {
    fn of(step: &PlannedStep, alike: &[&PlannedFusion]) -> Self {
        let group = alike[0];
        let how = match group.kind {
            FusionKind::OwnElement => "fused element by element",
            FusionKind::OneWorkgroup => "fused in one workgroup",
            FusionKind::Reduction => "fused with a reduction",
            _ => "fused",
        };
        let mut notes = Vec::new();
        if !group.variables.is_empty() {
            notes.push(format!("scratch kept in variables: {}", printable(&group.variables.join(", "))));
        }
        if group.batched > 1 {
            notes.push(format!("{} such groups are batched together", group.batched));
        }
        let labels = alike.iter().flat_map(|group| &group.ops).map(|op| step.label(op)).collect();
        Self { title: format!("{how}{}: {}", times(alike.len()), members(&group.ops)), notes, labels }
    }
}

impl Apart {
    fn of(alike: &[&PlannedApart]) -> Self {
        let pairs = gather(alike, |apart| (&apart.later.name, &apart.earlier.name));
        let in_words = |pair: &Vec<&&PlannedApart>| {
            format!("{} after {}{}", pair[0].later.name, pair[0].earlier.name, times(pair.len()))
        };
        let mut text = pairs.iter().take(MOST_PAIRS).map(in_words).join(", ");
        if pairs.len() > MOST_PAIRS {
            text += &format!(", and {} more", pairs.len() - MOST_PAIRS);
        }
        Self { pairs: printable(&text), reason: printable(&alike[0].reason) }
    }
}

/// The items with equal keys, in the order in which the keys first appear. No list is empty.
fn gather<'a, T, K: Eq + Hash>(items: &'a [T], key: impl Fn(&'a T) -> K) -> Vec<Vec<&'a T>> {
    let mut positions = HashMap::new();
    let mut lists = Vec::new();
    for item in items {
        let position = *positions.entry(key(item)).or_insert(lists.len());
        if position == lists.len() {
            lists.push(Vec::new());
        }
        lists[position].push(item);
    }
    lists
}

fn times(count: usize) -> String {
    if count == 1 { String::new() } else { format!(" ({count} times)") }
}

/// Such as `start, 50 × (a, b)`. Names alone count, so a chain that is written out is as short as a loop.
fn members(ops: &[PlannedOp]) -> String {
    printable(&list(&find_loops(ops.iter().map(|op| &op.name), 2), ops))
}

fn list(pieces: &[Piece], ops: &[PlannedOp]) -> String {
    let in_words = |piece: &Piece| match &piece.body[..] {
        [] => ops[piece.items.start].name.clone(),
        [_] => format!("{} × {}", piece.rounds, list(&piece.body, ops)),
        body => format!("{} × ({})", piece.rounds, list(body, ops)),
    };
    pieces.iter().map(in_words).join(", ")
}
