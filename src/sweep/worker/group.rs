//! One group of runs: a worker fills a world with them as far as memory allows, and runs them.
//!
//! A run fails for good only by its own fault, or when it is alone. If a neighbour may be to blame, as for a lack of
//! memory, it goes back to the queue in a smaller group.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, Sender};
use crossbeam::sync::WaitGroup;
use rayon::prelude::*;

use super::engines::Engines;
use crate::scenario::{Cause, JobGroup, Problem, Result, RunFailure, RunOutput, Setup, Template};
use crate::sweep::folder::Folder;
use crate::sweep::protocol::{Reply, Request};
use crate::sweep::queue::halves;
use crate::sweep::runs::RunSettings;

/// A group is filled in chunks, whose shaders compile side by side, and measured after each. This bounds their number.
const MOST_CHUNKS: usize = 64;
/// A chunk has up to this many runs for each that is in the group already.
const GROWTH: usize = 3;
/// The least time between two reports of progress.
const REPORT_PAUSE: Duration = Duration::from_millis(100);

/// A run on its way to a writer.
pub struct EndedRun {
    pub run: usize,
    pub output: RunOutput,
    pub outcome: Result<()>,
    /// Dropped once the run's record is sent.
    pub unwritten: WaitGroup,
}

/// What the device's thread needs for its groups.
pub struct Worker<'a> {
    pub template: &'a Template<'a>,
    pub scalars: &'a [String],
    pub folder: &'a Folder,
    pub requests: &'a Receiver<Request>,
    pub reply: &'a (dyn Fn(Reply) + Sync),
    pub ended: Sender<EndedRun>,
    /// Waits for the runs that the writers have.
    pub unwritten: WaitGroup,
    /// The files that earlier groups have read.
    pub known_inputs: BTreeSet<PathBuf>,
}

