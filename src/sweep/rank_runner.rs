//! One process's work on a sweep: a thread for each device, and a few that write what the runs leave.

use std::sync::OnceLock;
use std::time::Instant;

use super::Sweep;
use super::inputs::Inputs;
use super::journal::{History, Journal, Record, Status};
use super::progress::Progress;
use super::queue::Queue;
use crate::scenario::{Problem, Result, RunOutput};

pub struct FinishedRun {
    pub run: usize,
    pub device: String,
    pub output: RunOutput,
    pub outcome: Result<()>,
    pub time: Instant,
}

pub struct RankRunner<'a> {
    pub queue: Queue,
    /// The most runs in a group.
    pub together: usize,
    pub journal: &'a Journal,
    pub history: &'a History,
    pub inputs: Inputs<'a>,
    pub progress: Progress,
    /// What keeps the whole sweep from going on.
    pub fatal_problem: OnceLock<Problem>,
}

impl RankRunner<'_> {
    pub fn stop(&self, problem: Problem) {
        self.fatal_problem.get_or_init(|| problem);
    }

    pub fn has_stopped(&self) -> bool {
        self.fatal_problem.get().is_some()
    }

    /// The files first, and then the entry that vouches for them.
    pub fn write(
        &self,
        sweep: &Sweep,
        FinishedRun { run, device, mut output, outcome, time }: FinishedRun,
    ) -> Result<()> {
        // Steps read their files as they come, so a change may lie behind a success as well as a failure.
        self.inputs.verify(time)?;
        let revision = self.history.records[run].revision + 1;
        let record = match outcome.and(output.write()) {
            Ok(()) => {
                let RunOutput { scalars, places, sizes: files, .. } = output;
                Record { run, revision, status: Status::Ok, scalars, places, files, error: String::new(), device }
            }
            Err(problem) => {
                // The table has the message in any case.
                let _ = output.log(&(sweep.template.document.render(&problem) + "\n")).and_then(|()| output.write());
                let (status, error) = (Status::of(problem.cause), problem.message);
                Record { run, revision, status, error, device, ..Record::default() }
            }
        };
        self.journal.append(&record)?;
        let describe = || format!("run {run}{} {}: {}", sweep.label(run), record.status.name(), record.error);
        self.progress.count(record.status.is_bad().then(describe));
        Ok(())
    }
}
