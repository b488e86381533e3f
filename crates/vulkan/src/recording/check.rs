//! Refuses work that would be invalid Vulkan, before any of it is recorded.
//!
//! The crate's own documentation lists what is not checked.

use crate::error::require;
use crate::{DescriptorKind, Device, DeviceError, Dispatch, Form, Groups, Lane, Level, Pipeline, Span, Work};

/// Checks all that goes into a recording for `lane`.
pub(super) fn recording(
    device: &Device,
    lane: Lane,
    levels: &[Level],
    gather: Option<&Pipeline>,
) -> Result<(), DeviceError> {
    let can_gather = |it: &Pipeline| std::ptr::eq(&*it.device, device) && it.slots.is_empty() && it.push_bytes == 8;
    require(gather.is_none_or(can_gather), "the gathering pipeline takes one address and no descriptors")?;
    let computes = lane != Lane::TRANSFER;
    require(computes || levels.iter().all(|level| !level.timed), "the transfer lane is not timed")?;
    let is_usable = |span: &Span| is_of(device, span) && (computes || span.image().is_none());
    for work in levels.iter().flat_map(|level| &level.work) {
        match work {
            Work::Dispatch(own) => require(computes, "the transfer lane cannot dispatch").and(dispatch(device, own)),
            Work::Copy { from, to } => require(is_usable(from) && is_usable(to), USABLE).and(copy(from, to)),
            Work::Fill { to, .. } => require(is_usable(to), USABLE).and(require(is_words(to), "a fill is of words")),
            Work::Initialize(image) => require(is_usable(image), USABLE),
        }?;
    }
    Ok(())
}

const SUITS_SLOT: &str = "a descriptor suits its slot";
const USABLE: &str = "a span is not empty, is of the same device, and is no image on the transfer lane";

fn is_of(device: &Device, span: &Span) -> bool {
    span.len > 0 && std::ptr::eq(&*span.storage.device, device)
}

fn is_words(span: &Span) -> bool {
    span.image().is_none() && span.is_aligned(4)
}

fn copy(from: &Span, to: &Span) -> Result<(), DeviceError> {
    let suits_images = match (from.image(), to.image()) {
        (None, None) => true,
        (Some(source), Some(target)) => source.shape == target.shape && from.len == source.shape.bytes(),
        (Some(image), None) | (None, Some(image)) => {
            [from, to].iter().all(|it| it.is_aligned(image.shape.texel_bytes()))
        }
    };
    require(suits_images, "a copy is of whole texels, and between images of all texels")?;
    let overlaps = from.access(false).conflicts_with(&to.access(true));
    require(from.len == to.len && !overlaps, "a copy is between spans of one length that do not overlap")
}

/// Whether a linear sampler is bound at this set and binding.
fn is_linear_at(dispatch: &Dispatch, place: (u32, u32)) -> bool {
    let places = dispatch.pipeline.slots.iter().flat_map(|slot| (0..slot.count).map(|_| (slot.set, slot.binding)));
    places.enumerate().any(|(index, own)| own == place && dispatch.form(index).is_linear())
}

fn dispatch(device: &Device, dispatch: &Dispatch) -> Result<(), DeviceError> {
    let Dispatch { pipeline, descriptors, push, groups, .. } = dispatch;
    let limits = &device.hardware_limits;
    require(std::ptr::eq(&*pipeline.device, device), "a pipeline is of the same device")?;
    require(push.len() >= pipeline.push_bytes as usize, "all push constants are given")?;
    require(descriptors.len() == pipeline.descriptors as usize, "each slot has its number of descriptors")?;
    require(dispatch.addressed().iter().all(|span| is_of(device, span)), USABLE)?;
    let mut index = 0;
    for (slot, bound) in dispatch.by_slot() {
        for span in bound.iter().map(|descriptor| &descriptor.span) {
            require(is_of(device, span), USABLE)?;
            let form = dispatch.form(index);
            index += 1;
            let (alignment, most) = match (slot.kind, form) {
                (DescriptorKind::Storage, Form::Plain) => (limits.storage_alignment, limits.storage_binding_bytes),
                (DescriptorKind::Uniform, Form::Plain) => (limits.uniform_alignment, limits.uniform_binding_bytes),
                (DescriptorKind::UniformTexels | DescriptorKind::StorageTexels, Form::Texels(format)) => {
                    device.check_texel_format(format, slot.kind)?;
                    require(span.len.is_multiple_of(format.texel_bytes()), "a texel buffer is of whole texels")?;
                    (limits.texel_buffer_alignment, limits.texel_buffer_texels * format.texel_bytes())
                }
                (DescriptorKind::Image | DescriptorKind::Sampled, Form::Plain)
                | (DescriptorKind::Combined, Form::Sampled(_)) => {
                    let is_linear = form.is_linear() || slot.samplers.iter().any(|&it| is_linear_at(dispatch, it));
                    span.storage.check_image_use(slot.kind, is_linear)?;
                    continue;
                }
                (DescriptorKind::Sampler, Form::Sampled(_)) => continue,
                _ => return require(false, SUITS_SLOT),
            };
            require(span.image().is_none(), SUITS_SLOT)?;
            // Vulkan's alignments are powers of two, and a mask is much cheaper than a division.
            require(span.offset & (alignment - 1) == 0 && span.len <= most, "a binding keeps to the limits")?;
        }
    }
    let has_counts = match groups {
        Groups::Direct(counts) => counts.iter().zip(limits.workgroups).all(|(&count, most)| count <= most),
        Groups::Indirect(counts) => is_of(device, counts) && is_words(counts) && counts.len >= 12,
    };
    require(has_counts, "workgroup counts keep to the limits, or are three words of a buffer")
}
