//! The `run` step.
//!
//! In a real run the step only becomes an [`ActiveRun`]. `lockstep` then calls the other methods here, tick by tick.

use std::collections::VecDeque;

use bevy_ecs::entity::Entity;

use super::{Mode, StepRunner};
use crate::scenario::format::{Placed, Run};
use crate::scenario::problem::{Cause, Problem, Result};
use crate::scenario::report::{PlannedStep, StepPlace};
use crate::scenario::spawn::{find, mentions};
use crate::{Error, Gpu, Plan, Ticket, Timings};

/// A `run` step that is under way.
pub(super) struct ActiveRun<'a> {
    run: &'a Run,
    sequences: Vec<Entity>,
    ticks_left: u64,
    /// One for each tick whose outcome is not known yet, oldest first.
    tickets: VecDeque<Ticket>,
    /// The first failure, which ends the step.
    error: Option<Error>,
}

impl ActiveRun<'_> {
    /// Drops the tickets that have ended, and keeps the first error among them.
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
            // A run that should fail cannot be checked, and one that has been checked need not be again.
            Mode::Check if run.error.is_some() || !self.state.checked.insert(sequences.clone()) => Ok(()),
            Mode::Check => self.gpu(|gpu| gpu.plan(&sequences)).map(drop),
            Mode::Plan => self.plan(run, &sequences),
            Mode::Run => {
                self.write_unsaved_before(&sequences, run.ticks.unwrap_or(1))?;
                let ticks_left = run.ticks.unwrap_or(1);
                let active_run = ActiveRun { run, sequences, ticks_left, tickets: VecDeque::new(), error: None };
                self.state.active_run = Some(active_run);
                Ok(())
            }
        }
    }

    pub(super) fn wants_tick(&self) -> bool {
        self.state.active_run.as_ref().is_some_and(|active_run| active_run.ticks_left > 0 && active_run.error.is_none())
    }

    /// Whether the step has more than one tick in all.
    pub(super) fn repeats_tick(&self) -> bool {
        self.state.active_run.as_ref().is_some_and(|active_run| active_run.run.ticks.is_some_and(|ticks| ticks > 1))
    }

    /// Asks for one tick's runs of the step's sequences.
    pub(super) fn ask_for_runs(&mut self, gpu: &mut Gpu) {
        let written = self.write_clock_with(gpu);
        let Some(active_run) = &mut self.state.active_run else { return };
        match written.and_then(|()| gpu.run_all(active_run.sequences.iter().copied())) {
            Ok(ticket) => active_run.tickets.push_back(ticket),
            Err(error) => active_run.error = Some(error),
        }
    }

    /// After each tick. A profile waits for the device, since the next tick would replace this one's timings.
    pub(super) fn count_tick(&mut self) -> Result<(), Error> {
        if self.context.profile.is_some() {
            self.spawned.gpu(|gpu| gpu.finish())?;
            self.add_timings();
        }
        if let Some(active_run) = &mut self.state.active_run {
            active_run.take_outcomes();
            active_run.ticks_left -= 1;
            if self.context.batches.is_some() && active_run.error.is_none() {
                let sequences = active_run.sequences.clone();
                self.take_batch(&sequences)?;
            }
        }
        self.state.ticks += 1;
        self.move_clock_on();
        if let Some(bar) = &self.context.progress {
            bar.inc(1);
        }
        Ok(())
    }

    /// Ends the `run` step with an error of the whole world.
    pub(super) fn interrupt(&mut self, error: &Error) {
        self.spawned.device_failed.set(true);
        if let Some(active_run) = &mut self.state.active_run {
            active_run.error.get_or_insert_with(|| error.clone());
        }
    }

    /// Ends the `run` step, if it has had all its ticks or has failed. No work may be under way.
    pub(super) fn end_run_if_over(&mut self) -> Result<()> {
        let Some(active_run) = &mut self.state.active_run else { return Ok(()) };
        active_run.take_outcomes();
        let is_over = !self.wants_tick();
        let Some(ActiveRun { run, error, .. }) = self.state.active_run.take_if(|_| is_over) else { return Ok(()) };
        match &run.error {
            None => error.map_or(Ok(()), |error| Err(self.fault(&error))),
            Some(text) => self.check_error("the run", text, error.as_ref()),
        }?;
        self.write_clock()
    }

    /// Fails unless `error` mentions the `text` that the scenario expects. A missing feature stays a reason to skip.
    pub(super) fn check_error(&self, subject: &str, text: &Placed<String>, error: Option<&Error>) -> Result<()> {
        let expected = format!("expected an error with {:?}", text.value);
        let unmet = |what| Problem::new(Cause::Unmet, format!("{expected}, but {subject} {what}"));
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
        let line = self.spawned.job.document.line_of(self.state.step.start);
        let title = format!("run {} (line {line})", names.join(", "));
        let place = StepPlace { title, offset: self.state.step.start, times: self.cursor.times() };
        self.state.plans.push(PlannedStep::new(place, plan, |op| self.spawned.name_of(op.sequence)));
        Ok(())
    }

    /// Moves the last tick's timings from the sequences to the profile.
    fn add_timings(&mut self) {
        let (Some(active_run), Some(profile)) = (&self.state.active_run, &mut self.context.profile) else { return };
        let mut world = self.spawned.world.borrow_mut();
        let mut operations = Vec::new();
        for (name, &sequence) in active_run.run.run.iter().zip(&active_run.sequences) {
            let timings = world.get_entity_mut(sequence).ok().and_then(|mut entity| entity.take::<Timings>());
            operations.extend(timings.unwrap_or_default().operations().iter().map(|op| (name.as_str(), op.clone())));
        }
        profile.add(self.state.ticks, &operations);
    }
}
