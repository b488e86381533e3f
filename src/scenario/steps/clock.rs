//! Keeps a scenario's clock, which each tick of its `run` steps moves on.
//!
//! The clock's tensor, if there is one, holds the clock as each tick starts, and whenever another step is taken.

use super::{Mode, StepRunner};
use crate::scenario::format::{Name, Placed};
use crate::scenario::problem::{Result, refuse};
use crate::scenario::spawn::{clock_words, find, time_step};
use crate::{Error, Gpu};

impl StepRunner<'_, '_> {
    pub(super) fn move_clock_on(&mut self) {
        let clock = &mut self.state.clock;
        // A checkpoint may have brought any count.
        clock.ticks = clock.ticks.wrapping_add(1);
        clock.time += clock.step;
    }

    /// Writes the clock to its tensor. It is for callers that hold the world already.
    pub(super) fn write_clock_with(&self, gpu: &mut Gpu) -> Result<(), Error> {
        match self.spawned.clock.filter(|(tensor, _)| !self.state.destroyed.contains(tensor)) {
            Some((tensor, _)) => gpu.write(tensor, &[clock_words(&self.state.clock)]),
            None => Ok(()),
        }
    }

    pub(super) fn write_clock(&self) -> Result<()> {
        if self.mode != Mode::Run || self.spawned.clock.is_none() {
            return Ok(());
        }
        self.spawned.gpu(|gpu| self.write_clock_with(gpu)).map_err(|error| self.fault(&error))
    }

    /// The `change` step with `step`.
    pub(super) fn change_time_step(&mut self, name: &Name, step: &Placed<f64>) -> Result<()> {
        let entity = find("tensor", &self.spawned.tensors, name)?.entity;
        if !self.spawned.is_clock(entity) {
            refuse!(at name.span(), "`{name}` is not the clock, so it has no `step` to change");
        }
        self.check_live(name, entity)?;
        self.state.clock.step = time_step(step)?;
        self.write_clock()
    }

    /// The next tick would undo a write to the clock's tensor, and needs its size.
    pub(super) fn check_not_clock(&self, name: &Name) -> Result<()> {
        if self.spawned.tensors.get(name.as_str()).is_some_and(|tensor| self.spawned.is_clock(tensor.entity)) {
            refuse!(at name.span(), "`{name}` is the clock, which cannot be written or resized; `change` its `step`");
        }
        Ok(())
    }
}
