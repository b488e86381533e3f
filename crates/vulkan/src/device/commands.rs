//! The commands that both a queue's set-up and a recording need: beginning a command buffer, and barriers.

use ash::vk::{self, AccessFlags, PipelineStageFlags};
use tickgraph_plan::{Barrier, Stages};

use crate::{Device, DeviceError};

/// Allocates a command buffer and begins it.
///
/// # Safety
/// No other thread uses `pool` until the buffer has ended.
pub(crate) unsafe fn begin(device: &Device, pool: vk::CommandPool) -> Result<vk::CommandBuffer, DeviceError> {
    let allocate = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
    let begin = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
    // SAFETY: promised by the caller.
    unsafe {
        let buffers = device.create("vkAllocateCommandBuffers", || device.raw.allocate_command_buffers(&allocate))?;
        (device.create("vkBeginCommandBuffer", || device.raw.begin_command_buffer(buffers[0], &begin)))
            .inspect_err(|_| device.raw.free_command_buffers(pool, &buffers))?;
        Ok(buffers[0])
    }
}

/// Writes are made visible to uniform blocks only if `has_uniforms`, since that slows the batch that follows.
///
/// # Safety
/// `commands` is recording on this thread, for a queue that has the barrier's stages.
pub(crate) unsafe fn barrier(device: &ash::Device, commands: vk::CommandBuffer, barrier: Barrier, has_uniforms: bool) {
    let ((from, _, earlier_writes), (to, reads, writes)) = (masks(barrier.from), masks(barrier.to));
    let reads = if has_uniforms { reads } else { reads & !AccessFlags::UNIFORM_READ };
    let memory = vk::MemoryBarrier::default().src_access_mask(earlier_writes).dst_access_mask(reads | writes);
    // SAFETY: promised by the caller, and each access belongs to one of the stages.
    unsafe { device.cmd_pipeline_barrier(commands, from, to, Default::default(), &[memory], &[], &[]) };
}

/// Vulkan's flags for `stages`, for their reads, and for their writes.
pub(crate) fn masks(stages: Stages) -> (PipelineStageFlags, AccessFlags, AccessFlags) {
    use {AccessFlags as A, PipelineStageFlags as P};
    [
        (Stages::COMPUTE, P::COMPUTE_SHADER, A::SHADER_READ | A::UNIFORM_READ, A::SHADER_WRITE),
        (Stages::TRANSFER, P::TRANSFER, A::TRANSFER_READ, A::TRANSFER_WRITE),
        (Stages::INDIRECT, P::DRAW_INDIRECT, A::INDIRECT_COMMAND_READ, A::empty()),
    ]
    .into_iter()
    .filter(|row| stages.contains(row.0))
    .fold(Default::default(), |all: (P, A, A), row| (all.0 | row.1, all.1 | row.2, all.2 | row.3))
}
