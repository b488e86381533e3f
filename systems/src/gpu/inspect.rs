//! Questions about the device and the scheduler, and raw Vulkan objects.

use tickgraph_plan::{Origin, Request as _};
use tickgraph_vulkan::{DeviceInfo, MemoryUsage, RawBuffer, RawDevice};

use super::Gpu;
use crate::memory::TensorRange;
use crate::queue::{InFlight, Request, Requests, order};
use crate::shaders::Shaders;
use crate::tick::TickState;
use crate::{Error, Id, Memory, Plan, Result, Stats};

impl Gpu<'_> {
    /// The device and what it offers; `None` in a world without one.
    pub fn device_info(&self) -> Option<&DeviceInfo> {
        self.context().device.as_ref().map(|device| device.info())
    }

    /// What the scheduler has done so far.
    pub fn stats(&self) -> Stats {
        self.world.resource::<Shaders>().add_counts(self.world.resource::<TickState>().stats)
    }

    /// The memory in use now, and its peak. A destroyed tensor counts until the work that uses it has retired.
    pub fn memory_usage(&mut self) -> MemoryUsage {
        self.link();
        self.reclaim();
        self.context().device.as_ref().map(|device| device.memory_usage()).unwrap_or_default()
    }

    /// How a tick that runs `sequences`, asked for in this order, would be laid out on one queue.
    /// It blocks for their shaders, and fails as their runs would.
    pub fn plan(&mut self, sequences: impl IntoIterator<Item = impl Into<Id>>) -> Result<Plan> {
        self.settle()?;
        let mut runs = Vec::new();
        for (rank, sequence) in (0..).zip(sequences) {
            let node = self.sequence(sequence.into())?;
            node.outcome().unwrap_or(Ok(()))?;
            runs.push(Request::run(node.clone(), Origin::Once(rank), None, None));
        }
        let mut ordered = Vec::new();
        match order(&mut runs, false, &mut ordered).into_iter().next() {
            Some((_, cycle)) => Err(cycle),
            None => Plan::of(self.context(), self.world.resource(), &ordered),
        }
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
        let memory = self.memory(tensor.into())?;
        memory.leave_pool(self.context())?;
        let no_buffer = || memory.label.blame(Error::invalid("an image has no buffer"));
        let raw = memory.storage()?.raw_buffer().ok_or_else(no_buffer)?;
        if !std::mem::replace(&mut memory.host.lock().is_exposed, true) {
            self.world.resource_mut::<InFlight>().exposed.push(memory);
        }
        Ok(raw)
    }

    /// See [`internal::submitted_buffer`](crate::internal::submitted_buffer).
    pub(crate) fn submitted_buffer(&mut self, tensor: Id) -> Result<Option<RawBuffer>> {
        let memory = self.memory(tensor)?;
        // Scratch values do not outlast their tick, and the host may change mapped ones while they are being read.
        let kind = memory.spec.memory;
        if !matches!(kind, Memory::Device | Memory::DeviceOnly) {
            let reason = format!("it is in {kind:?} memory, and only Device and DeviceOnly memory can be drawn from");
            return Err(memory.label.blame(Error::invalid(reason)));
        }
        let no_buffer = || memory.label.blame(Error::invalid("an image has no buffer"));
        let raw = memory.storage()?.raw_buffer().ok_or_else(no_buffer)?;
        let read = TensorRange::whole(memory).access(false);
        let mut queued = self.world.resource::<Requests>().iter();
        let is_undefined = queued.any(|request| request.brings_first_values() && request.conflicts_with(&read));
        Ok((!is_undefined).then_some(raw))
    }
}
