//! One process's work on a sweep: what its threads share, and how a finished run is recorded.
//!
//! A run's files are written before its record, so a record in a journal means that they are whole.

use std::sync::OnceLock;
use std::time::Instant;

use super::Sweep;
use super::inputs::Inputs;
use super::journal::{History, Journal, Record};
use super::progress::Progress;
use super::queue::Queue;
use crate::scenario::{Problem, Result};

/// A run whose files are written, on its way to the journal.
pub struct FinishedRun {
    pub record: Record,
    /// A time after it ended.
    pub time: Instant,
}

/// What the `threads` of one process share.
pub struct RankRunner<'a> {
    pub sweep: &'a Sweep<'a>,
    pub queue: Queue,
    /// The most runs in a group.
    pub together: usize,
    pub journal: &'a Journal,
    pub history: History,
    pub inputs: Inputs<'a>,
    pub progress: Progress,
    /// What keeps the whole sweep from going on.
    pub fatal_problem: OnceLock<Problem>,
}

impl RankRunner<'_> {
    /// Has every worker stop after its group. The first problem is the one that is reported.
    pub fn stop(&self, problem: Problem) {
        self.fatal_problem.get_or_init(|| problem);
    }

    pub fn has_stopped(&self) -> bool {
        self.fatal_problem.get().is_some()
    }

    /// Adds a run to the journal.
    pub fn record(&self, FinishedRun { mut record, time }: FinishedRun) -> Result<()> {
        // Steps read their files as they come, so a change may lie behind a success as well as a failure.
        self.inputs.verify(time)?;
        let run = record.run;
        record.revision = self.history.records[run].revision + 1;
        self.journal.append(&record)?;
        let runs = &self.sweep.table.runs;
        let describe = || format!("run {run}{} {}: {}", runs.label(run), record.status, record.error);
        self.progress.count(record.status.is_bad().then(describe));
        Ok(())
    }
}
