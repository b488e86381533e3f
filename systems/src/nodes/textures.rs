//! Matches images, samplers and texel buffers against what a shader declares, and their formats against the device.
//!
//! A sampler that is bound alone gets an empty tensor, so that every descriptor has a use.

use tickgraph_shader::{Binding, BindingKind, Count, ImageFormat, ImageType, Scalar, Value};
use tickgraph_vulkan::{DescriptorKind, Form, ImageKind, Sampling, Slot, has_format};

use super::arguments::{Argument, Given};
use crate::context::Context;
use crate::error::{aligned, lacking, mismatch, within};
use crate::memory::{TensorMemory, TensorRange, Use};
use crate::{DType, Result};

/// Passes the range and the form for each descriptor of a sampler that is bound alone to `add`.
pub(super) fn bind_sampler(
    context: &Context,
    binding: &Binding,
    given: &Given,
    mut add: impl FnMut(TensorRange, Form),
) -> Result {
    let refusal = |given: &str| Err(mismatch(format_args!("a sampler at {binding}"), given));
    let sampling = match given {
        Given::Sampler(sampling) => *sampling,
        // That is what an empty table in a scenario comes as.
        Given::Members(members) if **members == Value::Members(Vec::new()) => Sampling::default(),
        Given::Members(_) => return refusal("member values are bound"),
        Given::Tensors(_) => return refusal("a tensor is bound; bind a filter and an address mode alone"),
    };
    let count = match binding.count {
        Count::One => 1,
        Count::Array(count) => count,
        Count::Runtime => return refusal("it is an array of open length, which cannot be bound"),
    };
    within("the number of samplers", count, context.limits().samplers.min(u16::MAX.into()))?;
    let empty = TensorRange::whole(TensorMemory::empty(context)?);
    for _ in 0..count {
        add(empty.clone(), Form::Sampled(sampling));
    }
    Ok(())
}

/// Checks `range` against an image or a texel buffer at `binding`, and gives the form of its descriptor.
pub(super) fn check(
    context: &Context,
    binding: &Binding,
    kind: DescriptorKind,
    argument: Argument,
    range: &TensorRange,
) -> Result<Form> {
    let declarations = || binding.aliases().filter_map(BindingKind::image);
    if matches!(kind, DescriptorKind::UniformTexels | DescriptorKind::StorageTexels) {
        let Some(first) = declarations().find(|it| it.format.is_some()).or(binding.kind.image()) else {
            return Ok(Form::Plain);
        };
        let format = texel_format(binding, first, range, argument.reinterpreted)?;
        if !declarations().all(|declared| has_declared_format(declared, format)) {
            return Err(mismatch(
                format_args!("texel buffers of several formats at {binding}"),
                "a binding can have only one",
            ));
        }
        check_texel_buffer(context, binding, kind, format, range)?;
        return Ok(Form::Texels(format));
    }

    // A storage image may be seen in several ways, of which the shader picks the right one as it runs.
    let checked = if kind == DescriptorKind::Image { 1 } else { usize::MAX };
    declarations().take(checked).try_for_each(|declared| check_image(binding, declared, range))?;
    let form = if kind == DescriptorKind::Combined {
        Form::Sampled(argument.sampling.unwrap_or_default())
    } else {
        Form::Plain
    };
    check_image_use(binding, kind, form.is_linear(), &range.memory)?;
    Ok(form)
}

/// Checks each image that is read through a linear sampler of another binding. `uses` has the descriptors of `slots`.
pub(super) fn check_filters(bindings: &[Binding], slots: &[Slot], uses: &[Use], forms: &[Form]) -> Result {
    let used = bindings.iter().filter(|binding| binding.used).zip(slots);
    let descriptors = used.flat_map(|(binding, slot)| std::iter::repeat_n(binding, slot.count as usize));
    let linear = descriptors.clone().zip(forms).filter(|(_, form)| form.is_linear());
    let mut linear: Vec<_> = linear.map(|(binding, _)| (binding.set, binding.binding)).collect();
    linear.dedup();
    for (binding, used) in descriptors.zip(uses) {
        if binding.samplers.iter().any(|sampler| linear.contains(sampler)) {
            check_image_use(binding, DescriptorKind::Sampled, true, used.memory())?;
        }
    }
    Ok(())
}

fn check_image_use(binding: &Binding, kind: DescriptorKind, is_linear: bool, tensor: &TensorMemory) -> Result {
    // No device can do this, so it is a mistake and not a reason to skip.
    if let Some(image) = tensor.image.filter(|image| is_linear && !image.format.sampled().is_float()) {
        let given = format!("{} is of {}, and integers cannot be filtered linearly", tensor.label, image.format);
        return Err(mismatch(format_args!("a sampled image at {binding}"), given));
    }
    // In a world without a device it has no storage.
    let Ok(storage) = tensor.storage() else { return Ok(()) };
    storage.check_image_use(kind, is_linear).map_err(lacking)
}

