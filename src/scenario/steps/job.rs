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
        StepRunner::new(&mut SpawnedScenario::new(self, &engine.world)?, Mode::Check, &mut RunContext::default())
            .all()
            .map(drop)
    }

    /// Checks, and gives the plan of each `run` step.
    pub fn plan(&self, engine: &mut Engine) -> Result<Vec<PlannedStep>> {
        StepRunner::new(&mut SpawnedScenario::new(self, &engine.world)?, Mode::Plan, &mut RunContext::default()).all()
    }

    /// Leaves the engine empty, for the next job.
    pub fn run(&self, engine: &mut Engine, context: &mut RunContext) -> Result<()> {
        let outcome = self.check_requirements(engine).and_then(|()| {
            let mut spawned = SpawnedScenario::new(self, &engine.world)?;
            StepRunner::dry_run(&mut spawned, context)?;
            StepRunner::new(&mut spawned, Mode::Run, context).all().map(drop)
        });
        let drained = engine.world.get_mut().gpu().and_then(|mut gpu| gpu.finish()).map_err(Problem::fault);
        match (outcome.and(drained), engine.check_log()) {
            (Err(mut problem), Err(messages)) => {
                problem.notes.extend(messages.notes);
                Err(problem)
            }
            (outcome, log) => outcome.and(log),
        }
    }
}
