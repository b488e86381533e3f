//! What several of these tests set up.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tickgraph::bevy_ecs::prelude::*;
use tickgraph::testing::{Faults, Testing};
use tickgraph::{Algorithm, Error, ErrorKind, Failed, GpuWorld, Memory, Queue, Run, Sequence, Tensor, Ticket};

use crate::support::{Timeline, add_one};

pub const READABLE: [Memory; 4] = [Memory::Device, Memory::Host, Memory::DeviceAndHost, Memory::DeviceOnly];

/// A tensor, an algorithm that adds 1 to it, and a sequence that dispatches that.
#[derive(Clone, Copy)]
pub struct Counter {
    pub tensor: Entity,
    pub add: Entity,
    pub sequence: Entity,
}

impl Counter {
    /// One value, from 0.
    pub fn new(world: &mut World, name: &str) -> Self {
        Self::of(world, name, Tensor::zeros::<f32>(1))
    }

    pub fn of(world: &mut World, name: &str, tensor: Tensor) -> Self {
        let tensor = world.spawn(tensor.named(name.to_owned())).id();
        let add = world.spawn(Algorithm::new(add_one()).bind(tensor).named(format!("add to {name}"))).id();
        Self { tensor, add, sequence: world.spawn(Sequence::new().dispatch(add).named(format!("count {name}"))).id() }
    }

    pub fn read(self, world: &mut World) -> tickgraph::Result<f32> {
        Ok(world.gpu()?.read(self.tensor)?[0])
    }

    /// Runs it once more, and reads it.
    pub fn count(self, world: &mut World) -> tickgraph::Result<f32> {
        let ticket = world.gpu()?.run(self.sequence)?;
        world.gpu()?.wait(&ticket).and_then(|()| self.read(world))
    }

    pub fn entities(self) -> [Entity; 3] {
        [self.tensor, self.add, self.sequence]
    }
}

/// Holds up a queue with a run that waits for the host. Dropping it lets the work through.
pub struct Gate {
    timeline: Timeline,
    closings: u64,
    is_closed: AtomicBool,
}

impl Gate {
    pub fn new(world: &mut World) -> Self {
        Self {
            timeline: Timeline::new(world.gpu().unwrap().raw_device().unwrap()),
            closings: 0,
            is_closed: false.into(),
        }
    }

    /// Finishes all work, and then holds up the main queue.
    pub fn closed(world: &mut World) -> Self {
        world.gpu().and_then(|mut gpu| gpu.settle().and_then(|()| gpu.finish())).unwrap();
        let mut gate = Self::new(world);
        gate.close(world, Queue::Main);
        gate
    }

    /// Submits a run of a sequence named `gate`, and all that is queued, without a tick.
    pub fn close(&mut self, world: &mut World, queue: Queue) -> Ticket {
        self.closings += u64::from(!self.is_closed.swap(true, Relaxed));
        let sequence = world.spawn(Sequence::new().on(queue).named("gate")).id();
        let mut gpu = world.gpu().unwrap();
        let ticket = gpu.run(Run::new(sequence).wait_for(self.timeline.at(self.closings))).unwrap();
        assert!(matches!(gpu.wait_timeout(&ticket, Duration::ZERO).unwrap_err().kind(), ErrorKind::Timeout(_)));
        world.despawn(sequence);
        ticket
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    pub fn open(&self) {
        if self.is_closed.swap(false, Relaxed) {
            self.timeline.signal(self.closings);
        }
    }

    /// Opens while `blocking` is under way.
    pub fn open_during<R>(&self, blocking: impl FnOnce() -> R) -> R {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(50));
                self.open();
            });
            blocking()
        })
    }
}

/// The `Failed` events of a world.
pub struct Failures(Arc<Mutex<Vec<(Entity, Error)>>>);

impl Failures {
    pub fn of(world: &mut World) -> Self {
        let heard = Arc::new(Mutex::new(Vec::new()));
        let list = heard.clone();
        world.add_observer(move |event: On<Failed>| list.lock().unwrap().push((event.entity, event.error.clone())));
        Self(heard)
    }

    pub fn take(&self) -> Vec<(Entity, Error)> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

pub fn injecting(faults: &Faults) -> Testing {
    Testing { faults: faults.clone(), ..Testing::default() }
}

/// Fails unless `error` is a [`ErrorKind::Limit`] at its root, with this value and limit.
#[track_caller]
pub fn assert_limit(error: &Error, expected: (u128, u64)) {
    assert!(
        matches!(error.root_cause().kind(), &ErrorKind::Limit { value, limit, .. } if (value, limit) == expected),
        "{error}"
    );
}
