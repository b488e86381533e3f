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
}

impl<'a> Cursor<'a> {
    pub fn new(steps: &'a [Placed<Step>], most_turns: u64) -> Self {
        Self { groups: vec![Group { steps, next: 0, turn: 1, turns: 1, repeat: 1 }], most_turns }
    }

    /// How often a real run takes the step that was yielded last.
    pub fn times(&self) -> u64 {
        self.groups.iter().fold(1, |times, group| times.saturating_mul(group.repeat))
    }

    /// Says in which turn of each group the problem arose.
    pub fn locate(&self, problem: Problem) -> Problem {
        let repeated = self.groups.iter().rev().filter(|group| group.turns > 1);
        repeated.fold(problem, |problem, group| problem.note(format!("in turn {} of {}", group.turn, group.turns)))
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
                    let turns = inner.repeat.min(self.most_turns);
                    self.groups.push(Group { steps: &inner.steps, next: 0, turn: 1, turns, repeat: inner.repeat });
                }
                Some(_) => return step,
                None if group.turn < group.turns => *group = Group { next: 0, turn: group.turn + 1, ..*group },
                None => drop(self.groups.pop()),
            }
        }
    }
}
