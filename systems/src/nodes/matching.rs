//! Matches what an algorithm gives against what its shader declares, and both against the device.

use smallvec::SmallVec;
use tickgraph_plan::Workload;
use tickgraph_shader::{
    Binding, BindingKind, Count, ImageFormat, ImageType, Interface, Key, Launch, Scalar, Type, Value,
};
use tickgraph_vulkan::{Channel, DescriptorKind, Limits, Slot};

use super::arguments::{Argument, Arguments, Counts, Given};
use super::assignment::assign;
use super::padding;
use super::struct_fields::check_fields;
use super::workgroups::{AXES, Source, TooFewWorkgroups, default_counts};
use crate::context::Context;
use crate::error::{aligned, mismatch, within};
use crate::memory::{TensorMemory, TensorRange, TensorSpec, Use};
use crate::shaders::{Job, Pipelines, Slots, Variant};
use crate::warnings::Warner;
use crate::{DType, Error, Memory, Result};

/// A dispatch that has been matched against its shader.
pub(crate) struct Matched {
    /// One for each descriptor, in the order of the pipeline's slots. Counts that are on the device come last.
    pub uses: SmallVec<[Use; 1]>,
    pub push: SmallVec<[u8; 32]>,
    /// `None` if they are on the device.
    pub workgroups: Option<[u32; 3]>,
    /// In a loop with a flag, the counts of a round that runs.
    pub loop_workgroups: Option<[u32; 3]>,
    pub is_unbounded: bool,
    pub workload: Workload,
    pub(super) too_few_workgroups: Option<Box<TooFewWorkgroups>>,
    pub pipelines: Job<Pipelines>,
}

impl Matched {
    /// Whether it has no workgroups, and so does nothing.
    pub fn is_empty(&self) -> bool {
        self.workgroups.is_some_and(|counts| counts.contains(&0))
    }
}

/// If the arguments are valid, `pipelines` is asked for those with the slots that the dispatch needs.
pub(super) fn match_arguments(
    context: &Context,
    arguments: &Arguments,
    variant: &Variant,
    warner: Warner,
    pipelines: impl FnOnce(Slots, &Workload) -> Job<Pipelines>,
) -> Result<Matched> {
    let Variant { interface, estimator, .. } = variant;
    arguments.uses.iter().try_for_each(|used| used.memory().allocate(context))?;
    interface.features.iter().try_for_each(|feature| context.require(feature))?;
    check_full_subgroups(context, interface)?;
    let assigned = assign(&interface.bindings, arguments, warner)?;

    let mut uses = SmallVec::new();
    let mut slots = Slots::new();
    for (binding, given) in interface.bindings.iter().zip(&assigned).filter(|(binding, _)| binding.used) {
        let (_, given) = given.ok_or_else(|| mismatch(binding, "nothing is bound to it"))?;
        let first = uses.len();
        let add = |range| uses.push(Use { range, reads: binding.reads, writes: binding.writes });
        let kind = bind(context, binding, given, &arguments.uses, warner, add)?;
        slots.push(Slot { set: binding.set, binding: binding.binding, kind, count: (uses.len() - first) as u32 });
    }

    let limits = context.limits();
    check_shader_limits(interface, &slots, limits)?;
    let source = Source::find(&assigned);
    let mut workgroups = match arguments.counts {
        Counts::Default => Some(checked_counts(default_counts(source, arguments, interface.local_size), limits)?),
        Counts::Direct(counts) => Some(checked_counts(counts.map(u64::from), limits)?),
        Counts::Indirect => None,
    };
    let push = pack_push(interface, &arguments.push, limits)?;
    let by_default = workgroups.filter(|_| arguments.counts == Counts::Default);
    let too_few_workgroups =
        by_default.and_then(|counts| TooFewWorkgroups::find(variant, counts, source, &slots, &uses, &push));
    let loop_workgroups = workgroups.take_if(|counts| arguments.loop_counts.is_some() && !counts.contains(&0));
    if let (Some(range), Some(counts)) = (&arguments.loop_counts, loop_workgroups)
        && let Ok(storage) = range.memory.storage()
    {
        storage.write(range.bytes.clone(), |bytes| bytes.copy_from_slice(bytemuck::bytes_of(&counts)))?;
    }
    let bytes: SmallVec<[u64; 8]> = uses.iter().map(|used: &Use| used.range.len()).collect();
    let workload = estimator.workload(&Launch {
        // Counts that are on the device are taken to cover the largest binding.
        workgroups: workgroups.or(loop_workgroups).unwrap_or_else(|| {
            let words = bytes.iter().max().map_or(0, |bytes| bytes / 4);
            [words.div_ceil(interface.local_size.into_iter().map(u64::from).product::<u64>().max(1)) as u32, 1, 1]
        }),
        push: &push,
        bytes: &bytes,
        drops_overruns: true,
        unknown_rounds: Launch::UNKNOWN_ROUNDS,
    });
    if workgroups.is_none() {
        uses.extend(arguments.uses.last().cloned());
    }
    let is_unbounded = interface.uses_addresses;
    Ok(Matched {
        uses,
        push,
        workgroups,
        loop_workgroups,
        is_unbounded,
        workload,
        too_few_workgroups,
        pipelines: pipelines(slots, &workload),
    })
}

