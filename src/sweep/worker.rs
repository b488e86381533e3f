//! A device's thread: it fills a world with runs as far as memory allows, runs them, and starts again.
//!
//! A run fails for good only by its own fault, or when it is alone. If a neighbour may be to blame, as for a lack of
//! memory, it goes back to the queue in a smaller group.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::time::Instant;

use crossbeam::channel::Sender;
use rayon::prelude::*;

use super::device::Device;
use super::queue::RunSource;
use super::rank_runner::{FinishedRun, RankRunner};
use crate::scenario::{Cause, JobGroup, Result, RunFailure, RunOutput, Setup};

/// A group is filled in chunks, whose shaders compile side by side, and measured after each. This bounds their number.
const MOST_CHUNKS: usize = 64;
/// A chunk has up to this many runs for each that is in the group already.
const GROWTH: usize = 3;

/// The work of one device's thread.
pub struct Worker<'a> {
    pub rank: &'a RankRunner<'a>,
    /// The device's position, for the progress.
    pub number: usize,
    pub finished: &'a Sender<FinishedRun>,
}

impl<'a> Worker<'a> {
    /// It fails if the device cannot be opened again, and leaves its runs to the others.
    pub fn work(&self, device: &mut Device, first: RunSource<'a>) -> Result<()> {
        let sources = [first].into_iter().chain(std::iter::from_fn(|| self.rank.queue.source()));
        sources.take_while(|_| !self.rank.has_stopped()).try_for_each(|source| self.run_group(device, source))
    }

    /// Fills one group from `source`, and runs it.
    fn run_group(&self, device: &mut Device, mut source: RunSource) -> Result<()> {
        let began = Instant::now();
        let name = device.name.clone();
        let most_bytes = device.group_bytes;
        // The group borrows its jobs, so each chunk of them needs a place that outlives it.
        let chunks = [const { OnceCell::new() }; MOST_CHUNKS];
        let sweep = self.rank.sweep;
        let fail = |run, problem| self.end(run, &name, RunOutput::new(sweep.table.folder.run(run)), Err(problem));
        let load =
            |run| Some((run, sweep.load(sweep.table.runs.settings(run)).map_err(|problem| fail(run, problem)).ok()?));

        // The first run that loads decides how the device is set up.
        let Some((first, job)) = std::iter::from_fn(|| source.take()).find_map(load) else { return Ok(()) };
        let setup = job.setup(&Setup::default());
        let mut group = match device.engine_for(&job) {
            Ok(engine) => JobGroup::new(engine),
            Err(problem) if problem.cause == Cause::Unsupported => {
                fail(first, problem);
                return Ok(());
            }
            Err(problem) => {
                source.put_back(first);
                return Err(problem.about(name));
            }
        };

        let mut chunk = vec![(first, job)];
        let mut with_other_setups = VecDeque::new();
        let mut is_broken = false;
        for (index, slot) in chunks.iter().enumerate() {
            let mut is_full = index + 1 == MOST_CHUNKS;
            for (run, failure) in group.add_jobs(slot.get_or_init(|| chunk).iter().map(|(run, job)| (*run, job))) {
                is_full |= failure.is_shared;
                if failure.is_shared && group.len() > 0 {
                    source.put_back(run);
                } else {
                    is_broken |= failure.is_shared;
                    fail(run, failure.problem);
                }
            }
            let size = if is_full { 0 } else { self.next_chunk_size(&group, most_bytes) };
            let runs: Vec<_> = std::iter::from_fn(|| source.take()).take(size).collect();
            if runs.is_empty() {
                break;
            }
            let others: Vec<_>;
            (chunk, others) = runs.into_par_iter().filter_map(load).partition(|(_, job)| job.setup(&setup) == setup);
            with_other_setups.extend(others.into_iter().map(|(run, _)| run));
        }
        drop(source);
        self.rank.queue.set_apart(with_other_setups);

        let runs = group.len();
        let bytes = group.bytes();
        let setting_up = began.elapsed();
        let had_trouble = self.run(group, &name);
        let running = began.elapsed() - setting_up;
        tracing::info!(target: "tickgraph::sweep", runs, bytes, ?setting_up, ?running, "a group ended");
        device.groups += u64::from(runs > 0);
        if had_trouble || is_broken {
            device.recover(if runs > 1 { bytes } else { 0 });
        } else {
            device.grow();
        }
        Ok(())
    }

    /// How many more runs like those in the group fit in `most_bytes`.
    fn next_chunk_size(&self, group: &JobGroup, most_bytes: u64) -> usize {
        let bytes = group.bytes();
        let Some(each) = bytes.checked_div(group.len() as u64) else { return 1 };
        let fitting = usize::try_from(most_bytes.saturating_sub(bytes) / each.max(1)).unwrap_or(usize::MAX);
        fitting.min(GROWTH * group.len()).min(self.rank.together.saturating_sub(group.len()))
    }

    /// Runs that may have failed because of their neighbours go back to the queue, as two smaller groups. It says
    /// whether the device had any such trouble.
    fn run(&self, group: JobGroup, device: &str) -> bool {
        let RankRunner { sweep, queue, journal, inputs, progress, .. } = self.rank;
        let folder = &sweep.table.folder;
        if let Err(problem) = inputs.add(group.inputs(), journal) {
            self.rank.stop(problem);
            return false;
        }
        let is_alone = group.len() == 1;
        let mut had_trouble = false;
        let mut again = VecDeque::new();
        let ended = |run, output, outcome: Result<(), RunFailure>| {
            let is_shared = outcome.as_ref().is_err_and(|failure| failure.is_shared);
            had_trouble |= is_shared;
            if is_shared && !is_alone && RunOutput::remove(&folder.run(run)).is_ok() {
                again.push_back(run);
            } else {
                self.end(run, device, output, outcome.map_err(|failure| failure.problem));
            }
        };
        group.run(|run| folder.run(run), |runs| progress.set_under_way(self.number, runs), ended);
        progress.set_under_way(self.number, 0.0);
        queue.set_apart(again.drain(..again.len().div_ceil(2)).collect());
        queue.set_apart(again);
        had_trouble
    }

    /// Hands a run to the writers.
    fn end(&self, run: usize, device: &str, output: RunOutput, outcome: Result<()>) {
        let run = FinishedRun { run, device: device.to_owned(), output, outcome, time: Instant::now() };
        // The writers outlive the workers, so this cannot fail.
        let _ = self.finished.send(run);
    }
}
