//! The ways in for callers: checking, planning or running one job, and running several together in one world.
//!
//! A sweep fills a [`JobGroup`], and then runs it once. A job that fails does not stop the others.

use std::collections::BTreeSet;
use std::path::PathBuf;

use tickgraph_systems::internal::GpuInternals;

use super::lockstep::in_lockstep;
use super::{Mode, StepRunner};
use crate::GpuWorld;
use crate::scenario::engine::Engine;
use crate::scenario::load::Job;
use crate::scenario::problem::{Problem, Result};
use crate::scenario::report::{PlannedStep, RunContext, RunOutput};
use crate::scenario::spawn::SpawnedScenario;

impl Job<'_> {
    /// Does all that needs no device.
    pub fn check(&self, engine: &mut Engine) -> Result<()> {
        let mut spawned = SpawnedScenario::new(self, &engine.world)?;
        StepRunner::new(&mut spawned, Mode::Check, &mut RunContext::default()).take_all().map(drop)
    }

    /// Checks, and gives the plan of each `run` step.
    pub fn plan(&self, engine: &mut Engine) -> Result<Vec<PlannedStep>> {
        let mut spawned = SpawnedScenario::new(self, &engine.world)?;
        StepRunner::new(&mut spawned, Mode::Plan, &mut RunContext::default()).take_all()
    }

    /// Runs the job, and leaves the engine empty and idle for the next. A message from the validation layer fails it.
    pub fn run(&self, engine: &mut Engine, context: &mut RunContext) -> Result<()> {
        let outcome = self.check_requirements(engine).and_then(|()| {
            let mut spawned = SpawnedScenario::new(self, &engine.world)?;
            StepRunner::dry_run(&mut spawned, context)?;
            StepRunner::new(&mut spawned, Mode::Run, context).take_all().map(drop)
        });
        let finished = engine.world.get_mut().gpu().and_then(|mut gpu| gpu.finish()).map_err(Problem::fault);
        match (outcome.and(finished), engine.check_log()) {
            (Err(mut problem), Err(messages)) => {
                problem.notes.extend(messages.notes);
                Err(problem)
            }
            (outcome, log) => outcome.and(log),
        }
    }
}

/// Why a job did not finish.
pub struct RunFailure {
    pub problem: Problem,
    /// Whether another job in its world may be to blame, as for a lack of memory or a lost device.
    pub is_shared: bool,
}

/// Jobs that are spawned, have passed a dry run, and wait to run.
pub struct JobGroup<'a> {
    engine: &'a Engine,
    /// Each job's number, as its caller knows it.
    members: Vec<(usize, SpawnedScenario<'a>)>,
    /// The data files that they read.
    data_files: BTreeSet<PathBuf>,
}

impl<'a> JobGroup<'a> {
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
    pub fn add_jobs(&mut self, jobs: impl IntoIterator<Item = (usize, &'a Job<'a>)>) -> Vec<(usize, RunFailure)> {
        // All are spawned before any is waited for.
        let mut started = Vec::new();
        for (number, job) in jobs {
            let mut spawned = SpawnedScenario::empty(job, &self.engine.world);
            let outcome = job.check_requirements(self.engine).and_then(|()| spawned.spawn());
            started.push((number, spawned, outcome));
        }
        let mut refused = Vec::new();
        for (number, mut spawned, outcome) in started {
            let mut context = RunContext { output: Some(RunOutput::default()), ..RunContext::default() };
            let ready = outcome.and_then(|()| spawned.check_ready());
            match ready.and_then(|()| StepRunner::dry_run(&mut spawned, &mut context)) {
                Ok(files) => {
                    self.data_files.extend(files);
                    self.members.push((number, spawned));
                }
                Err(problem) => refused.push((number, RunFailure { problem, is_shared: spawned.device_failed.get() })),
            }
        }
        refused
    }

    /// Runs the jobs. After each tick `progress` learns how many jobs' worth of ticks the unfinished ones have had.
    pub fn run(
        self,
        folder_of: impl Fn(usize) -> PathBuf,
        progress: impl Fn(f64),
        mut ended: impl FnMut(usize, RunOutput, Result<(), RunFailure>),
    ) {
        let (numbers, mut members): (Vec<_>, Vec<_>) = self.members.into_iter().unzip();
        let context = |&number| RunContext { output: Some(RunOutput::new(folder_of(number))), ..RunContext::default() };
        let mut contexts: Vec<_> = numbers.iter().map(context).collect();
        let runner = |(spawned, context)| StepRunner::new(spawned, Mode::Run, context);
        let mut runners: Vec<_> = members.iter_mut().zip(&mut contexts).map(runner).collect();
        // The validation layer does not say whose work it speaks of, so a message fails every job that ends after it.
        let mut messages = Ok(());
        in_lockstep(&mut runners, progress, |position, runner, outcome| {
            messages = messages.clone().and(self.engine.check_log());
            let is_shared = runner.spawned.device_failed.get() || messages.is_err();
            let outcome = outcome.and(messages.clone()).map_err(|problem| RunFailure { problem, is_shared });
            ended(numbers[position], runner.context.output.take().unwrap_or_default(), outcome);
        });
    }
}