impl Worker<'_> {
    /// What makes the scenario invalid under these settings, if anything does. It runs nothing.
    pub fn find_mistake(&self, engines: &mut Engines, settings: &RunSettings) -> Option<Problem> {
        let checked = settings.load(self.template, self.scalars).and_then(|job| {
            let failure = JobGroup::new(engines.engine_for(&job)?).add_jobs([(0, &job)]).pop();
            failure.map_or(Ok(()), |(_, failure)| Err(failure.problem))
        });
        checked.err().filter(|problem| problem.cause == Cause::Invalid)
    }

    /// Fills one group with up to `together` runs, and runs it. It fails if the device cannot be opened again.
    pub fn run_group(&mut self, engines: &mut Engines, first: RunSettings, together: usize) -> Result<()> {
        let began = Instant::now();
        let most_bytes = engines.group_bytes;
        // The group borrows its jobs, so each chunk of them needs a place that outlives it.
        let chunks = [const { OnceCell::new() }; MOST_CHUNKS];
        let fail = |run, problem| self.end(run, RunOutput::new(self.folder.run(run)), Err(problem));
        let load = |settings: RunSettings| {
            let job = settings.load(self.template, self.scalars).map_err(|problem| fail(settings.run, problem));
            Some((settings.run, job.ok()?))
        };

        // The first run that loads decides how the device is set up.
        let mut candidates = std::iter::once(first).chain(std::iter::from_fn(|| self.take(1).pop()));
        let Some((first, job)) = candidates.find_map(load) else { return Ok(()) };
        let setup = job.setup(&Setup::default());
        let mut group = match engines.engine_for(&job) {
            Ok(engine) => JobGroup::new(engine),
            Err(problem) if problem.cause == Cause::Unsupported => {
                fail(first, problem);
                return Ok(());
            }
            Err(problem) => {
                (self.reply)(Reply::PutBack(first));
                return Err(problem);
            }
        };

        let mut chunk = vec![(first, job)];
        let mut with_other_setups = Vec::new();
        let mut is_broken = false;
        for (index, slot) in chunks.iter().enumerate() {
            let mut is_full = index + 1 == MOST_CHUNKS;
            for (run, failure) in group.add_jobs(slot.get_or_init(|| chunk).iter().map(|(run, job)| (*run, job))) {
                is_full |= failure.is_shared;
                if failure.is_shared && group.len() > 0 {
                    (self.reply)(Reply::PutBack(run));
                } else {
                    is_broken |= failure.is_shared;
                    fail(run, failure.problem);
                }
            }
            let runs = self.take(if is_full { 0 } else { next_chunk_size(&group, most_bytes, together) });
            if runs.is_empty() {
                break;
            }
            let others: Vec<_>;
            (chunk, others) = runs.into_par_iter().filter_map(load).partition(|(_, job)| job.setup(&setup) == setup);
            with_other_setups.extend(others.into_iter().map(|(run, _)| run));
        }
        self.set_apart(with_other_setups);

        let runs = group.len();
        let bytes = group.bytes();
        if !self.may_run(&group) {
            return Ok(());
        }
        let setting_up = began.elapsed();
        let had_trouble = self.run(group);
        let running = began.elapsed() - setting_up;
        tracing::info!(target: "tickgraph::sweep", runs, bytes, ?setting_up, ?running, "a group ended");
        if had_trouble || is_broken {
            engines.recover(if runs > 1 { bytes } else { 0 });
        } else {
            engines.grow();
        }
        Ok(())
    }

    /// Tells the sweep that the group is filled. Waiting for an answer every time would slow small groups down.
    fn may_run(&mut self, group: &JobGroup) -> bool {
        let inputs = group.inputs();
        let waits = !inputs.is_subset(&self.known_inputs);
        self.known_inputs.extend(inputs.iter().cloned());
        (self.reply)(Reply::Filled { runs: group.len(), inputs: inputs.into_iter().map(Into::into).collect(), waits });
        !waits || matches!(self.requests.recv(), Ok(Request::Proceed(true)))
    }

    /// Runs that may have failed because of their neighbours go back to the queue, as two smaller groups. It says
    /// whether the device had any such trouble.
    fn run(&self, group: JobGroup) -> bool {
        let is_alone = group.len() == 1;
        let mut had_trouble = false;
        let mut again = Vec::new();
        let ended = |run, output, outcome: Result<(), RunFailure>| {
            let is_shared = outcome.as_ref().is_err_and(|failure| failure.is_shared);
            had_trouble |= is_shared;
            if is_shared && !is_alone && RunOutput::remove(&self.folder.run(run)).is_ok() {
                again.push(run);
            } else {
                self.end(run, output, outcome.map_err(|failure| failure.problem));
            }
        };
        let last_report = Cell::new(Instant::now());
        let progress = |runs| {
            if last_report.get().elapsed() >= REPORT_PAUSE {
                last_report.set(Instant::now());
                (self.reply)(Reply::UnderWay(runs));
            }
        };
        group.run(|run| self.folder.run(run), progress, ended);
        for half in halves(again) {
            self.set_apart(half);
        }
        had_trouble
    }

    /// Up to `count` more runs from the sweep's queue.
    fn take(&self, count: usize) -> Vec<RunSettings> {
        if count == 0 {
            return Vec::new();
        }
        (self.reply)(Reply::Take(count));
        if let Ok(Request::Runs(runs)) = self.requests.recv() { runs } else { Vec::new() }
    }

    fn set_apart(&self, runs: Vec<usize>) {
        if !runs.is_empty() {
            (self.reply)(Reply::SetApart(runs));
        }
    }

    /// Hands a run to the writers.
    fn end(&self, run: usize, output: RunOutput, outcome: Result<()>) {
        // The writers outlive the groups, so this cannot fail.
        let _ = self.ended.send(EndedRun { run, output, outcome, unwritten: self.unwritten.clone() });
    }
}

/// How many more runs like those in the group fit in `most_bytes`.
fn next_chunk_size(group: &JobGroup, most_bytes: u64, together: usize) -> usize {
    let bytes = group.bytes();
    let Some(each) = bytes.checked_div(group.len() as u64) else { return 1 };
    let fitting = usize::try_from(most_bytes.saturating_sub(bytes) / each.max(1)).unwrap_or(usize::MAX);
    fitting.min(GROWTH * group.len()).min(together.saturating_sub(group.len()))
}