fn has_declared_format(declared: &ImageType, format: ImageFormat) -> bool {
    declared.format.map_or(format.sampled() == declared.sampled, |declared| declared == format)
}

fn declared_format(declared: &ImageType) -> String {
    declared.format.map_or_else(|| declared.sampled.to_string(), |format| format.to_string())
}

fn check_image(binding: &Binding, declared: &ImageType, range: &TensorRange) -> Result {
    let tensor = &range.memory.label;
    let kind = match (declared.arrayed, declared.dimensions) {
        (true, _) => ImageKind::Layered,
        (false, 3) => ImageKind::Volume,
        (false, _) => ImageKind::Flat,
    };
    let name = |kind| match kind {
        ImageKind::Flat => "a 2D image",
        ImageKind::Volume => "a 3D image",
        ImageKind::Layered => "a 2D image array",
    };
    let wanted = || format!("{} of {} at {binding}", name(kind), declared_format(declared));
    let (Some(image), true) = (range.memory.image, range.is_whole()) else {
        return Err(mismatch(wanted(), format!("what is bound of {tensor} is not a whole image")));
    };
    if image.kind != kind || !has_declared_format(declared, image.format) {
        return Err(mismatch(wanted(), format!("{tensor} is {} of {}", name(image.kind), image.format)));
    }
    Ok(())
}

/// The format that the shader names, or else the one that follows from the tensor.
pub(super) fn texel_format(
    binding: &Binding,
    declared: &ImageType,
    range: &TensorRange,
    is_reinterpreted: bool,
) -> Result<ImageFormat> {
    let TensorMemory { label, spec, image, .. } = &*range.memory;
    let refusal =
        |given: String| mismatch(format_args!("a texel buffer of {} at {binding}", declared_format(declared)), given);
    if image.is_some() {
        return Err(refusal(format!("{label} is an image")));
    }
    let plain = |scalar: Scalar, channels: u64| {
        let normalized = declared.sampled.is_float() && !scalar.is_float();
        ImageFormat { scalar, channels: channels as u32, normalized, packed: None }
    };
    let format = match (declared.format, spec.packed, spec.dtype, &spec.shape.0[..]) {
        (Some(format), ..) if is_reinterpreted => Some(format),
        (None, ..) if is_reinterpreted => Some(plain(declared.sampled, 1)),
        (_, Some(packed), ..) => Some(ImageFormat::packed(packed)),
        (Some(format), _, DType::Scalar(scalar), _) => (scalar == format.scalar).then_some(format),
        (Some(format), _, DType::Struct(size), _) => (size == format.texel_bytes()).then_some(format),
        (None, _, DType::Scalar(scalar), &[_, .., channels @ (2 | 4)]) => Some(plain(scalar, channels)),
        (None, _, DType::Scalar(scalar), _) => Some(plain(scalar, 1)),
        (None, _, DType::Struct(size @ (8 | 16)), _) => Some(plain(declared.sampled, size / 4)),
        (None, _, DType::Struct(_), _) => None,
    };
    format.filter(|&format| has_format(format) && has_declared_format(declared, format)).ok_or_else(|| {
        let held = spec.packed.map_or_else(|| spec.dtype.to_string(), |packed| packed.to_string());
        refusal(format!("{label} holds {held} (bind a reinterpreted view if that is meant)"))
    })
}

fn check_texel_buffer(
    context: &Context,
    binding: &Binding,
    kind: DescriptorKind,
    format: ImageFormat,
    range: &TensorRange,
) -> Result {
    let tensor = &range.memory.label;
    let limits = context.limits();
    if range.len() == 0 {
        return Err(mismatch(
            format_args!("a texel buffer at {binding}"),
            format!("what is bound of {tensor} is empty"),
        ));
    }
    let texel = format.texel_bytes();
    aligned(format_args!("the size in bytes of {tensor} as texels of {format} at {binding}"), range.len(), texel)?;
    aligned(
        format_args!("the start of the view of {tensor} at {binding}"),
        range.bytes.start,
        limits.texel_buffer_alignment.max(texel),
    )?;
    within(
        format_args!("the number of texels of {tensor} at {binding}"),
        range.len() / texel,
        limits.texel_buffer_texels,
    )?;
    context.device.as_ref().map_or(Ok(()), |device| device.check_texel_format(format, kind).map_err(lacking))
}
