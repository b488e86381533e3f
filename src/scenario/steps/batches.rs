//! Reads the tuner's output after each tick that makes a batch of it. The device is idle by then.

use bevy_ecs::entity::Entity;

use super::StepRunner;
use crate::scenario::report::Batch;
use crate::{Error, Program};

impl StepRunner<'_, '_> {
    /// After a tick in which these `sequences` ran, and which the profile has counted.
    pub(super) fn take_batch(&mut self, sequences: &[Entity]) -> Result<(), Error> {
        let (Some(batches), Some(profile)) = (&mut self.context.batches, &self.context.profile) else { return Ok(()) };
        let output = self.spawned.tensors[&batches.output].entity;
        let world = self.spawned.world.borrow();
        let programs = || sequences.iter().filter_map(|&sequence| world.get::<Program>(sequence));
        let writes = programs().any(|program| program.writes().contains(&output));
        let reads = programs().any(|program| program.reads().contains(&output));
        drop(world);

        let dispatches = batches.convolutions.iter().map(|name| profile.runs_of(name)).sum();
        if writes && batches.wants(dispatches, reads) {
            let output = self.spawned.read_numbers(&batches.output)?;
            let labels = batches.labels.as_ref().map(|name| self.spawned.read_numbers(name)).transpose()?;
            batches.add(Batch { output, labels }, dispatches);
        }
        Ok(())
    }
}
