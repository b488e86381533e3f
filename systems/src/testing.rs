//! What only tickgraph's own tests and benchmarks may use. It is behind the `testing` feature, and is not stable.

use std::collections::BTreeMap;
use std::time::Duration;

use tickgraph_vulkan::{Faults, Limits};

use crate::components::Changes;
use crate::dependencies::Dependencies;
use crate::queue::{InFlight, MergedRuns, Requests};
use crate::record::Recordings;
use crate::shaders::Shaders;
use crate::simulation::SpareBuffers;
use crate::{Gpu, Options};

/// Ways to make a healthy device look weak or faulty.
#[derive(Clone, Debug, Default)]
pub struct Testing {
    /// Limits to keep to where they are stricter than the device's.
    pub limits: Option<Limits>,
    /// Failures to inject.
    pub faults: Faults,
    /// Whether to check the order of each submission by brute force, reporting to the validation log.
    pub check_order: bool,
    /// How long staging memory goes unused before it is given back.
    pub pool_period: Option<Duration>,
    /// How long one submit may run. It also gives a software driver a watchdog to fear.
    pub longest_submit: Option<Duration>,
}

impl Options {
    /// Makes the device look weak or faulty.
    pub fn testing(mut self, testing: Testing) -> Self {
        self.device.limits = testing.limits;
        self.device.faults = testing.faults;
        self.device.check_order = testing.check_order;
        self.device.longest_submit = testing.longest_submit;
        self.pool_period = testing.pool_period.unwrap_or(self.pool_period);
        self
    }

    /// Whether small copies and fills are gathered into one dispatch, as they are by default.
    pub fn gather_transfers(self, gather: bool) -> Self {
        Self { gather, ..self }
    }

    /// Makes fusion take every index for the invocation's own, which gives wrong results.
    pub fn fuse_carelessly(self) -> Self {
        Self { fuses_carelessly: true, ..self }
    }

    /// Whether scratch tensors take turns in the same memory, as they do by default.
    pub fn share_scratch(self, shares_scratch: bool) -> Self {
        Self { shares_scratch, ..self }
    }
}

impl Gpu<'_> {
    /// The size of all that could grow in a long run.
    pub fn census(&self) -> BTreeMap<&'static str, usize> {
        let world = &*self.world;
        BTreeMap::from([
            ("device allocations", self.context().device.as_ref().map_or(0, |device| device.memory_blocks())),
            ("submissions", world.resource::<InFlight>().submits().count()),
            ("queued requests", world.resource::<Requests>().iter().count()),
            ("recordings", world.resource::<Recordings>().cache.len()),
            ("merged runs", world.resource::<MergedRuns>().cache.lock().len()),
            ("scratch blocks", world.resource::<Recordings>().scratch.blocks.iter().flatten().count()),
            ("exposed tensors", world.resource::<InFlight>().exposed.len()),
            ("spare read-back buffers", world.resource::<SpareBuffers>().buffers.len()),
            ("dirty entities", world.resource::<Changes>().len()),
            ("edges", world.resource::<Dependencies>().len()),
            ("shaders", world.resource::<Shaders>().len()),
        ])
    }
}
