//! What a run is asked to do beyond its steps, and what it leaves behind for others to read.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use indicatif::ProgressBar;

use super::profile::Profile;
use super::run_output::RunOutput;
use crate::scenario::problem::{Cause, Problem, Result, Span};
use crate::scenario::values::{Patch, Selection, Tolerance};

#[derive(Default)]
pub struct RunContext {
    /// Whether to rewrite the files of expectations that fail.
    pub bless: bool,
    /// Counts ticks.
    pub progress: Option<ProgressBar>,
    pub profile: Option<Profile>,
    /// In a sweep, takes what the run saves and prints.
    pub output: Option<RunOutput>,
    /// A rerun saves and prints nothing.
    pub is_rerun: bool,
    /// Whether to leave out the steps that check, save, print or destroy.
    pub only_computes: bool,
    pub record: Option<Record>,
}

/// Enough of a run's results to tell whether another run had the same.
#[derive(Default)]
pub struct Record {
    /// For each step that reads a tensor, a hash of all that it read.
    reads: BTreeMap<usize, (Span, DefaultHasher)>,
    pub finals: Vec<(Span, Selection, Vec<u8>)>,
}

impl Record {
    pub fn saw(&mut self, step: &Span, bytes: &[u8]) {
        bytes.hash(&mut self.reads.entry(step.start).or_insert_with(|| (step.clone(), DefaultHasher::new())).1);
    }
}

impl RunContext {
    pub fn new(keeps_results: bool) -> Self {
        Self { record: keeps_results.then(Record::default), ..Self::default() }
    }

    pub fn rerun() -> Self {
        Self { is_rerun: true, ..Self::new(true) }
    }

    pub fn check_same_as(&self, usual: &Self) -> Result<()> {
        let (Some(ours), Some(theirs)) = (&self.record, &usual.record) else { return Ok(()) };
        for ((span, selection, got), (_, _, want)) in ours.finals.iter().zip(&theirs.finals) {
            if got != want {
                let patches = Patch::copy(selection, want, selection)?;
                Tolerance::SAME.check(selection, got, &patches).map_err(|problem| problem.at(span.clone()))?;
            }
        }
        match ours.reads.values().zip(theirs.reads.values()).find(|(a, b)| a.1.finish() != b.1.finish()) {
            Some(((span, _), _)) => Err(Problem::new(Cause::Unmet, "this step read other values").at(span.clone())),
            None => Ok(()),
        }
    }
}
