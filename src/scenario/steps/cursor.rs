//! A place among a scenario's steps, within any groups that repeat.

use crate::scenario::format::{Placed, Repeat, Step};
use crate::scenario::problem::Problem;

/// A step, as its index in each list that it is in, from the outermost.
pub type StepPath = Vec<usize>;
/// A step as it is taken: its index and the turn in each list that it is in, from the outermost.
pub type Position = Vec<(usize, u64)>;

/// Yields the steps in the order in which they are taken. It yields a group only if that has an `until`, and then
/// before each turn, so that the caller can [leave](Self::leave_group) it.
#[derive(Clone)]
pub struct Cursor<'a> {
    /// The outermost comes first.
    groups: Vec<Group<'a>>,
    /// No group is taken more often than this.
    most_turns: u64,
}

/// A list of steps that the cursor is in. Turns count from 1.
#[derive(Clone)]
struct Group<'a> {
    steps: &'a [Placed<Step>],
    next: usize,
    turn: u64,
    turns: u64,
    /// The turns that the scenario asks for, which `most_turns` does not limit.
    repeat: u64,
    /// For a group with an `index`: its name, and how many turns are written out in `steps`. They count as one here.
    index: Option<(&'a str, u64)>,
    /// The group as a step, if it has an `until`.
    with_until: Option<&'a Placed<Step>>,
    /// Whether that was the last to be yielded.
    is_asked: bool,
}

impl<'a> Group<'a> {
    fn once(steps: &'a [Placed<Step>]) -> Self {
        Self { steps, next: 0, turn: 1, turns: 1, repeat: 1, index: None, with_until: None, is_asked: false }
    }

    fn of(step: &'a Placed<Step>, group: &'a Repeat, most_turns: u64) -> Self {
        Self {
            turns: group.passes().min(most_turns),
            repeat: group.passes(),
            index: group.index.as_ref().map(|name| (name.as_str(), group.repeat)),
            with_until: group.until.as_ref().map(|_| step),
            ..Self::once(&group.steps)
        }
    }

    /// Whether the next step is the first of a turn, including the turns that an `index` has written out.
    fn starts_turn(&self) -> bool {
        let steps_per_turn = self.index.and_then(|(_, turns)| self.steps.len().checked_div(turns as usize));
        self.next < self.steps.len() && self.next.is_multiple_of(steps_per_turn.unwrap_or(self.steps.len()))
    }

    /// The turn of the step that was yielded last, unless there is only one.
    fn describe_turn(&self) -> Option<String> {
        let Some((name, turns)) = self.index else {
            return (self.turns > 1).then(|| format!("{} of {}", self.turn, self.turns));
        };
        let steps_per_turn = (self.steps.len() as u64).checked_div(turns)?;
        let value = (self.next.saturating_sub(1) as u64).checked_div(steps_per_turn)?;
        Some(format!("{} of {turns}, where `{name}` is {value}", value + 1))
    }
}

impl<'a> Cursor<'a> {
    pub fn new(steps: &'a [Placed<Step>], most_turns: u64) -> Self {
        Self { groups: vec![Group::once(steps)], most_turns }
    }

    /// Ends the group that was yielded last.
    pub fn leave_group(&mut self) {
        self.groups.pop();
    }

    /// Where the step that was yielded last is.
    pub fn position(&self) -> Position {
        self.groups.iter().map(|group| (group.next.saturating_sub(1), group.turn)).collect()
    }

    pub fn path(&self) -> StepPath {
        self.position().into_iter().map(|(index, _)| index).collect()
    }

    /// A cursor that has just yielded the step at `position`, and that step. `None` if there is no such step or turn.
    pub fn at(&self, position: &[(usize, u64)]) -> Option<(Self, &'a Placed<Step>)> {
        let mut groups = Vec::new();
        let mut inner = Some(Group::once(self.groups.first()?.steps));
        let mut found = None;
        for &(index, turn) in position {
            let group = inner.filter(|group| (1..=group.turns).contains(&turn))?;
            let step = group.steps.get(index)?;
            groups.push(Group { next: index + 1, turn, ..group });
            inner = if let Step::Repeat(it) = &step.value { Some(Group::of(step, it, self.most_turns)) } else { None };
            found = Some(step);
        }
        Some((Self { groups, most_turns: self.most_turns }, found?))
    }

    pub fn step_at(&self, path: &[usize]) -> Option<&'a Placed<Step>> {
        let in_first_turns: Position = path.iter().map(|&index| (index, 1)).collect();
        self.at(&in_first_turns).map(|(_, step)| step)
    }

    /// How often a real run takes the step that was yielded last.
    pub fn times(&self) -> u64 {
        self.groups.iter().fold(1, |times, group| times.saturating_mul(group.repeat))
    }

    /// Says in which turn of each group the problem arose.
    pub fn locate(&self, problem: Problem) -> Problem {
        self.groups.iter().rev().filter_map(Group::describe_turn).fold(problem, Problem::in_turn)
    }
}

impl<'a> Iterator for Cursor<'a> {
    type Item = &'a Placed<Step>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let group = self.groups.last_mut()?;
            group.is_asked = !group.is_asked && group.with_until.is_some() && group.starts_turn();
            if group.is_asked {
                return group.with_until;
            }
            let step = group.steps.get(group.next);
            group.next += 1;
            match step.map(|step| (step, &step.value)) {
                Some((_, Step::Repeat(inner))) if inner.repeat == 0 || inner.steps.is_empty() => {}
                Some((step, Step::Repeat(inner))) => self.groups.push(Group::of(step, inner, self.most_turns)),
                Some(_) => return step,
                None if group.turn < group.turns => *group = Group { next: 0, turn: group.turn + 1, ..*group },
                None => drop(self.groups.pop()),
            }
        }
    }
}
