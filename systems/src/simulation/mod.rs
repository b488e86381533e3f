//! What a simulation needs around the tick: read-backs, mirrored components, a clock, and shaders that reload.
//!
//! It is a plugin on top of the core, which does not import it. Its systems run in [`Tick`] alone.

mod clock;
mod mirror;
mod readback;
mod reload;
mod rows_at_tick;
mod spare_buffers;

use bevy_ecs::prelude::*;
pub use clock::Clock;
pub(crate) use clock::ClockState;
pub use mirror::{Mirror, MirroredRows, RowOrder};
pub use readback::{Readback, ReadbackArrived};
pub(crate) use spare_buffers::SpareBuffers;

use crate::context::Context;
use crate::tick::InnerSystems::{Admit, CountTick, SplitSubmits};
use crate::tick::TickSystems::{Invalidate, Plan, Retire, Sync};
use crate::tick::{Mode, Tick, TickState, seeing_disabled};

pub(crate) fn install(world: &mut World) {
    world.init_resource::<SpareBuffers>();
    world.init_resource::<ClockState>();
    let systems = (
        clock::write_clock.run_if(clock::has_tensor).after(Retire).before(Invalidate),
        readback::read_back.in_set(Plan).after(Admit).before(SplitSubmits),
        end_tick.in_set(Sync).after(CountTick),
    );
    world.resource_mut::<Schedules>().add_systems(Tick, systems);
    if world.resource::<Context>().options.reload_shaders {
        let reload = seeing_disabled(world, reload::reload).after(Retire).before(Invalidate);
        world.resource_mut::<Schedules>().add_systems(Tick, reload);
    }
}

/// Moves the clock on, and frees the read-back buffers that a whole period has done without.
fn end_tick(state: Res<TickState>, mut clock: ResMut<ClockState>, mut spare: ResMut<SpareBuffers>) {
    if state.mode != Mode::Flush && !state.skipped {
        clock.clock.ticks += 1;
        clock.clock.time += clock.clock.step;
    }
    if state.shrinks_pools {
        spare.free_unused();
    }
}
