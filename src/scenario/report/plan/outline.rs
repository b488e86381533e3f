//! A plan as people see it: each loop once, and each step of a repeated group once. The text and the graphs show this.

use std::collections::HashMap;

use super::fusion::FusionSummary;
use super::loops::{Piece, find_loops};
use super::step::PlannedStep;
use crate::scenario::console::printable;
use crate::{PlannedGroup, PlannedLevel, PlannedOp};

/// Two like levels take no more lines than a loop of them, and are more often the two parts of an operator.
const FEWEST_LEVELS_IN_LOOP: usize = 3;

/// The plan of one step. All its text is safe to print.
#[derive(PartialEq, Eq, Hash)]
pub struct Outline {
    title: String,
    /// The levels without fusion.
    pub rows: Vec<Row>,
    /// `None` if the engine has nothing to say about fusion.
    pub fusion: Option<FusionSummary>,
}

#[derive(PartialEq, Eq, Hash)]
pub enum Row {
    Level(usize, Level),
    Barrier(Barrier),
    /// The rows up to the matching `End` are the first round of the loop that has this title.
    Loop(String),
    End,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Level {
    /// One for each operation, such as `scale (main[0])`.
    pub labels: Vec<String>,
    /// A sentence for each group of dispatches that share a pipeline.
    pub batches: Vec<String>,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Barrier {
    pub tensor: String,
    pub earlier: ShownOp,
    pub later: ShownOp,
    /// Whether it leads from the end of a loop back to its start.
    pub is_between_rounds: bool,
}

/// An operation in one of the levels that are shown.
#[derive(PartialEq, Eq, Hash)]
pub struct ShownOp {
    pub label: String,
    pub level: usize,
    pub position: usize,
}

/// The outlines with their titles, in the order of their first turns.
pub fn outlines(steps: &[PlannedStep]) -> Vec<(String, Outline)> {
    let mut distinct = HashMap::new();
    for (order, step) in steps.iter().enumerate() {
        let (_, times) = distinct.entry((step.place.offset, Outline::of(step))).or_insert((order, 0_u64));
        *times = times.saturating_add(step.place.times);
    }
    let mut distinct: Vec<_> = distinct.into_iter().collect();
    distinct.sort_by_key(|&(_, (order, _))| order);
    let titled = distinct.into_iter().map(|((_, outline), (_, times))| match times {
        1 => (outline.title.clone(), outline),
        _ => (format!("{}, {times} times", outline.title), outline),
    });
    titled.collect()
}

impl Outline {
    fn of(step: &PlannedStep) -> Self {
        let levels: Vec<_> = step.plan.levels.iter().map(|level| Level::of(step, level)).collect();
        let mut writer = RowWriter { step, levels: &levels, rows: Vec::new(), last_shown: 0 };
        writer.add(&find_loops(&levels, FEWEST_LEVELS_IN_LOOP));
        Self { title: printable(&step.place.title), rows: writer.rows, fusion: FusionSummary::of(step) }
    }
}

impl Level {
    fn of(step: &PlannedStep, level: &PlannedLevel) -> Self {
        let labels: Vec<_> = level.ops.iter().map(|op| step.label(op)).collect();
        let sentence = |PlannedGroup { ops, dispatches, unbatched, .. }: &PlannedGroup| {
            let outcome = match unbatched {
                None => format!("batched into {dispatches}"),
                Some(reason) => format!("not batched: {}", printable(reason)),
            };
            Some(format!("{} and {} like it are {outcome}", labels.get(*ops.first()?)?, ops.len() - 1))
        };
        Self { batches: level.groups.iter().filter_map(sentence).collect(), labels }
    }
}

struct RowWriter<'a> {
    step: &'a PlannedStep,
    levels: &'a [Level],
    rows: Vec<Row>,
    /// After a loop, the last level of its first round stands for that of its last round.
    last_shown: usize,
}

impl RowWriter<'_> {
    /// The barrier before the first piece is not among its rows, since a loop has it only once.
    fn add(&mut self, mut pieces: &[Piece]) {
        while let [piece, following @ ..] = pieces {
            let (short_round, rest) = following.split_at(piece.short_round(following));
            if piece.body.is_empty() {
                self.last_shown = piece.items.start;
                self.rows.push(Row::Level(self.last_shown, self.levels[self.last_shown].clone()));
            } else {
                self.add_loop(piece, short_round);
            }
            if let Some(next) = rest.first() {
                self.add_barrier(next.items.start, next.items.start);
            }
            pieces = rest;
        }
    }

    /// A loop's first operations often share a level with what comes before it. Its rounds of levels then begin in the
    /// middle of its own rounds, and the last is a `short_round`.
    fn add_loop(&mut self, Piece { items, rounds, body, .. }: &Piece, short_round: &[Piece]) {
        let last_level = short_round.last().map_or(items.end, |piece| piece.items.end) - 1;
        let stop = body[..short_round.len()].last().map(Piece::last_shown);
        let count = match stop {
            Some(level) => format!("{} rounds, of which the last stops after level {level}", rounds + 1),
            None => format!("{rounds} rounds"),
        };
        self.rows.push(Row::Loop(format!("levels {} to {last_level}, in {count}", items.start)));
        self.add(body);
        self.add_barrier(items.start + items.len() / rounds, items.start);
        self.rows.push(Row::End);
        self.last_shown = stop.unwrap_or(self.last_shown);
    }

    /// Adds the barrier before the level `index`, for which the level `shown` stands.
    fn add_barrier(&mut self, index: usize, shown: usize) {
        let levels = &self.step.plan.levels;
        let Some(barrier) = &levels[index].barrier else { return };
        let show = |op: &PlannedOp, level: usize| {
            let position = levels[level].ops.iter().position(|other| other == op).unwrap_or(0);
            ShownOp { label: self.step.label(op), level, position }
        };
        self.rows.push(Row::Barrier(Barrier {
            tensor: printable(barrier.tensor.as_deref().unwrap_or("any memory")),
            earlier: show(&barrier.earlier, self.last_shown),
            later: show(&barrier.later, shown),
            is_between_rounds: index != shown,
        }));
    }
}
