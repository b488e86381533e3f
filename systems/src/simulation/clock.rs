//! The tick's number and time step, for shaders.

use bevy_ecs::prelude::*;

use crate::tick::{Mode, TickState};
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
    pub tensor: Option<Entity>,
    /// What the tensor holds.
    written: Option<[u32; 4]>,
}

impl Gpu<'_> {
    /// A tensor that holds the [`Clock`] as each tick starts, to bind to this block. New values cost
    /// no new recording.
    ///
    /// ```glsl
    /// layout(binding = 0) uniform Clock { uint tick; float time; float step; };
    /// ```
    pub fn clock_tensor(&mut self) -> Entity {
        if let Some(known) = self.world.resource::<ClockState>().tensor
            && self.world.get::<Tensor>(known).is_some()
        {
            return known;
        }
        let tensor = Tensor::zeros::<[u32; 4]>(1).with_memory(Memory::DeviceOnly).named("tickgraph clock");
        let tensor = self.world.spawn(tensor).id();
        let mut state = self.world.resource_mut::<ClockState>();
        *state = ClockState { tensor: Some(tensor), written: None, ..*state };
        tensor
    }

    /// The simulation's time, to read or to set. Set its `step` for the ticks to come.
    pub fn clock(&mut self) -> &mut Clock {
        &mut self.world.resource_mut::<ClockState>().into_inner().clock
    }
}

pub(super) fn has_tensor(state: Res<ClockState>) -> bool {
    state.tensor.is_some()
}

/// Writes the clock, unless a tick that was skipped has written the same.
///
/// It takes the whole world to write through [`Gpu`]. A command would put a sync point in every tick, clock or not.
pub(super) fn write_clock(world: &mut World) {
    let is_tick = world.resource::<TickState>().mode != Mode::Flush;
    let mut state = world.resource_mut::<ClockState>();
    let ClockState { clock, tensor: Some(tensor), written } = *state else { return };
    let values = [clock.ticks as u32, (clock.time as f32).to_bits(), (clock.step as f32).to_bits(), 0];
    if is_tick && written != Some(values) {
        state.written = Some(values);
        // It fails only if the user has despawned the tensor or the device is lost, and both show elsewhere.
        let _ = world.gpu().and_then(|mut gpu| gpu.write(tensor, &[values]));
    }
}
