//! A device's thread: it fills a world with runs as far as memory allows, runs them, and starts again.

use std::cell::OnceCell;
use std::time::Instant;

use crossbeam::channel::Sender;
use rayon::prelude::*;

use super::Sweep;
use super::device::Device;
use super::queue::RunSource;
use super::rank_runner::{FinishedRun, RankRunner};
use crate::scenario::{Cause, JobGroup, Problem, Result, RunFailure, RunOutput};

/// A group is set up in waves, whose shaders compile side by side, and measured after each. This bounds their number.
const MOST_WAVES: usize = 64;
/// A wave has up to this many runs for each that is in the group already.
const GROWTH: usize = 3;

pub struct Worker<'a> {
    pub sweep: &'a Sweep<'a>,
    pub rank: &'a RankRunner<'a>,
    pub number: usize,
    pub endings: Sender<FinishedRun>,
}

impl<'a> Worker<'a> {
    /// It fails if the device cannot be opened again, and leaves its runs to the others.
    pub fn work(&self, device: &mut Device, first: RunSource<'a>) -> Result<()> {
        let sources = [first].into_iter().chain(std::iter::from_fn(|| self.rank.queue.source()));
        sources.take_while(|_| !self.rank.has_stopped()).try_for_each(|source| self.run_group(device, source))
    }

    fn run_group(&self, device: &mut Device, mut source: RunSource) -> Result<()> {
        let began = Instant::now();
        let (name, room, waves) = (device.name.clone(), device.room, [const { OnceCell::new() }; MOST_WAVES]);
        let fail = |run, problem| self.end(run, &name, RunOutput::new(self.sweep.table.folder.run(run)), Err(problem));
        let load = |run| self.sweep.job(run).map_err(|problem| fail(run, problem)).ok().map(|job| (run, job));
        let Some((first, job)) = std::iter::from_fn(|| source.take()).find_map(load) else { return Ok(()) };
        let setup = job.setup();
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

        let (mut wave, mut unlike, mut is_broken) = (vec![(first, job)], Vec::new(), false);
        for slot in &waves {
            let mut is_full = false;
            for (run, failure) in group.add_jobs(slot.get_or_init(|| wave).iter().map(|(run, job)| (*run, job))) {
                is_full |= failure.is_shared;
                if failure.is_shared && group.len() > 0 {
                    source.put_back(run);
                } else {
                    is_broken |= failure.is_shared;
                    fail(run, failure.problem);
                }
            }
            let is_last = is_full || std::ptr::eq(slot, &waves[MOST_WAVES - 1]);
            let size = if is_last { 0 } else { self.next_wave(&group, room) };
            let runs: Vec<_> = std::iter::from_fn(|| source.take()).take(size).collect();
            if runs.is_empty() {
                break;
            }
            let others: Vec<_>;
            (wave, others) = runs.into_par_iter().filter_map(load).partition(|(_, job)| job.setup() == setup);
            unlike.extend(others.into_iter().map(|(run, _)| run));
        }
        drop(source);
        self.rank.queue.set_apart(unlike);

        let (runs, bytes, setting_up) = (group.len(), group.bytes(), began.elapsed());
        let had_trouble = self.run(group, &name);
        tracing::info!(target: "tickgraph::sweep", runs, bytes, ?setting_up, running = ?began.elapsed() - setting_up, "a group ended");
        device.groups += u64::from(runs > 0);
        match had_trouble || is_broken {
            true => device.recover(if runs > 1 { bytes } else { 0 }),
            false => device.grow(),
        }
        Ok(())
    }

    /// How many more runs like those in the group there is `room` for.
    fn next_wave(&self, group: &JobGroup, room: u64) -> usize {
        let (runs, bytes) = (group.len(), group.bytes());
        let Some(each) = bytes.checked_div(runs as u64) else { return 1 };
        let fitting = usize::try_from(room.saturating_sub(bytes) / each.max(1)).unwrap_or(usize::MAX);
        fitting.min(GROWTH * runs).min(self.rank.together.saturating_sub(runs))
    }

    /// Runs that may have failed because of their neighbours go back to the queue, as two smaller groups. It says
    /// whether the device had any such trouble.
    fn run(&self, group: JobGroup, device: &str) -> bool {
        let (folder, progress) = (&self.sweep.table.folder, &self.rank.progress);
        if let Err(problem) = self.rank.inputs.enter(group.inputs(), self.rank.journal) {
            self.rank.stop(problem);
            return false;
        }
        let (is_alone, mut had_trouble, mut again) = (group.len() == 1, false, Vec::new());
        let ended = |run, output, outcome: Result<(), RunFailure>| {
            let is_shared = outcome.as_ref().is_err_and(|failure| failure.is_shared);
            had_trouble |= is_shared;
            if is_shared && !is_alone && RunOutput::remove(&folder.run(run)).is_ok() {
                again.push(run);
            } else {
                self.end(run, device, output, outcome.map_err(|failure| failure.problem));
            }
        };
        group.run(|run| folder.run(run), |runs| progress.set_under_way(self.number, runs), ended);
        progress.set_under_way(self.number, 0.0);
        again.chunks(again.len().div_ceil(2).max(1)).for_each(|half| self.rank.queue.set_apart(half.iter().copied()));
        had_trouble
    }

    fn end(&self, run: usize, device: &str, output: RunOutput, outcome: Result<(), Problem>) {
        // The writers outlive the workers.
        let _ =
            self.endings.send(FinishedRun { run, device: device.to_owned(), output, outcome, time: Instant::now() });
    }
}
