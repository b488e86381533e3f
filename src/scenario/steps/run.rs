//! The `run` step.

use std::collections::VecDeque;

use bevy_ecs::entity::Entity;

use super::{Mode, Walk};
use crate::scenario::describe::find;
use crate::scenario::format::{Placed, Run};
use crate::scenario::plan::PlannedStep;
use crate::scenario::problem::{Cause, Problem, Result};
use crate::scenario::stage::mentions;
use crate::{Error, Gpu, Plan, Ticket, Timings};

/// A `run` step that is under way.
pub(super) struct Ticking<'a> {
    run: &'a Run,
    sequences: Vec<Entity>,
    ticks_left: u64,
    tickets: VecDeque<Ticket>,
    /// The first failure, which ends the step.
    error: Option<Error>,
}

impl Ticking<'_> {
    fn take_outcomes(&mut self) {
        while let Some(outcome) = self.tickets.front().and_then(Ticket::outcome) {
            self.error = self.error.take().or(outcome.err());
            self.tickets.pop_front();
        }
    }
}

impl<'a> Walk<'_, 'a> {
    pub(super) fn run(&mut self, run: &'a Run) -> Result<()> {
        let sequences = run.run.iter().map(|name| find("sequence", &self.stage.sequences, name).copied());
        let sequences = sequences.collect::<Result<Vec<_>>>()?;
        if run.error.is_none() {
            run.run.iter().zip(&sequences).try_for_each(|(name, &sequence)| self.check_live(name, sequence))?;
        }
        match self.mode {
            Mode::Rehearse => Ok(()),
            Mode::Check if run.error.is_some() || !self.checked.insert(sequences.clone()) => Ok(()),
            Mode::Check => self.gpu(|gpu| gpu.plan(&sequences)).map(drop),
            Mode::Plan => self.plan(run, &sequences),
            Mode::Run => {
                let ticks_left = run.ticks.unwrap_or(1);
                self.ticking = Some(Ticking { run, sequences, ticks_left, tickets: VecDeque::new(), error: None });
                Ok(())
            }
        }
    }

    pub(super) fn wants_tick(&self) -> bool {
        self.ticking.as_ref().is_some_and(|ticking| ticking.ticks_left > 0 && ticking.error.is_none())
    }

    pub(super) fn ask_for_runs(&mut self, gpu: &mut Gpu) {
        let Some(ticking) = &mut self.ticking else { return };
        match gpu.run_all(ticking.sequences.iter().copied()) {
            Ok(ticket) => ticking.tickets.push_back(ticket),
            Err(error) => ticking.error = Some(error),
        }
    }

    pub(super) fn count_tick(&mut self) -> Result<(), Error> {
        if self.trace.profile.is_some() {
            self.stage.gpu(|gpu| gpu.finish())?;
            self.add_timings();
        }
        if let Some(ticking) = &mut self.ticking {
            ticking.take_outcomes();
            ticking.ticks_left -= 1;
        }
        self.ticks += 1;
        self.trace.progress.iter().for_each(|bar| bar.inc(1));
        Ok(())
    }

    /// Ends the `run` step with an error of the whole world.
    pub(super) fn interrupt(&mut self, error: Error) {
        self.stage.device_failed.set(true);
        self.ticking.iter_mut().for_each(|ticking| _ = ticking.error.get_or_insert(error.clone()));
    }

    pub(super) fn end_run_if_over(&mut self) -> Result<()> {
        self.ticking.iter_mut().for_each(Ticking::take_outcomes);
        let is_over = !self.wants_tick();
        let Some(Ticking { run, error, .. }) = self.ticking.take_if(|_| is_over) else { return Ok(()) };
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
        let title = format!("run {} (line {})", names.join(", "), self.stage.job.document.line_of(self.step.start));
        self.plans.push(PlannedStep::new(title, &plan, |op| self.stage.name_of(op.sequence)));
        Ok(())
    }

    fn add_timings(&mut self) {
        let Some(Ticking { run, sequences, .. }) = &self.ticking else { return };
        let (mut world, mut operations) = (self.stage.world.borrow_mut(), Vec::new());
        for (name, &sequence) in run.run.iter().zip(sequences) {
            let timings = world.get_entity_mut(sequence).ok().and_then(|mut entity| entity.take::<Timings>());
            operations.extend(timings.unwrap_or_default().operations().iter().map(|op| (name.as_str(), op.clone())));
        }
        self.trace.profile.iter_mut().for_each(|profile| profile.add(self.ticks, &operations));
    }
}
