//! What a run is asked to do beyond its steps, and what it leaves behind for others to read.

use indicatif::ProgressBar;

use super::batches::Batches;
#[cfg(feature = "bindings")]
use super::final_values::FinalValues;
use super::observations::Observations;
use super::profile::Profile;
use super::run_output::RunOutput;

/// The caller of a run sets what it wants, and reads it afterwards. The default is a plain run.
#[derive(Default)]
pub struct RunContext {
    /// Whether to rewrite the files of expectations that fail.
    pub bless: bool,
    /// Whether a step with `resume` goes on from its checkpoint. A test or a sweep takes every step.
    pub resumes: bool,
    /// Counts ticks.
    pub progress: Option<ProgressBar>,
    pub profile: Option<Profile>,
    /// In a sweep, takes what the run saves and prints.
    pub output: Option<RunOutput>,
    /// A rerun saves and prints nothing.
    pub is_rerun: bool,
    /// Whether to leave out the steps that check, save, print or destroy.
    pub only_computes: bool,
    /// Collects an output for the tuner. It needs a `profile`.
    pub batches: Option<Batches>,
    pub observations: Option<Observations>,
    /// Takes each tensor that the host can read after the last step.
    #[cfg(feature = "bindings")]
    pub final_values: Option<Vec<FinalValues>>,
}
