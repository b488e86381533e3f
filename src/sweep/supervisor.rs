//! A device's thread: it gives runs to the device's worker process, and deals with the worker's death.
//!
//! A death counts against a run only if the worker has had no other. Otherwise the unfinished runs start again in two
//! smaller groups. A replacement finishes its first group before it gets a second, so each death either follows some
//! progress or halves the runs under suspicion.

use std::collections::BTreeSet;
use std::time::Instant;

use crossbeam::channel::Sender;

use super::device::Device;
use super::journal::Record;
use super::protocol::{Reply, Request};
use super::queue::{RunSource, halves};
use super::rank_runner::{FinishedRun, RankRunner};
use super::runs::RunSettings;
use crate::scenario::{At, Problem, Result, RunOutput};

/// The work of one device's thread.
pub struct Supervisor<'a> {
    pub rank: &'a RankRunner<'a>,
    pub device: &'a mut Device,
    /// The device's position, for the progress.
    pub number: usize,
    pub finished: &'a Sender<FinishedRun>,
    /// The runs that the worker has been given, and has not handed back.
    pub unfinished: BTreeSet<usize>,
}

impl<'a> Supervisor<'a> {
    /// It fails if the device cannot be opened again, and leaves its runs to the others.
    pub fn work(mut self, first: RunSource<'a>) -> Result<()> {
        let rank = self.rank;
        let sources = [first].into_iter().chain(std::iter::from_fn(|| rank.queue.source()));
        let outcome = sources.take_while(|_| !rank.has_stopped()).try_for_each(|source| self.run_group(source));
        outcome.and(self.flush()).about(&self.device.name)
    }

    /// Has the worker fill one group from `source`, and run it.
    fn run_group(&mut self, mut source: RunSource) -> Result<()> {
        self.device.ensure_worker()?;
        let is_first_after_death = self.device.has_lost_a_worker && self.device.runs_given == 0;
        let Some(first) = self.give(&mut source, 1).pop() else { return Ok(()) };
        self.device.send(Request::Group { first, together: self.rank.together });
        let outcome = self.follow(Some(source));
        self.rank.progress.set_under_way(self.number, 0.0);
        if is_first_after_death { outcome.and(self.flush()) } else { outcome }
    }

    /// Waits until the worker has written every run that has ended.
    fn flush(&mut self) -> Result<()> {
        if !self.device.has_worker() {
            return Ok(());
        }
        self.device.send(Request::Flush);
        let outcome = self.follow(None);
        // Any that are left were in a group that was told not to run.
        self.start_again();
        outcome
    }

    /// Serves the worker until it is done with a request, or dies.
    fn follow(&mut self, mut source: Option<RunSource>) -> Result<()> {
        let RankRunner { queue, inputs, journal, progress, .. } = self.rank;
        loop {
            match self.device.receive() {
                Ok(Reply::Take(count)) => {
                    let runs = source.as_mut().map_or_else(Vec::new, |source| self.give(source, count));
                    self.device.send(Request::Runs(runs));
                }
                Ok(Reply::PutBack(run)) => {
                    if let Some(source) = &mut source {
                        self.unfinished.remove(&run);
                        source.put_back(run);
                    }
                }
                Ok(Reply::Filled { runs, inputs: files, waits }) => {
                    // Other devices may take what is left of it.
                    source = None;
                    self.device.groups += u64::from(runs > 0);
                    let added = inputs.add(files.into_iter().map(Into::into), journal);
                    if waits {
                        self.device.send(Request::Proceed(added.is_ok()));
                    }
                    added.unwrap_or_else(|problem| self.rank.stop(problem));
                }
                Ok(Reply::SetApart(runs)) => {
                    for run in &runs {
                        self.unfinished.remove(run);
                    }
                    queue.set_apart(runs);
                }
                Ok(Reply::UnderWay(runs)) => progress.set_under_way(self.number, runs),
                Ok(Reply::Finished(record)) => self.finish(record),
                Ok(Reply::Done(outcome)) => return outcome,
                Ok(Reply::Gpus(_) | Reply::Opened(_) | Reply::Mistake(_) | Reply::Counts(_)) => {}
                Err(death) => {
                    drop(source);
                    self.handle_death(death);
                    return Ok(());
                }
            }
        }
    }

    /// Takes up to `count` runs from `source`, for the worker.
    fn give(&mut self, source: &mut RunSource, count: usize) -> Vec<RunSettings> {
        let runs: Vec<_> = std::iter::from_fn(|| source.take()).take(count).collect();
        self.unfinished.extend(&runs);
        self.device.runs_given += runs.len();
        runs.into_iter().map(|run| self.rank.sweep.table.runs.settings(run)).collect()
    }

    fn handle_death(&mut self, death: Problem) {
        if self.device.runs_given == 1
            && let Some(&run) = self.unfinished.first()
        {
            return self.fail(run, death.note(format_args!("the run was alone on {}", self.device.name)));
        }
        self.rank.progress.print_once(&format!("{death}; its unfinished runs start again in smaller groups"));
        self.start_again();
    }

    /// Puts the unfinished runs back in the queue, without what they have written.
    fn start_again(&mut self) {
        for run in self.unfinished.clone() {
            if let Err(problem) = RunOutput::remove(&self.rank.sweep.table.folder.run(run)) {
                self.fail(run, problem);
            }
        }
        for half in halves(std::mem::take(&mut self.unfinished).into_iter().collect()) {
            self.rank.queue.set_apart(half);
        }
    }

    fn fail(&mut self, run: usize, problem: Problem) {
        let sweep = self.rank.sweep;
        let output = RunOutput::new(sweep.table.folder.run(run));
        self.finish(Record::after_writing(run, output, Err(problem), sweep.template.document));
    }

    /// Hands a run to the thread that keeps the journal.
    fn finish(&mut self, record: Record) {
        self.unfinished.remove(&record.run);
        let record = Record { device: self.device.name.clone(), ..record };
        // That thread outlives this one, so this cannot fail.
        let _ = self.finished.send(FinishedRun { record, time: Instant::now() });
    }
}
