//! The device's time for each operation of a timed sequence.

use std::ops::Range;

use bevy_ecs::prelude::Component;
use rustc_hash::FxHashMap;

use super::SequenceNode;
use crate::error::Label;

/// The steps of one dispatch, copy, fill or swap, in one round of the loops around it.
#[derive(Clone)]
pub(crate) struct OpSteps {
    pub steps: Range<usize>,
    pub algorithm: Option<Label>,
}

/// The device's time for the last finished run of a timed sequence.
#[derive(Component, Clone, Debug, Default, PartialEq, Eq)]
pub struct Timings(Vec<OpTiming>);

/// The device's time for one operation, with all of an operator's parts. A loop has one for each
/// algorithm, copy and fill in it, summed over the rounds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpTiming {
    /// Its position in the sequence, or that of its loop.
    pub index: usize,
    /// The algorithm's name, or what the operation does, such as `copy a to b`.
    pub name: String,
    /// When it first began, in nanoseconds of the device's clock.
    pub start: u64,
    /// How many nanoseconds it took in all.
    pub nanoseconds: u64,
    /// How often it was issued: once, outside a loop. Rounds that a loop's flag skips count too.
    pub count: u64,
}

impl Timings {
    /// The operations that gave the device work, in the order in which they first ran. Uploads, downloads
    /// and swaps are not among them.
    pub fn operations(&self) -> &[OpTiming] {
        &self.0
    }

    /// The nanoseconds of all operations together.
    pub fn nanoseconds(&self) -> u64 {
        self.0.iter().map(|op| op.nanoseconds).sum()
    }
}

impl SequenceNode {
    /// Sums the times of one run by operation. `times` has each step that gave the device work, in order.
    pub fn timings(&self, mut times: &[(usize, Range<u64>)]) -> Timings {
        let mut operations = Vec::<OpTiming>::new();
        // The rounds of a loop add to the same entry.
        let mut entries = FxHashMap::default();
        for OpSteps { steps, algorithm } in self.timed.iter().flatten() {
            let own;
            (own, times) = times.split_at(times.partition_point(|(step, _)| *step < steps.end));
            let Some((_, first)) = own.first() else { continue };
            let (index, name) = self.describe(steps.start);
            let (entity, name) = algorithm.as_ref().map_or((None, name), |label| (label.entity, label.short()));
            let entry = *entries.entry((index, entity, name.clone())).or_insert_with(|| {
                operations.push(OpTiming { index, name, start: first.start, nanoseconds: 0, count: 0 });
                operations.len() - 1
            });
            operations[entry].count += 1;
            operations[entry].nanoseconds += own.iter().map(|(_, time)| time.end - time.start).sum::<u64>();
        }
        Timings(operations)
    }

    /// Sums the times of whole levels by their names. Each comes with its first step, which is one of this node's.
    pub fn level_timings(&self, levels: impl Iterator<Item = (usize, String, Range<u64>)>) -> Timings {
        let mut operations = Vec::<OpTiming>::new();
        let mut entries = FxHashMap::default();
        for (step, name, time) in levels {
            let (index, _) = self.describe(step);
            let entry = *entries.entry((index, name.clone())).or_insert_with(|| {
                operations.push(OpTiming { index, name, start: time.start, nanoseconds: 0, count: 0 });
                operations.len() - 1
            });
            operations[entry].count += 1;
            operations[entry].nanoseconds += time.end - time.start;
        }
        Timings(operations)
    }
}
