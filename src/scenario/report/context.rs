//! What a run is asked to do beyond its steps, and what it leaves behind for others to read.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use indicatif::ProgressBar;

use super::profile::Profile;
use super::run_output::RunOutput;
use crate::scenario::problem::{At, Cause, Problem, Result, Span};
use crate::scenario::values::{Patch, Selection, Tolerance};

/// The caller of a run sets what it wants, and reads it afterwards. The default is a plain run.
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
    pub observations: Option<Observations>,
}

/// Enough of a run's results to tell whether another run had the same.
#[derive(Default)]
pub struct Observations {
    /// For each step that reads a tensor, by where it starts in the file, a hash of all that it read.
    reads: BTreeMap<usize, (Span, DefaultHasher)>,
    /// Each tensor's place in the file, all of it as a selection, and its last bytes.
    pub finals: Vec<(Span, Selection, Vec<u8>)>,
}

impl Observations {
    pub fn add_read(&mut self, step: &Span, bytes: &[u8]) {
        let (_, hasher) = self.reads.entry(step.start).or_insert_with(|| (step.clone(), DefaultHasher::new()));
        bytes.hash(hasher);
    }
}

impl RunContext {
    /// Fails at the first final value that differs from the `usual` run's, or else at the first step that read others.
    pub fn check_same_as(&self, usual: &Self) -> Result<()> {
        let (Some(ours), Some(theirs)) = (&self.observations, &usual.observations) else { return Ok(()) };
        for ((span, selection, got), (_, _, want)) in ours.finals.iter().zip(&theirs.finals) {
            if got != want {
                Tolerance::SAME.check(selection, got, &Patch::copy(selection, want, selection)?).at(span.clone())?;
            }
        }
        for ((span, got), (_, want)) in ours.reads.values().zip(theirs.reads.values()) {
            if got.finish() != want.finish() {
                return Err(Problem::new(Cause::Unmet, "this step read other values").at(span.clone()));
            }
        }
        Ok(())
    }
}
