//! A place among a scenario's steps, within any groups that repeat.

use crate::scenario::format::{Placed, Step};
use crate::scenario::problem::Problem;

/// Yields the steps that are not groups, in the order in which they are taken.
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
}

impl Group<'_> {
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
        Self { groups: vec![Group { steps, next: 0, turn: 1, turns: 1, repeat: 1, index: None }], most_turns }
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
            let step = group.steps.get(group.next);
            group.next += 1;
            match step.map(|step| &step.value) {
                Some(Step::Repeat(inner)) if inner.repeat == 0 || inner.steps.is_empty() => {}
                Some(Step::Repeat(inner)) => {
                    let repeat = inner.passes();
                    let turns = repeat.min(self.most_turns);
                    let index = inner.index.as_ref().map(|name| (name.as_str(), inner.repeat));
                    self.groups.push(Group { steps: &inner.steps, next: 0, turn: 1, turns, repeat, index });
                }
                Some(_) => return step,
                None if group.turn < group.turns => *group = Group { next: 0, turn: group.turn + 1, ..*group },
                None => drop(self.groups.pop()),
            }
        }
    }
}
