//! The `run` step.

use std::collections::VecDeque;

use bevy_ecs::entity::Entity;

use super::{Mode, Walk};
use crate::scenario::describe::find;
use crate::scenario::format::{Placed, Run};
use crate::scenario::plan::PlannedStep;
use crate::scenario::problem::{Cause, Problem, Result};
use crate::scenario::stage::mentions;
use crate::{Error, GpuWorld, Plan, Ticket, Timings};

impl Walk<'_, '_> {
    pub(super) fn run(&mut self, run: &Run) -> Result<()> {
        let sequences = run.run.iter().map(|name| find("sequence", &self.stage.sequences, name).copied());
        let sequences = sequences.collect::<Result<Vec<_>>>()?;
        if run.error.is_none() {
            run.run.iter().zip(&sequences).try_for_each(|(name, &sequence)| self.check_live(name, sequence))?;
        }
        match self.mode {
            Mode::Rehearse => Ok(()),
            Mode::Plan => self.plan(run, &sequences),
            Mode::Run => {
                let outcome = self.tick(run, &sequences);
                // The rest of a failed run must end before the next step.
                let outcome = outcome.and(self.stage.gpu(|gpu| gpu.finish()));
                match (&run.error, outcome) {
                    (None, outcome) => outcome.map_err(|error| self.fault(&error)),
                    (Some(text), outcome) => self.check_error("the run", text, outcome.err().as_ref()),
                }
            }
        }
    }

    pub(super) fn check_error(&self, subject: &str, text: &Placed<String>, error: Option<&Error>) -> Result<()> {
        let unmet =
            |what| Problem::new(Cause::Unmet, format!("expected an error with {:?}, but {subject} {what}", text.value));
        match error {
            Some(error) if mentions(error, text) => Ok(()),
            Some(error) if self.fault(error).cause == Cause::Unsupported => Err(self.fault(error)),
            Some(error) => Err(unmet("had another").note(error).at(text.span())),
            None => Err(unmet("had none").at(text.span())),
        }
    }

    fn plan(&mut self, run: &Run, sequences: &[Entity]) -> Result<()> {
        let plan = match self.gpu(|gpu| gpu.plan(sequences)) {
            Err(_) if run.error.is_some() => Plan::default(),
            plan => plan?,
        };
        let names: Vec<_> = run.run.iter().map(|name| name.as_str()).collect();
        let title = format!("run {} (line {})", names.join(", "), self.stage.job.document.line_of(self.step.start));
        self.plans.push(PlannedStep::new(title, &plan, |op| self.stage.name_of(op.sequence)));
        Ok(())
    }

    /// The host stays a few ticks ahead of the device, and stops at the first failure that it sees.
    fn tick(&mut self, run: &Run, sequences: &[Entity]) -> Result<(), Error> {
        let mut tickets = VecDeque::<Ticket>::new();
        for _ in 0..run.ticks.unwrap_or(1) {
            let mut gpu = self.stage.world.gpu()?;
            for &sequence in sequences {
                tickets.push_back(gpu.run(sequence)?);
            }
            gpu.tick_waiting()?;
            if self.trace.profile.is_some() {
                gpu.finish()?;
                self.add_timings(run, sequences);
            }
            while let Some(outcome) = tickets.front().and_then(Ticket::outcome) {
                outcome?;
                tickets.pop_front();
            }
            self.ticks += 1;
            self.trace.progress.iter().for_each(|bar| bar.inc(1));
        }
        self.stage.world.gpu()?.finish()?;
        tickets.iter().filter_map(Ticket::outcome).collect()
    }

    fn add_timings(&mut self, run: &Run, sequences: &[Entity]) {
        let mut operations = Vec::new();
        for (name, &sequence) in run.run.iter().zip(sequences) {
            let timings =
                self.stage.world.get_entity_mut(sequence).ok().and_then(|mut entity| entity.take::<Timings>());
            operations.extend(timings.unwrap_or_default().operations().iter().map(|op| (name.as_str(), op.clone())));
        }
        self.trace.profile.iter_mut().for_each(|profile| profile.add(self.ticks, &operations));
    }
}
