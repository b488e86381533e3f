//! The tensor in which shaders see a scenario's clock.
//!
//! The engine has one clock for each world, and the runs of a sweep share a world. So a scenario has a clock of its
//! own, whose tensor has the same bytes as [`Gpu::clock_tensor`](crate::Gpu::clock_tensor).

use bevy_ecs::entity::Entity;
use tickgraph_shader::Scalar;

use super::spawned::{SpawnedScenario, SpawnedTensor};
use crate::scenario::format::{self, Placed};
use crate::scenario::problem::{Result, refuse};
use crate::scenario::values::{Layout, Leaf};
use crate::{Clock, DType, Tensor};

/// The members of the block `Clock`, and its padding.
pub type ClockWords = [u32; 4];

pub fn clock_words(clock: &Clock) -> ClockWords {
    [clock.ticks as u32, (clock.time as f32).to_bits(), (clock.step as f32).to_bits(), 0]
}

/// Refuses a time step that shaders would not see as a finite number.
pub fn time_step(step: &Placed<f64>) -> Result<f64> {
    if !(step.value as f32).is_finite() {
        refuse!(at step.span(), "the clock's `step` is {:e}, and must be within ±{:e}", step.value, f32::MAX);
    }
    Ok(step.value)
}

impl SpawnedScenario<'_> {
    /// Makes a reserved entity the clock's tensor.
    pub(super) fn declare_clock(&mut self, name: &str, spec: &format::Tensor, step: f64, entity: Entity) -> Result<()> {
        if let Some((other, _)) = self.clock {
            refuse!("`{}` and `{name}` are both clocks, and a scenario has only one", self.name_of(other));
        }
        let has_type = spec.dtype.is_some() || spec.image.is_some() || spec.packed.is_some() || spec.normalized;
        if has_type || spec.shape.is_some() || spec.memory != format::Memory::default() || spec.source()?.is_some() {
            refuse!("`{name}` is the clock, so it takes no key but `clock`");
        }
        let mut clock = Clock::default();
        clock.step = step;
        let leaves = [("tick", 0, Scalar::U32), ("time", 4, Scalar::F32), ("step", 8, Scalar::F32)];
        let leaves =
            leaves.map(|(path, offset, scalar)| Leaf { path: path.to_owned(), wrapped_path: None, offset, scalar });
        let layout =
            Layout { dtype: DType::of::<ClockWords>(), leaves: leaves.into(), runtime_array: None, declared: None };
        self.insert(entity, Tensor::new(&[clock_words(&clock)]).named(name.to_owned()));
        self.tensors.insert(name.to_owned(), SpawnedTensor { entity, layout, shape: vec![1], is_scratch: false });
        self.clock = Some((entity, clock));
        Ok(())
    }

    pub fn is_clock(&self, entity: Entity) -> bool {
        self.clock.is_some_and(|(tensor, _)| tensor == entity)
    }
}
