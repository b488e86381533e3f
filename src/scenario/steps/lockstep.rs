//! Takes the steps of several runners in one world, so that their runs share ticks and their reads share a wait.

use std::cell::RefCell;

use bevy_ecs::world::World;
use tickgraph_systems::internal::{GpuInternals, next_wait, restart_reported_ticks};

use super::StepRunner;
use crate::scenario::problem::Result;
use crate::{Error, GpuWorld, Sequence};

/// Tells `ended` of each runner as soon as it ends, with its position. After each tick, `progress` gets the sum of the
/// shares of their ticks that the others have had.
pub fn in_lockstep<'w, 'a>(
    runners: &mut [StepRunner<'w, 'a>],
    progress: impl Fn(f64),
    mut ended: impl FnMut(usize, &mut StepRunner<'w, 'a>, Result<()>),
) {
    // An engine serves one scenario after another, and each counts its own ticks.
    if let Some(runner) = runners.first() {
        restart_reported_ticks(&runner.spawned.world.borrow());
    }
    let mut live: Vec<_> = runners.iter_mut().enumerate().collect();
    loop {
        live.retain_mut(|(position, runner)| {
            let outcome = runner.advance();
            let goes_on = outcome.is_ok() && runner.state.active_run.is_some();
            if !goes_on {
                ended(*position, runner, outcome);
            }
            goes_on
        });
        let Some(world) = live.first().map(|(_, runner)| runner.spawned.world) else { return };
        // The host stays a few ticks ahead of the device, until some runner needs to go on to another step.
        let mut outcome = Ok(());
        while outcome.is_ok() && live.iter().all(|(_, runner)| runner.wants_tick()) {
            outcome = tick(world, &mut live).and_then(|()| live.iter_mut().try_for_each(|(_, it)| it.count_tick()));
            progress(live.iter().map(|(_, runner)| runner.share_done()).sum());
        }
        if let Err(error) = outcome.and(finish(world, &live)) {
            for (_, runner) in &mut live {
                runner.interrupt(&error);
            }
        }
    }
}

/// Asks for the runs of every runner, and ticks once.
fn tick(world: &RefCell<World>, live: &mut [(usize, &mut StepRunner)]) -> Result<(), Error> {
    // A host that is slower than the device never blocks, and must notice an interrupt too.
    next_wait(std::time::Duration::ZERO)?;
    let mut world = world.borrow_mut();
    let mut gpu = world.gpu()?;
    for (_, runner) in live.iter_mut() {
        runner.ask_for_runs(&mut gpu);
    }
    // A fused pipeline takes longer to build than it saves in one tick.
    if live.iter().any(|(_, runner)| runner.repeats_tick()) { gpu.tick_repeating() } else { gpu.tick_waiting() }
}

/// Waits for the device, and in the same wait fetches what the next steps will read.
fn finish(world: &RefCell<World>, live: &[(usize, &mut StepRunner)]) -> Result<(), Error> {
    let stopping = live.iter().filter(|(_, runner)| !runner.wants_tick());
    let views: Vec<_> = stopping.flat_map(|(_, runner)| runner.next_reads()).collect();
    let mut world = world.borrow_mut();
    if views.is_empty() {
        return world.gpu()?.finish();
    }
    let download = world.spawn(Sequence::new().download(views)).id();
    // Its own outcome does not matter, since each read fetches what it lacks.
    let outcome = world.gpu().and_then(|mut gpu| gpu.run(download).and_then(|_| gpu.finish()));
    world.despawn(download);
    outcome
}
