//! A brute-force proof that emitted commands are ordered, within and across submissions.
//!
//! A missing barrier changes no result on a device that runs commands one by one, and the
//! validation layer misses some. This compares every pair of accesses instead.

use std::collections::BTreeMap;
use std::fmt;

use crate::{Access, Barrier, Stages};

/// A command, as far as ordering is concerned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Emitted {
    /// A global memory barrier.
    Barrier(Barrier),
    /// Work in one stage.
    Work {
        /// Its stage.
        stage: Stages,
        /// What it touches.
        accesses: Vec<Access>,
        /// Whether it may touch anything else too.
        unbounded: bool,
    },
}

/// Two conflicting commands with nothing sufficient between them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Race {
    /// The earlier command.
    pub earlier: Emitted,
    /// The later command.
    pub later: Emitted,
}

impl fmt::Display for Race {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "nothing orders {:?} before {:?}", self.earlier, self.later)
    }
}

impl std::error::Error for Race {}

/// For each queue, the newest submission known to come first.
type Clock = BTreeMap<usize, u64>;

struct Submission {
    queue: usize,
    value: u64,
    after: Clock,
    commands: Vec<Emitted>,
}

/// Sees every submission and every completion that the host observes.
#[derive(Default)]
pub struct Checker {
    unfinished: Vec<Submission>,
}

impl Checker {
    /// Checks `commands`, which go to `queue` as its submission `value` and wait for the
    /// `(queue, value)` pairs in `waits`.
    pub fn submit(
        &mut self,
        (queue, value): (usize, u64),
        waits: &[(usize, u64)],
        commands: Vec<Emitted>,
    ) -> Result<(), Race> {
        // A wait also holds back the queue's later submissions, and implies the waits before it.
        let mut after = Clock::new();
        let implied = self.unfinished.iter().filter(|earlier| {
            earlier.queue == queue || waits.iter().any(|&(q, v)| q == earlier.queue && v >= earlier.value)
        });
        let inherited = implied.flat_map(|earlier| earlier.after.iter().map(|(&q, &v)| (q, v)));
        for (queue, value) in inherited.chain(waits.iter().copied()) {
            let known = after.entry(queue).or_default();
            *known = value.max(*known);
        }
        let submission = Submission { queue, value, after, commands };
        let verdict = (0..submission.commands.len()).try_for_each(|index| self.check(&submission, index));
        self.unfinished.push(submission);
        verdict
    }

    /// Notes that the host has seen `queue` reach `value`.
    pub fn completed(&mut self, queue: usize, value: u64) {
        self.unfinished.retain(|submission| submission.queue != queue || submission.value > value);
    }

    fn check(&self, submission: &Submission, index: usize) -> Result<(), Race> {
        let later = &submission.commands[index];
        let Emitted::Work { stage: later_stage, .. } = later else { return Ok(()) };
        let race = |earlier: &Emitted| Err(Race { earlier: earlier.clone(), later: later.clone() });
        let (same_queue, other_queues): (Vec<_>, Vec<_>) = (self.unfinished.iter())
            .filter(|earlier| submission.after.get(&earlier.queue).is_none_or(|&v| v < earlier.value))
            .partition(|earlier| earlier.queue == submission.queue);

        let mut concurrent = other_queues.iter().flat_map(|earlier| &earlier.commands);
        if let Some(earlier) = concurrent.find(|earlier| conflict(earlier, later)) {
            return race(earlier);
        }
        let mut waited_for = Stages::NONE;
        let before = same_queue.iter().flat_map(|earlier| &earlier.commands);
        for earlier in before.chain(&submission.commands[..index]).rev() {
            match earlier {
                Emitted::Barrier(barrier) if barrier.to.contains(*later_stage) => waited_for |= barrier.from,
                Emitted::Work { stage, .. } if !waited_for.contains(*stage) && conflict(earlier, later) => {
                    return race(earlier);
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn conflict(first: &Emitted, second: &Emitted) -> bool {
    match (first, second) {
        (
            Emitted::Work { accesses: these, unbounded: this_unbounded, .. },
            Emitted::Work { accesses: those, unbounded: that_unbounded, .. },
        ) => {
            *this_unbounded
                || *that_unbounded
                || these.iter().any(|this| those.iter().any(|that| this.conflicts_with(that)))
        }
        _ => false,
    }
}
