//! Questions about the device, the scheduler and shaders, and raw Vulkan objects.

use std::collections::BTreeMap;

use bevy_ecs::prelude::Entity;
use tickgraph_shader::{Interface, Key, Shader, Value};
use tickgraph_vulkan::{DeviceInfo, MemoryUsage, RawBuffer, RawDevice};

use super::Gpu;
use crate::embedding::readback::SpareMemory;
use crate::graph::Graph;
use crate::stats::Counters;
use crate::tick::invalidate::invalidate;
use crate::tick::reclaim::reclaim;
use crate::traffic::{Convoys, InFlight, Replays, Requests};
use crate::{Error, Id, Result, Stats};

impl Gpu<'_> {
    /// The device and what it offers; `None` in a world without one.
    pub fn device_info(&self) -> Option<&DeviceInfo> {
        self.context().device.as_ref().map(|device| device.info())
    }

    /// What the scheduler has done so far.
    pub fn stats(&self) -> Stats {
        self.context().shaders.add_counts(self.world.resource::<Counters>().0)
    }

    /// The memory in use now, and its peak. A destroyed tensor counts until the work that uses it has retired.
    pub fn memory_usage(&mut self) -> MemoryUsage {
        invalidate(self.world);
        reclaim(self.world);
        self.context().device.as_ref().map(|device| device.memory_usage()).unwrap_or_default()
    }

    /// The size of all that could grow in a long run, for tickgraph's own tests.
    #[doc(hidden)]
    pub fn census(&self) -> BTreeMap<&'static str, usize> {
        let (context, graph, in_flight) =
            (self.context(), self.world.resource::<Graph>(), self.world.resource::<InFlight>());
        let dirty = [
            graph.changed.len(),
            graph.postponed.len(),
            graph.unallocated.len(),
            graph.unpolled.len(),
            graph.waiting.len(),
        ];
        BTreeMap::from([
            ("device allocations", context.device.as_ref().map_or(0, |device| device.memory_blocks())),
            ("submissions", in_flight.shipments().count()),
            ("queued requests", self.world.resource::<Requests>().iter().count()),
            ("recordings", self.world.resource::<Replays>().len()),
            ("convoys", self.world.resource::<Convoys>().len()),
            ("scratch blocks", self.world.resource::<Replays>().scratch_blocks()),
            ("exposed tensors", in_flight.exposed.len()),
            ("spare read-back buffers", self.world.resource::<SpareMemory>().len()),
            ("dirty entities", dirty.iter().sum()),
            ("edges", graph.edges.len() + graph.cycles.len()),
            ("shaders", context.shaders.len()),
        ])
    }

    /// The Vulkan objects that the world runs on.
    pub fn raw_device(&self) -> Result<RawDevice> {
        Ok(self.context().working_device()?.raw_device())
    }

    /// The Vulkan buffer and the address of a tensor, until it is swapped, resized or replaced.
    ///
    /// From now on every read of the tensor fetches, since it may change unseen. Order the host
    /// program's own work against it with [`Run::wait_for`](crate::Run::wait_for) and
    /// [`Run::signal`](crate::Run::signal).
    pub fn raw_buffer(&mut self, tensor: impl Into<Id>) -> Result<RawBuffer> {
        let cell = self.cell(tensor.into())?;
        cell.leave_pool(self.context())?;
        let raw =
            cell.storage()?.raw_buffer().ok_or_else(|| cell.label.blame(Error::invalid("an image has no buffer")))?;
        if !std::mem::replace(&mut cell.host.lock().is_exposed, true) {
            self.world.resource_mut::<InFlight>().exposed.push(cell);
        }
        Ok(raw)
    }

    /// Compiles `shader` through the world's caches, blocking, and gives what it declares.
    #[doc(hidden)]
    pub fn reflect(&self, shader: &Shader, constants: &[(Key, Value)]) -> Result<Interface> {
        let job = self.context().shaders.variant(shader, constants);
        job.wait().as_ref().map(|variant| variant.interface.clone()).map_err(Clone::clone)
    }

    /// The files that the compiled shaders were read from, with those that they include.
    #[doc(hidden)]
    pub fn shader_files(&self) -> Vec<std::path::PathBuf> {
        self.context().shaders.files()
    }

    /// The entities that the descriptions on `entity` named when they were last linked.
    #[doc(hidden)]
    pub fn used_by(&self, entity: Entity) -> impl Iterator<Item = Entity> {
        self.world.resource::<Graph>().edges.used_by(entity)
    }

    /// Whether some algorithm or sequence names `entity`.
    #[doc(hidden)]
    pub fn has_users(&mut self, entity: Entity) -> bool {
        invalidate(self.world);
        self.world.resource::<Graph>().edges.users_of(entity).next().is_some()
    }
}
