//! Copies tensors to wgpu's buffers on the device.
//!
//! tickgraph and wgpu submit to one queue, and neither sees the other's work. A barrier before the copies and one
//! after them order those against all of it. wgpu holds each tensor's memory until its copy has finished.

#![expect(unsafe_code, reason = "sharing Vulkan objects between two libraries")]

use tickgraph::RawBuffer;
use tickgraph::ash::{self, vk};
use wgpu::hal::api::Vulkan;

/// Submits a copy of each tensor to the start of its buffer. The buffer of an empty tensor is cleared.
///
/// # Safety
/// `vulkan` is the device behind `device`, the tensors are on it, and tickgraph submits to `queue`.
pub(crate) unsafe fn submit(
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    vulkan: &ash::Device,
    copies: Vec<(RawBuffer, wgpu::Buffer)>,
) {
    let mut encoder = device.create_command_encoder(&wgpu::CommandEncoderDescriptor { label: Some("copy tensors") });
    for (tensor, target) in copies {
        if tensor.size() == 0 {
            encoder.clear_buffer(&target, 0, None);
            continue;
        }
        // tickgraph pads each tensor with zeros to a whole word.
        let size = tensor.size().next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT);
        let offset = tensor.offset();
        let descriptor = wgpu::BufferDescriptor {
            label: Some("tensor"),
            size: offset + size,
            usage: wgpu::BufferUsages::COPY_SRC,
            mapped_at_creation: false,
        };
        // SAFETY: the buffer is on this device, is at least this large, and can be copied from. `tensor` keeps it
        // alive until wgpu has finished with it and calls back.
        let source = unsafe {
            let raw = wgpu::hal::vulkan::Buffer::from_raw_externally_owned(tensor.buffer(), Box::new(|| drop(tensor)));
            device.create_buffer_from_hal::<Vulkan>(raw, &descriptor)
        };
        encoder.copy_buffer_to_buffer(&source, offset, &target, 0, size);
    }
    // SAFETY: promised by the caller.
    let [before, after] = unsafe { [barrier(device, vulkan), barrier(device, vulkan)] };
    queue.submit([before, encoder.finish(), after]);
}

/// A barrier between all earlier and all later work on the queue. It has an encoder to itself, since wgpu does not let
/// raw commands share one with its own.
///
/// # Safety
/// `vulkan` is the device behind `device`.
unsafe fn barrier(device: &wgpu::Device, vulkan: &ash::Device) -> wgpu::CommandBuffer {
    let mut encoder = device.create_command_encoder(&wgpu::CommandEncoderDescriptor { label: Some("tensor barrier") });
    let all = vk::PipelineStageFlags::ALL_COMMANDS;
    let memory = vk::MemoryBarrier::default()
        .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
        .dst_access_mask(vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE);
    // SAFETY: the command buffer is recording on this thread, outside any pass, and is left open.
    unsafe {
        encoder.as_hal_mut::<Vulkan, _, _>(|raw| {
            // Without one, wgpu has lost the device and submits nothing.
            if let Some(raw) = raw {
                vulkan.cmd_pipeline_barrier(raw.raw_handle(), all, all, Default::default(), &[memory], &[], &[]);
            }
        });
    }
    encoder.finish()
}
