//! Sweeps: one scenario under many parameters, over all devices and any number of processes.
//!
//! `runs` numbers the runs, and `rank` says which are this process's. A `rank` does those that the `journal`s do not
//! list yet, with a `worker` for each device. The `table` is made from all the journals.

mod device;
mod folder;
mod inputs;
mod journal;
mod progress;
mod queue;
mod rank;
mod rank_runner;
mod runs;
mod table;
#[cfg(test)]
mod tests;
mod threads;
mod vary;
mod worker;

use std::sync::Arc;

pub use device::{Device, choose_devices};
pub use folder::Folder;
use folder::Manifest;
use inputs::Inputs;
use journal::{History, Journal, Record, Status};
use progress::Progress;
use queue::Queue;
pub use rank::{Environment, Share};
use rank_runner::RankRunner;
pub use runs::ParameterSpace;
use runs::Runs;
pub use table::Table;
pub use vary::Vary;

use crate::scenario::{Cause, Job, JobGroup, Problem, Result, Setting, Template};

/// How many runs, spread over a new sweep, are tried to find one that is valid.
const SAMPLES: usize = 8;

pub struct Sweep<'a> {
    template: Template<'a>,
    scalars: &'a [String],
    manifest: Manifest,
    pub table: Arc<Table>,
}

/// How this process is to work. None of it changes what the sweep is.
pub struct RankOptions {
    pub share: Share,
    pub together: usize,
    pub retries_failed: bool,
}

impl<'a> Sweep<'a> {
    pub fn new(template: Template<'a>, space: ParameterSpace, scalars: &'a [String], folder: Folder) -> Result<Self> {
        let runs = Runs::new(&template, space)?;
        let manifest = Manifest::new(template.document, &runs, scalars);
        Ok(Self { template, scalars, manifest, table: Arc::new(Table::new(runs, folder)) })
    }

    /// Fails if the folder holds anything but this sweep.
    pub fn has_begun(&self) -> Result<bool> {
        self.table.folder.holds(&self.manifest)
    }

    /// Makes the folder, unless the scenario has a mistake that no parameter mends. Mending it would make this
    /// another sweep, which the folder would then refuse.
    pub fn begin(&self, device: &mut Device) -> Result<()> {
        let runs = &self.table.runs;
        let mut mistake = |(settings, case): (Vec<Setting>, usize)| {
            let check = self.load(&settings, case).and_then(|job| {
                let failures = JobGroup::new(device.engine_for(&job)?).add_jobs([(0, &job)]);
                failures.into_iter().try_for_each(|(_, failure)| Err(failure.problem))
            });
            check.err().filter(|problem| problem.cause == Cause::Invalid)
        };
        if let Some(problem) = mistake(runs.settings(0)) {
            let samples =
                (1..=SAMPLES.min(runs.len() - 1)).map(|nth| nth * (runs.len() - 1) / SAMPLES.min(runs.len() - 1));
            if samples.map(|run| runs.settings(run)).chain([(runs.set.clone(), 0)]).all(|one| mistake(one).is_some()) {
                return Err(problem);
            }
        }
        self.table.folder.begin(&self.manifest)
    }

    /// Does what is left of the process's share. `open` is called only if there is work and no device yet.
    pub fn resume(
        &self,
        options: &RankOptions,
        devices: &mut Vec<Device>,
        open: impl FnOnce() -> Result<Vec<Device>>,
    ) -> Result<()> {
        let Table { runs, folder, .. } = &*self.table;
        let journal = &Journal::open(folder, options.share)?;
        let mut history = History::read(folder, runs.len())?;
        let inputs = Inputs::check(self.template.document.folder(), &history.inputs);
        let inputs = inputs.map_err(|why| folder.is_of_another_sweep(&why))?;
        let (left, damaged) = self.runs_left(options, &history);
        if left.is_empty() {
            return Ok(());
        }
        // With no device, old results stay as they are.
        if devices.is_empty() {
            *devices = open()?;
        }
        // They are struck out first, so that none vouches for a folder that is being written again.
        for &run in &left {
            let record = &mut history.records[run];
            if record.status != Status::Pending {
                *record = Record { run, revision: record.revision + 1, ..Record::default() };
                journal.append(record)?;
            }
        }
        folder.clear(&left)?;

        let progress = Progress::new(options.share, left.len(), devices.len());
        match damaged {
            0 => {}
            1 => progress.say("1 finished run has lost files, and runs again"),
            _ => progress.say(&format!("{damaged} finished runs have lost files, and run again")),
        }
        let names: Vec<_> = devices.iter().map(|device| device.name.as_str()).collect();
        progress.say(&format!("running {} of {} runs on {}", left.len(), runs.len(), names.join(" and ")));
        // Groups of one size, and as many for each device.
        let each = left.len().div_ceil(devices.len());
        let together = each.div_ceil(each.div_ceil(options.together));
        let (queue, history, fatal_problem) = (Queue::new(&left), &history, Default::default());
        RankRunner { queue, together, journal, history, inputs, progress, fatal_problem }.work(self, devices)?;
        if options.share.count > 1 { journal.publish() } else { Ok(()) }
    }

    /// The runs to do, and how many of them had finished and have lost files.
    fn runs_left(&self, options: &RankOptions, history: &History) -> (Vec<usize>, usize) {
        let (mut left, mut damaged) = (Vec::new(), 0);
        for run in options.share.runs(history.records.len()) {
            let record = &history.records[run];
            let is_damaged = record.status == Status::Ok && !record.has_its_files(&self.table.folder.run(run));
            if is_damaged || record.status == Status::Pending || (record.status.is_bad() && options.retries_failed) {
                left.push(run);
            }
            damaged += usize::from(is_damaged);
        }
        (left, damaged)
    }

    fn job(&self, run: usize) -> Result<Job<'a>> {
        let (settings, case) = self.table.runs.settings(run);
        self.load(&settings, case)
    }

    fn load(&self, settings: &[Setting], case: usize) -> Result<Job<'a>, Problem> {
        let mut job = Job::of(&self.template, settings, case)?;
        self.scalars.iter().try_for_each(|what| job.add_scalar(what))?;
        Ok(job)
    }

    /// Such as ` [gain=2,seed=7]`.
    fn label(&self, run: usize) -> String {
        let runs = &self.table.runs;
        let pairs: Vec<_> =
            runs.names.iter().zip(runs.values(run)).map(|(name, (value, _))| format!("{name}={value:.40}")).collect();
        if pairs.is_empty() { String::new() } else { format!(" [{}]", pairs.join(",")) }
    }
}
