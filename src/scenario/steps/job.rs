//! The three things that can be done with a job on its own: check it, plan it and run it.

use super::{Mode, StepRunner};
use crate::GpuWorld;
use crate::scenario::engine::Engine;
use crate::scenario::load::Job;
use crate::scenario::problem::{Problem, Result};
use crate::scenario::report::{PlannedStep, RunContext};
use crate::scenario::spawn::SpawnedScenario;

impl Job<'_> {
    /// Does all that needs no device.
    pub fn check(&self, engine: &mut Engine) -> Result<()> {
        let mut spawned = SpawnedScenario::new(self, &engine.world)?;
        StepRunner::new(&mut spawned, Mode::Check, &mut RunContext::default()).take_all().map(drop)
    }

    /// Checks, and gives the plan of each `run` step.
    pub fn plan(&self, engine: &mut Engine) -> Result<Vec<PlannedStep>> {
        StepRunner::new(&mut SpawnedScenario::new(self, &engine.world)?, Mode::Plan, &mut RunContext::default())
            .take_all()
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
