//! Sweeps: one scenario under many parameters, over all devices and any number of processes.
//!
//! `runs` numbers the runs, and `rank` says which are this process's. A [`RankRunner`] does those that no `journal`
//! lists yet. For each device it has a `supervisor` thread, which gives runs to a `worker` process. The `table` is made
//! from all the journals.
//!
//! Ranks share nothing but the `folder`, and any of them may be killed at any moment. The same command then
//! resumes. A run's results do not depend on which process, device or group it was in.

mod device;
mod folder;
mod inputs;
mod journal;
mod progress;
mod protocol;
mod queue;
mod rank;
mod rank_runner;
mod runs;
mod supervisor;
mod table;
#[cfg(test)]
mod tests;
mod threads;
mod vary;
mod worker;

use std::sync::{Arc, OnceLock};

pub use device::{Device, Starter};
pub use folder::Folder;
use folder::Manifest;
use inputs::Inputs;
pub use journal::has_other_ranks;
use journal::{History, Journal, Record, Status};
use progress::Progress;
use protocol::Opening;
use queue::Queue;
pub use rank::{Environment, Share};
use rank_runner::RankRunner;
pub use runs::ParameterSpace;
use runs::{RunSettings, Runs};
pub use table::{StatusCounts, Table};
pub use vary::Vary;
pub use worker::serve_if_worker;

use crate::scenario::{Result, Setup, Template};

/// How many runs, spread over a new sweep, are tried to find one that is valid.
const SAMPLES: usize = 8;

/// A scenario, its runs, and the folder that they go to.
pub struct Sweep<'a> {
    template: Template<'a>,
    /// The text of each `--scalar`.
    scalars: &'a [String],
    manifest: Manifest,
    /// Shared with the signal handler, which writes it on an interrupt.
    pub table: Arc<Table>,
}

/// How this process is to work. None of it changes what the sweep is.
pub struct RankOptions {
    pub share: Share,
    /// The most runs that share a world.
    pub together: usize,
    pub retries_failed: bool,
}

impl<'a> Sweep<'a> {
    pub fn new(template: Template<'a>, space: ParameterSpace, scalars: &'a [String], folder: Folder) -> Result<Self> {
        let runs = Runs::new(&template, space)?;
        let manifest = Manifest::new(template.document, &runs, scalars);
        Ok(Self { template, scalars, manifest, table: Arc::new(Table::new(runs, folder)) })
    }

    /// What its workers are told, if their devices are to have this `setup`.
    pub fn opening(&self, setup: Setup) -> Opening {
        let document = self.template.document;
        Opening {
            scenario_path: document.path.clone().into(),
            scenario_text: document.text.clone(),
            scalars: self.scalars.to_vec(),
            folder: self.table.folder.0.clone().into(),
            setup,
        }
    }

    /// Fails if the folder holds anything but this sweep.
    pub fn has_begun(&self) -> Result<bool> {
        self.table.folder.holds(&self.manifest)
    }

    /// Makes the folder, unless the scenario has a mistake that no parameter mends. Mending it would make this
    /// another sweep, which the folder would then refuse.
    pub fn begin(&self, device: &mut Device) -> Result<()> {
        let runs = &self.table.runs;
        if let Some(mistake) = device.find_mistake(runs.settings(0)) {
            // Perhaps only the first run's values are at fault. So it tries some others, and the file's own.
            let samples = SAMPLES.min(runs.len() - 1);
            let others = (1..=samples).map(|nth| runs.settings(nth * (runs.len() - 1) / samples));
            let own = RunSettings { run: 0, settings: runs.set.clone(), case: 0 };
            if others.chain([own]).all(|other| device.find_mistake(other).is_some()) {
                return Err(mistake);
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
        // They become pending first, so that no record lists a folder that is being written again.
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
            1 => progress.print("1 finished run has lost files, and runs again"),
            _ => progress.print(&format!("{damaged} finished runs have lost files, and run again")),
        }
        let names: Vec<_> = devices.iter().map(|device| device.name.as_str()).collect();
        progress.print(&format!("running {} of {} runs on {}", left.len(), runs.len(), names.join(" and ")));
        // Groups of one size, and as many for each device.
        let each = left.len().div_ceil(devices.len());
        let together = each.div_ceil(each.div_ceil(options.together));
        let queue = Queue::new(&left);
        let fatal_problem = OnceLock::new();
        RankRunner { sweep: self, queue, together, journal, history, inputs, progress, fatal_problem }.run(devices)?;
        if options.share.count > 1 { journal.publish() } else { Ok(()) }
    }

    /// The runs to do, and how many of them had finished and have lost files.
    fn runs_left(&self, options: &RankOptions, history: &History) -> (Vec<usize>, usize) {
        let mut left = Vec::new();
        let mut damaged = 0;
        for run in options.share.runs(history.records.len()) {
            let record = &history.records[run];
            let is_damaged = record.status == Status::Ok && !record.has_its_files(&self.table.folder.run(run));
            let is_retried = record.status.is_bad() && (options.retries_failed || record.deserves_another_try());
            if is_damaged || record.status == Status::Pending || is_retried {
                left.push(run);
            }
            damaged += usize::from(is_damaged);
        }
        (left, damaged)
    }
}
