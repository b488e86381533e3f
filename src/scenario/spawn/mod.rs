//! A job becomes entities in a world.
//!
//! Tensors come first, since algorithms bind them. A tensor of structs takes its layout from a shader (`structs`), and
//! an operator's output may take its shape from the operator (`outputs`). Then `describe` makes the algorithms and
//! sequences. [`SpawnedScenario`] owns all these entities, and despawns them when it is dropped.

mod clock;
mod describe;
mod diagnose;
mod headers;
mod interfaces;
mod outputs;
mod resources;
mod spawned;
mod structs;
mod tensors;

use std::cell::RefCell;

use bevy_ecs::world::World;
pub use clock::{clock_words, time_step};
pub use describe::find;
pub use spawned::{SpawnedScenario, SpawnedTensor, mentions};

use super::format::Literal;
use super::load::Job;
use super::problem::{At, Result};
use crate::Pipeline;
use spawned::Entities;
use structs::struct_layouts;

impl<'a> SpawnedScenario<'a> {
    /// Spawns everything, and waits until it is ready.
    pub fn new(job: &'a Job<'a>, world: &'a RefCell<World>) -> Result<Self> {
        let mut spawned = Self::empty(job, world);
        spawned.spawn()?;
        spawned.check_ready()?;
        Ok(spawned)
    }

    /// Waits until everything is ready, and refuses a scenario with a mistake that shows by then.
    pub fn check_ready(&self) -> Result<()> {
        self.check_statuses()?;
        for (name, spec) in &self.job.scenario.algorithms {
            let Some(Literal::Table(keys)) = spec.bind.as_ref().map(|bind| &bind.value) else { continue };
            let used = self.world.borrow().get::<Pipeline>(self.algorithms[name.as_str()]).map(Pipeline::bindings);
            // Each binding that is used has a key, so only further keys can repeat one.
            if used.is_some_and(|used| (1..keys.len()).contains(&used.len())) {
                interfaces::check_keys(self, name, spec).at(name.span())?;
            }
        }
        Ok(())
    }

    /// Spawns every entity, and does not wait for shaders to compile.
    pub fn spawn(&mut self) -> Result<()> {
        let scenario = &self.job.scenario;
        let mut layouts = struct_layouts(self)?;
        let mut unshaped = Entities::new();
        let entities = self.reserve(&scenario.tensors);
        for (name, spec) in &scenario.tensors {
            let layout = layouts.remove(name.as_str());
            if let Some(clock) = &spec.clock {
                self.declare_clock(name, spec, time_step(&clock.step)?, entities[name.as_str()]).at(name.span())?;
            } else if layout.is_none() && spec.shape.is_none() && matches!(spec.source(), Ok(None)) {
                unshaped.insert(name.to_string(), entities[name.as_str()]);
            } else {
                self.declare(name, spec, entities[name.as_str()], layout).at(name.span())?;
            }
        }
        outputs::infer(self, unshaped)?;

        // All entities exist before any is described, since a sequence may come `after` a later one.
        self.algorithms = self.reserve(&scenario.algorithms);
        self.sequences = self.reserve(&scenario.sequences);
        for (name, spec) in &scenario.algorithms {
            self.insert(self.algorithms[name.as_str()], self.algorithm(name, spec).at(name.span())?);
        }
        for (name, spec) in &scenario.sequences {
            self.insert(self.sequences[name.as_str()], self.sequence(name, spec).at(name.span())?);
        }
        Ok(())
    }
}