/// Passes the range for each of the binding's descriptors to `add`.
fn bind(
    context: &Context,
    binding: &Binding,
    given: &Given,
    ranges: &[Use],
    warner: Warner,
    mut add: impl FnMut(TensorRange),
) -> Result<DescriptorKind> {
    let limits = context.limits();
    let list = match (given, &binding.kind) {
        (Given::Tensors(list), _) => list,
        (Given::Members(members), BindingKind::Uniform(block)) if binding.count == Count::One => {
            within(format_args!("the size in bytes of {binding}"), block.size(), limits.uniform_binding_bytes)?;
            let bytes = block.pack(members)?;
            let spec = TensorSpec::new(Scalar::U8, bytes.len() as u64, Memory::DeviceAndHost);
            add(TensorRange::whole(TensorMemory::internal(context, "uniform block", spec, Some(bytes))?));
            return Ok(DescriptorKind::Uniform);
        }
        _ => return Err(mismatch(binding, "member values are bound, which only a uniform block takes")),
    };
    let miscounted = |wanted: &str| mismatch(format!("{wanted} at {binding}"), format!("{} are bound", list.len()));
    match binding.count {
        Count::One if list.len() != 1 => return Err(miscounted("one tensor")),
        Count::Array(count) if list.len() != count as usize => return Err(miscounted(&format!("an array of {count}"))),
        Count::Runtime if list.is_empty() => return Err(miscounted("an array of at least 1")),
        _ => {}
    }

    let (kind, alignment, most) = match &binding.kind {
        BindingKind::Storage(_) => (DescriptorKind::Storage, limits.storage_alignment, limits.storage_binding_bytes),
        BindingKind::Uniform(_) => (DescriptorKind::Uniform, limits.uniform_alignment, limits.uniform_binding_bytes),
        BindingKind::Image(_) => (DescriptorKind::Image, 1, u64::MAX),
        BindingKind::Unsupported(what) => {
            return Err(mismatch(format_args!("{what} at {binding}"), "only buffers and storage images can be bound"));
        }
    };
    for &Argument { position, reinterpreted } in list {
        let given = &ranges[position].range;
        let mut range = widened(binding, given);
        match &binding.kind {
            BindingKind::Storage(block) | BindingKind::Uniform(block) => {
                check_size(binding, block, given, range.len())?;
                if !reinterpreted {
                    check_elements(binding, block, given, warner)?;
                }
            }
            BindingKind::Image(image) => check_image(binding, image, given)?,
            BindingKind::Unsupported(_) => {}
        }
        if given.len() == 0 {
            // A descriptor cannot be empty, and must not show a neighbour's bytes.
            let spec = TensorSpec::new(Scalar::U8, 0, Memory::Scratch);
            range = TensorRange::whole(TensorMemory::internal(context, "empty binding", spec, None)?);
        }
        let tensor = &given.memory.label;
        aligned(format_args!("the start of the view of {tensor} at {binding}"), range.bytes.start, alignment)?;
        within(format_args!("the size in bytes of {tensor} at {binding}"), range.len(), most)?;
        add(range);
    }
    Ok(kind)
}

