//! tickgraph inside a simulation.

mod checkpoints;
mod events;
mod fields;
mod keys;
mod loops;
mod mirrors;
mod outputs;
mod plugin;
mod reloading;
mod shared_rows;
#[path = "../support/mod.rs"]
mod support;

use std::sync::{Arc, Mutex};

use tickgraph::bevy_ecs::prelude::*;

/// What `describe` makes of each event of a kind.
struct Heard<T>(Arc<Mutex<Vec<T>>>);

impl<T: Send + 'static> Heard<T> {
    fn new<E: Event>(world: &mut World, describe: fn(&E) -> T) -> Self {
        let heard = Arc::new(Mutex::new(Vec::new()));
        let list = heard.clone();
        world.add_observer(move |event: On<E>| list.lock().unwrap().push(describe(&event)));
        Self(heard)
    }

    fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// The warnings and errors that `action` logs on this thread, a line for each.
fn logged(action: impl FnOnce()) -> Vec<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let log = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_writer(file.reopen().unwrap());
    // While there is only one subscriber, a thread that has none can switch a message off for all threads.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    tracing::subscriber::with_default(log.finish(), action);
    std::fs::read_to_string(file.path()).unwrap().lines().map(str::to_owned).collect()
}

/// Ticks without skipping, and then waits for everything.
fn run_ticks(world: &mut World, ticks: usize) {
    let mut gpu = tickgraph::GpuWorld::gpu(world).unwrap();
    (0..ticks).for_each(|_| gpu.tick_waiting().unwrap());
    gpu.finish().unwrap();
}

/// A tensor that goes up by 1 in every tick, and its sequence.
fn spawn_counter(world: &mut World, tensor: tickgraph::Tensor) -> (Entity, Entity) {
    let tensor = world.spawn(tensor).id();
    let add = world.spawn(tickgraph::Algorithm::new(support::add_one()).bind(tensor)).id();
    (tensor, world.spawn((tickgraph::Sequence::new().dispatch(add), tickgraph::EveryTick)).id())
}
