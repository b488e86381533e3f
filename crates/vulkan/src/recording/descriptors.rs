//! Binds a dispatch's descriptors: pushed where the pipeline allows, else from the recording's pool.

use std::collections::HashMap;

use ash::vk;
use smallvec::SmallVec;

use crate::format::raw_format;
use crate::pipeline::{DESCRIPTOR_KINDS, raw_kind};
use crate::{Descriptor, DescriptorKind, Device, DeviceError, Dispatch, Form, Level, Span, Work};

/// A recording's views of texel buffers, by buffer, offset, length and format. It destroys them.
pub(crate) type TexelViews = HashMap<(vk::Buffer, u64, u64, vk::Format), vk::BufferView>;

/// A pool with exactly the room that `levels` need, so that it cannot run out; null if they need none.
pub(crate) fn create_pool(device: &Device, levels: &[Level]) -> Result<vk::DescriptorPool, DeviceError> {
    let mut sizes = DESCRIPTOR_KINDS.map(|kind| vk::DescriptorPoolSize { ty: raw_kind(kind), descriptor_count: 0 });
    let mut sets = 0;
    for work in levels.iter().flat_map(|level| &level.work) {
        if let Work::Dispatch(Dispatch { pipeline, .. }) = work
            && !pipeline.pushes_descriptors
        {
            sets += pipeline.set_layouts.len() as u32;
            for slot in &pipeline.slots {
                sizes[slot.kind as usize].descriptor_count += slot.count;
            }
        }
    }
    if sets == 0 {
        return Ok(vk::DescriptorPool::null());
    }
    let sizes: Vec<_> = sizes.into_iter().filter(|size| size.descriptor_count > 0).collect();
    let info = vk::DescriptorPoolCreateInfo::default().max_sets(sets).pool_sizes(&sizes);
    // SAFETY: no count is 0.
    device.create("vkCreateDescriptorPool", || unsafe { device.raw.create_descriptor_pool(&info, None) })
}

/// # Safety
/// `commands` is recording on this thread, and `pool` was made for levels that hold `dispatch`, which has been checked.
pub(crate) unsafe fn bind(
    device: &Device,
    commands: vk::CommandBuffer,
    pool: vk::DescriptorPool,
    known_views: &mut TexelViews,
    dispatch: &Dispatch,
) -> Result<(), DeviceError> {
    let pipeline = &*dispatch.pipeline;
    if pipeline.slots.is_empty() {
        return Ok(());
    }
    let pusher = device.push_descriptors.as_ref().filter(|_| pipeline.pushes_descriptors);
    let sets = if pusher.is_some() {
        Vec::new()
    } else {
        let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&pipeline.set_layouts);
        // SAFETY: the pool belongs to this recording alone.
        device.create("vkAllocateDescriptorSets", || unsafe { device.raw.allocate_descriptor_sets(&info) })?
    };

    let (buffers, mut images): (SmallVec<[_; 8]>, SmallVec<[_; 8]>) = dispatch.descriptors.iter().map(describe).unzip();
    let mut views = Vec::new();
    for (index, form) in dispatch.extras.iter().flat_map(|extras| &extras.forms).take(images.len()).enumerate() {
        match *form {
            Form::Plain => {}
            Form::Sampled(sampling) => images[index].sampler = device.samplers.get(device, sampling)?,
            Form::Texels(format) => {
                views.resize(images.len(), vk::BufferView::null());
                let format = raw_format(format).unwrap_or_default();
                // SAFETY: the caller vouches for the check.
                views[index] = unsafe { texel_view(device, &dispatch.descriptors[index].span, format, known_views) }?;
            }
        }
    }
    let mut next = 0;
    let writes: SmallVec<[_; 8]> = (pipeline.slots.iter())
        .map(|slot| {
            let range = next..next + slot.count as usize;
            next = range.end;
            let write = vk::WriteDescriptorSet::default()
                .dst_set(sets.get(slot.set as usize).copied().unwrap_or_default())
                .dst_binding(slot.binding)
                .descriptor_type(raw_kind(slot.kind));
            match slot.kind {
                DescriptorKind::Storage | DescriptorKind::Uniform => write.buffer_info(&buffers[range]),
                DescriptorKind::UniformTexels | DescriptorKind::StorageTexels => write.texel_buffer_view(&views[range]),
                _ => write.image_info(&images[range]),
            }
        })
        .collect();

    let point = vk::PipelineBindPoint::COMPUTE;
    // SAFETY: the writes follow the pipeline's own layout, and each span lies within its storage.
    unsafe {
        if let Some(pusher) = pusher {
            pusher.cmd_push_descriptor_set(commands, point, pipeline.layout, 0, &writes);
        } else {
            device.raw.update_descriptor_sets(&writes, &[]);
            device.raw.cmd_bind_descriptor_sets(commands, point, pipeline.layout, 0, &sets, &[]);
        }
    }
    Ok(())
}

/// # Safety
/// `span` is whole texels of a buffer and keeps to the limits, and the device has texel buffers of `format`.
unsafe fn texel_view(
    device: &Device,
    span: &Span,
    format: vk::Format,
    known: &mut TexelViews,
) -> Result<vk::BufferView, DeviceError> {
    let (buffer, offset) = span.in_buffer().unwrap_or_default();
    let key = (buffer, offset, span.len, format);
    if let Some(&view) = known.get(&key) {
        return Ok(view);
    }
    let info = vk::BufferViewCreateInfo::default().buffer(buffer).format(format).offset(offset).range(span.len);
    // SAFETY: promised by the caller, and every buffer has the usage flags for texels.
    let view = device.create("vkCreateBufferView", || unsafe { device.raw.create_buffer_view(&info, None) })?;
    known.insert(key, view);
    Ok(view)
}

/// Both forms of a descriptor, of which the one that does not apply has a null handle.
fn describe(Descriptor { span, .. }: &Descriptor) -> (vk::DescriptorBufferInfo, vk::DescriptorImageInfo) {
    let (buffer, offset) = span.in_buffer().unwrap_or_default();
    let view = span.image().map(|image| image.view).unwrap_or_default();
    let image = vk::DescriptorImageInfo::default().image_view(view).image_layout(vk::ImageLayout::GENERAL);
    (vk::DescriptorBufferInfo { buffer, offset, range: span.len }, image)
}
