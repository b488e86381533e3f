//! The `run` step.

use std::collections::VecDeque;

use bevy_ecs::entity::Entity;

use super::{Mode, StepRunner};
use crate::scenario::format::{Placed, Run};
use crate::scenario::problem::{Cause, Problem, Result};
use crate::scenario::report::PlannedStep;
use crate::scenario::spawn::{find, mentions};
use crate::{Error, Gpu, Plan, Ticket, Timings};

/// A `run` step that is under way.
pub(super) struct ActiveRun<'a> {
    run: &'a Run,
    sequences: Vec<Entity>,
    ticks_left: u64,
    tickets: VecDeque<Ticket>,
    /// The first failure, which ends the step.
    error: Option<Error>,
}

impl ActiveRun<'_> {
    fn take_outcomes(&mut self) {
        while let Some(outcome) = self.tickets.front().and_then(Ticket::outcome) {
            self.error = self.error.take().or(outcome.err());
            self.tickets.pop_front();
        }
    }
}

impl<'a> StepRunner<'_, 'a> {
    pub(super) fn run(&mut self, run: &'a Run) -> Result<()> {
        let sequences = run.run.iter().map(|name| find("sequence", &self.spawned.sequences, name).copied());
        let sequences = sequences.collect::<Result<Vec<_>>>()?;
        if run.error.is_none() {
            run.run.iter().zip(&sequences).try_for_each(|(name, &sequence)| self.check_live(name, sequence))?;
        }
        match self.mode {
            Mode::DryRun => Ok(()),
            Mode::Check if run.error.is_some() || !self.checked.insert(sequences.clone()) => Ok(()),
            Mode::Check => self.gpu(|gpu| gpu.plan(&sequences)).map(drop),
            Mode::Plan => self.plan(run, &sequences),
            Mode::Run => {
                let ticks_left = run.ticks.unwrap_or(1);
                self.active_run = Some(ActiveRun { run, sequences, ticks_left, tickets: VecDeque::new(), error: None });
                Ok(())
            }
        }
    }

    pub(super) fn wants_tick(&self) -> bool {
        self.active_run.as_ref().is_some_and(|active_run| active_run.ticks_left > 0 && active_run.error.is_none())
    }

    pub(super) fn ask_for_runs(&mut self, gpu: &mut Gpu) {
        let Some(active_run) = &mut self.active_run else { return };
        match gpu.run_all(active_run.sequences.iter().copied()) {
            Ok(ticket) => active_run.tickets.push_back(ticket),
            Err(error) => active_run.error = Some(error),
        }
    }

    pub(super) fn count_tick(&mut self) -> Result<(), Error> {
        if self.context.profile.is_some() {
            self.spawned.gpu(|gpu| gpu.finish())?;
            self.add_timings();
        }
        if let Some(active_run) = &mut self.active_run {
            active_run.take_outcomes();
            active_run.ticks_left -= 1;
        }
        self.ticks += 1;
        self.context.progress.iter().for_each(|bar| bar.inc(1));
        Ok(())
    }

    /// Ends the `run` step with an error of the whole world.
    pub(super) fn interrupt(&mut self, error: Error) {
        self.spawned.device_failed.set(true);
        self.active_run.iter_mut().for_each(|active_run| _ = active_run.error.get_or_insert(error.clone()));
    }

    pub(super) fn end_run_if_over(&mut self) -> Result<()> {
        self.active_run.iter_mut().for_each(ActiveRun::take_outcomes);
        let is_over = !self.wants_tick();
        let Some(ActiveRun { run, error, .. }) = self.active_run.take_if(|_| is_over) else { return Ok(()) };
        match &run.error {
            None => error.map_or(Ok(()), |error| Err(self.fault(&error))),
            Some(text) => self.check_error("the run", text, error.as_ref()),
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
        let title = format!("run {} (line {})", names.join(", "), self.spawned.job.document.line_of(self.step.start));
        self.plans.push(PlannedStep::new(title, &plan, |op| self.spawned.name_of(op.sequence)));
        Ok(())
    }

    fn add_timings(&mut self) {
        let Some(ActiveRun { run, sequences, .. }) = &self.active_run else { return };
        let (mut world, mut operations) = (self.spawned.world.borrow_mut(), Vec::new());
        for (name, &sequence) in run.run.iter().zip(sequences) {
            let timings = world.get_entity_mut(sequence).ok().and_then(|mut entity| entity.take::<Timings>());
            operations.extend(timings.unwrap_or_default().operations().iter().map(|op| (name.as_str(), op.clone())));
        }
        self.context.profile.iter_mut().for_each(|profile| profile.add(self.ticks, &operations));
    }
}