/// `bound_bytes` is what the shader sees of `range`, which may include padding.
fn check_size(binding: &Binding, block: &Type, range: &TensorRange, bound_bytes: u64) -> Result {
    let tensor = &range.memory.label;
    if range.memory.image.is_some() {
        return Err(mismatch(format_args!("a buffer at {binding}"), format!("{tensor} is an image")));
    }
    // No load or store touches the padding after the last number, so the descriptor can end before it.
    let least = block.unpadded_end();
    if bound_bytes >= least {
        return Ok(());
    }
    let mut given = format!("what is bound of {tensor} has {}", range.len());
    if range.len() == block.packed_size() {
        given += &format!(", as if it were packed, with no padding; {}", padding::ADVICE);
    }
    Err(mismatch(format_args!("a block of at least {least} bytes at {binding}"), given))
}

/// Checks the type of the tensor's elements, and their padding.
fn check_elements(binding: &Binding, block: &Type, range: &TensorRange, warner: Warner) -> Result {
    let refusal = |expected: &dyn std::fmt::Display, advice: &str| {
        let given = format!("{} holds {} ({advice})", range.memory.label, range.dtype());
        Err(mismatch(format_args!("{expected} at {binding}"), given))
    };
    let reinterpret = "bind a reinterpreted view if that is meant";
    match (range.dtype(), block.uniform_scalar(), block.element()) {
        (DType::Scalar(given), Some(declared), _) if !fits(given, declared) => return refusal(&declared, reinterpret),
        (DType::Struct(size), _, Some((element @ Type::Struct { .. }, stride))) if size != stride => {
            let lacks_only_last_padding = range.elements() == 1 && (element.unpadded_end()..stride).contains(&size);
            if !lacks_only_last_padding {
                let advice = if size == element.packed_size() { padding::ADVICE } else { reinterpret };
                return refusal(&format_args!("elements of {element}, {stride} bytes apart,"), advice);
            }
        }
        _ => {}
    }
    check_fields(binding, block, &range.memory)?;
    binding.aliases().try_for_each(|kind| match kind {
        BindingKind::Storage(block) | BindingKind::Uniform(block) => padding::check(binding, block, range, warner),
        _ => Ok(()),
    })
}

/// Whether a tensor of `given` is plausibly meant for a block of `declared`: integers of one size,
/// raw bytes, or narrow values packed in words.
fn fits(given: Scalar, declared: Scalar) -> bool {
    given == declared
        || (!given.is_float() && !declared.is_float() && given.size() == declared.size())
        || given == Scalar::U8
        || (declared == Scalar::U32 && given.size() < 4)
}

/// The range with the rest of its last word, if the shader sees words and the rest is padding.
fn widened(binding: &Binding, range: &TensorRange) -> TensorRange {
    let mut range = range.clone();
    if !range.len().is_multiple_of(4)
        && range.bytes.end == range.memory.size
        && matches!(&binding.kind, BindingKind::Storage(block) if block.uniform_scalar() == Some(Scalar::U32))
    {
        range.bytes.end = range.bytes.end.next_multiple_of(4);
    }
    range
}

