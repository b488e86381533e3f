//! Several jobs in one world, which run together.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::engine::Engine;
use super::harvest::Harvest;
use super::job::Job;
use super::problem::{Problem, Result};
use super::stage::Stage;
use super::steps::{Mode, Walk, in_lockstep};
use super::trace::Trace;
use crate::GpuWorld;

/// Why a job did not finish.
pub struct Setback {
    pub problem: Problem,
    /// Whether another job in its world may be to blame, as for a lack of memory or a lost device.
    pub is_shared: bool,
}

pub struct Group<'a> {
    engine: &'a Engine,
    /// Each job's number, as its caller knows it.
    members: Vec<(usize, Stage<'a>)>,
    /// The data files that they read.
    data_files: BTreeSet<PathBuf>,
}

impl<'a> Group<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        Self { engine, members: Vec::new(), data_files: BTreeSet::new() }
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// The device memory that the jobs hold.
    pub fn bytes(&self) -> u64 {
        self.engine.world.borrow_mut().gpu().map_or(0, |mut gpu| gpu.memory_usage().bytes)
    }

    /// The data, shader and include files that the jobs read.
    pub fn inputs(&self) -> BTreeSet<PathBuf> {
        let shaders = self.engine.world.borrow_mut().gpu().map(|gpu| gpu.shader_files()).unwrap_or_default();
        self.data_files.iter().cloned().chain(shaders).collect()
    }

    /// Sets the jobs up, compiling their shaders side by side, and gives those that cannot start.
    pub fn admit(&mut self, jobs: impl IntoIterator<Item = (usize, &'a Job<'a>)>) -> Vec<(usize, Setback)> {
        let spawn = |(number, job): (usize, &'a Job<'a>)| {
            let mut stage = Stage::empty(job, &self.engine.world);
            (number, job.check_requirements(self.engine).and_then(|()| stage.spawn()), stage)
        };
        let (spawned, mut refused) = (jobs.into_iter().map(spawn).collect::<Vec<_>>(), Vec::new());
        for (number, outcome, mut stage) in spawned {
            let mut trace = Trace { harvest: Some(Harvest::default()), ..Trace::default() };
            match outcome.and_then(|()| stage.check_ready()).and_then(|()| Walk::rehearse(&mut stage, &mut trace)) {
                Ok(files) => {
                    self.data_files.extend(files);
                    self.members.push((number, stage));
                }
                Err(problem) => refused.push((number, Setback { problem, is_shared: stage.device_failed.get() })),
            }
        }
        refused
    }

    /// Runs the jobs. After each tick `progress` learns how many jobs' worth of ticks the unfinished ones have had.
    pub fn run(
        mut self,
        folder_of: impl Fn(usize) -> PathBuf,
        progress: impl Fn(f64),
        mut ended: impl FnMut(usize, Harvest, Result<(), Setback>),
    ) {
        let numbers: Vec<_> = self.members.iter().map(|(number, _)| *number).collect();
        let trace = |&number| Trace { harvest: Some(Harvest::new(folder_of(number))), ..Trace::default() };
        let mut traces: Vec<_> = numbers.iter().map(trace).collect();
        let mut walks: Vec<_> = self
            .members
            .iter_mut()
            .zip(&mut traces)
            .map(|((_, stage), trace)| Walk::new(stage, Mode::Run, trace))
            .collect();
        // The validation layer does not say whose work it speaks of.
        let mut messages = Ok(());
        in_lockstep(
            &mut walks,
            |live| progress(live.iter().map(|(_, walk)| walk.share_done()).sum()),
            |position, walk, outcome| {
                messages = messages.clone().and(self.engine.check_log());
                let is_shared = walk.stage.device_failed.get() || messages.is_err();
                let outcome = outcome.and(messages.clone()).map_err(|problem| Setback { problem, is_shared });
                ended(numbers[position], walk.trace.harvest.take().unwrap_or_default(), outcome);
            },
        );
    }
}
