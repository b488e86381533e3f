//! The tick's number and time step, for shaders.

use bevy_ecs::prelude::{Entity, Resource, World};

use crate::tick::{Mode, Pass};
use crate::{Gpu, GpuWorld, Memory, Tensor};

/// A simulation's time. Ticks that are skipped do not move it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Clock {
    /// The ticks that have run.
    pub ticks: u64,
    /// The sum of their time steps.
    pub time: f64,
    /// The time step of the next tick.
    pub step: f64,
}

#[derive(Resource, Default)]
pub(crate) struct ClockState {
    pub clock: Clock,
    tensor: Option<Entity>,
    written: Option<[u32; 4]>,
}

impl ClockState {
    pub fn advance(&mut self) {
        self.clock.ticks += 1;
        self.clock.time += self.clock.step;
    }
}

impl Gpu<'_> {
    /// A tensor that holds the [`Clock`] as each tick starts, to bind to this block. New values cost
    /// no new recording.
    ///
    /// ```glsl
    /// layout(binding = 0) uniform Clock { uint tick; float time; float step; };
    /// ```
    pub fn clock_tensor(&mut self) -> Entity {
        let known = self.world.resource::<ClockState>().tensor;
        known.filter(|&tensor| self.world.get::<Tensor>(tensor).is_some()).unwrap_or_else(|| {
            let tensor = Tensor::zeros::<[u32; 4]>(1).with_memory(Memory::DeviceOnly).named("tickgraph clock");
            let tensor = self.world.spawn(tensor).id();
            let mut state = self.world.resource_mut::<ClockState>();
            (state.tensor, state.written) = (Some(tensor), None);
            tensor
        })
    }

    /// Whether `entity` is the [`clock_tensor`](Self::clock_tensor).
    #[doc(hidden)]
    pub fn is_clock(&self, entity: Entity) -> bool {
        self.world.resource::<ClockState>().tensor == Some(entity)
    }

    /// The simulation's time, to read or to set. Set its `step` for the ticks to come.
    pub fn clock(&mut self) -> &mut Clock {
        &mut self.world.resource_mut::<ClockState>().into_inner().clock
    }
}

/// Writes the clock, unless a tick that was skipped has written the same.
pub(crate) fn write_clock(world: &mut World) {
    let &ClockState { clock, tensor: Some(tensor), written } = world.resource() else { return };
    let values = [clock.ticks as u32, (clock.time as f32).to_bits(), (clock.step as f32).to_bits(), 0];

    if world.resource::<Pass>().mode != Mode::Catchup && written != Some(values) {
        // It fails only if the user has despawned the tensor or the device is lost, and both show elsewhere.
        let _ = world.gpu().and_then(|mut gpu| gpu.write(tensor, &[values]));
        world.resource_mut::<ClockState>().written = Some(values);
    }
}