fn check_image(binding: &Binding, declared: &ImageType, range: &TensorRange) -> Result {
    let tensor = &range.memory.label;
    let wanted = || {
        let format = declared.format.map_or_else(|| declared.sampled.to_string(), |format| format.to_string());
        format!("a {}D image of {format} at {binding}", declared.dimensions)
    };
    let (Some(image), DType::Scalar(scalar), true) = (range.memory.image, range.dtype(), range.is_whole()) else {
        return Err(mismatch(wanted(), format!("what is bound of {tensor} is not a whole image")));
    };
    let normalized = matches!(image.channel, Channel::SignedNormalized | Channel::UnsignedNormalized);
    let format = ImageFormat { scalar, channels: image.channels, normalized };
    let sampled = match image.channel {
        Channel::Signed => Scalar::I32,
        Channel::Unsigned => Scalar::U32,
        _ => Scalar::F32,
    };
    let dimensions = if image.volume { 3 } else { 2 };
    let has_format = declared.format.map_or(sampled == declared.sampled, |declared| declared == format);
    if dimensions != declared.dimensions || !has_format {
        return Err(mismatch(wanted(), format!("{tensor} is a {dimensions}D image of {format}")));
    }
    Ok(())
}

/// Cooperative matrices are undefined in a subgroup that is not full.
fn check_full_subgroups(context: &Context, interface: &Interface) -> Result {
    let Some(device) = context.device.as_ref().filter(|_| interface.features.contains(&"cooperativeMatrix")) else {
        return Ok(());
    };
    let width = interface.local_size[0];
    let subgroup = device.info().subgroup_size;
    if !width.is_multiple_of(subgroup) {
        return Err(Error::invalid(format!(
            "cooperative matrices need a local size along x that is a multiple of the subgroup size, {subgroup}, not {width}"
        )));
    }
    if interface.features.contains(&"spirv1.6") { Ok(()) } else { context.require("computeFullSubgroups") }
}

fn check_shader_limits(interface: &Interface, slots: &[Slot], limits: &Limits) -> Result {
    for ((axis, size), most) in AXES.into_iter().zip(interface.local_size).zip(limits.local_size) {
        if size == 0 {
            return Err(Error::invalid(format!("the local size along {axis} is 0")));
        }
        within(format_args!("the local size along {axis}"), size, most)?;
    }
    let invocations: u128 = interface.local_size.iter().map(|&size| u128::from(size)).product();
    within("the number of invocations in a workgroup", invocations, limits.invocations)?;
    within("the size in bytes of shared memory", interface.shared_bytes, limits.shared_bytes)?;
    within("the number of descriptor sets", slots.last().map_or(0, |slot| u64::from(slot.set) + 1), limits.sets)?;
    let count = |kind| slots.iter().filter(|slot| slot.kind == kind).map(|slot| u64::from(slot.count)).sum::<u64>();
    let [storage, uniform, images] =
        [DescriptorKind::Storage, DescriptorKind::Uniform, DescriptorKind::Image].map(count);
    within("the number of storage buffers", storage, limits.storage_buffers)?;
    within("the number of uniform blocks", uniform, limits.uniform_buffers)?;
    within("the number of images", images, limits.storage_images)?;
    within("the number of buffers and images", storage + uniform + images, limits.resources)
}

fn checked_counts(counts: [u64; 3], limits: &Limits) -> Result<[u32; 3]> {
    for (index, axis) in AXES.iter().enumerate() {
        within(format_args!("the number of workgroups along {axis}"), counts[index], limits.workgroups[index])?;
    }
    Ok(counts.map(|count| count as u32))
}

fn pack_push(interface: &Interface, values: &[(Key, Value)], limits: &Limits) -> Result<SmallVec<[u8; 32]>> {
    let block = match (&interface.push, values) {
        (None, [(key, _), ..]) => return Err(mismatch("no push constants", format!("{key} is set"))),
        (Some(block), _) if interface.push_used || !values.is_empty() => block,
        _ => return Ok(SmallVec::new()),
    };
    within("the size in bytes of the push constants", block.size(), limits.push_bytes)?;
    let mut bytes = SmallVec::from_vec(block.pack(&Value::Members(values.to_vec()))?);
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    Ok(bytes)
}
