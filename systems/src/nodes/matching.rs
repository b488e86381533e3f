//! Matches what an algorithm gives against what its shader declares, and both against the device.

use smallvec::SmallVec;
use tickgraph_plan::Workload;
use tickgraph_shader::{Binding, BindingKind, Count, ImageFormat, Interface, Key, Launch, Scalar, Type, Value};
use tickgraph_vulkan::{DescriptorKind, Form, Limits, Slot, descriptor_counts};

use super::addresses::{self, AddressPlaces};
use super::arguments::{Argument, Arguments, Counts, Given};
use super::assignment::assign;
use super::header::check_header;
use super::struct_fields::check_fields;
use super::workgroups::{AXES, Source, TooFewWorkgroups, default_counts};
use super::{padding, textures};
use crate::context::Context;
use crate::error::{aligned, lacking, mismatch, within};
use crate::memory::{TensorMemory, TensorRange, TensorSpec, Use};
use crate::shaders::{Job, Pipelines, Slots, Variant};
use crate::warnings::Warner;
use crate::{DType, Error, Memory, Result};

/// A dispatch that has been matched against its shader.
pub(crate) struct Matched {
    /// One for each descriptor, in the order of the pipeline's slots. Then come the tensors whose addresses it is
    /// given, and last the counts if they are on the device.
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
    pub extras: Option<Box<Extras>>,
}

/// What few dispatches have.
#[derive(Default)]
pub(crate) struct Extras {
    /// One for each descriptor, up to the last that is not plain.
    pub forms: Vec<Form>,
    pub addresses: AddressPlaces,
}

impl Matched {
    /// How many addresses of tensors it is given.
    pub fn addresses(&self) -> usize {
        self.extras.as_ref().map_or(0, |extras| extras.addresses.places.len())
    }

    /// The format and the extent of what descriptor `nth` shows, if that is an image or a texel buffer.
    pub fn texels(&self, nth: usize) -> Option<(ImageFormat, [u32; 3])> {
        let range = &self.uses.get(nth)?.range;
        match self.extras.as_ref().and_then(|extras| extras.forms.get(nth)) {
            Some(&Form::Texels(format)) => Some((format, [(range.len() / format.texel_bytes()) as u32, 1, 1])),
            _ => range.memory.image.map(|image| (image.format, image.extent)),
        }
    }

    /// Whether it has no workgroups, and so does nothing.
    pub fn is_empty(&self) -> bool {
        self.workgroups.is_some_and(|counts| counts.contains(&0))
    }
}

/// If the arguments are valid, `pipelines` is asked for those with the slots and the number of addresses that the
/// dispatch has.
pub(super) fn match_arguments(
    context: &Context,
    arguments: &Arguments,
    variant: &Variant,
    warner: Warner,
    pipelines: impl FnOnce(Slots, u32, &Workload) -> Job<Pipelines>,
) -> Result<Matched> {
    let Variant { interface, estimator, .. } = variant;
    arguments.uses.iter().try_for_each(|used| used.memory().allocate(context))?;
    interface.features.iter().try_for_each(|feature| context.require(feature))?;
    if let Some(size) = arguments.subgroup_size {
        check_subgroup_size(context, interface, size)?;
    }
    check_full_subgroups(context, interface, arguments.subgroup_size)?;
    let assigned = assign(&interface.bindings, arguments, warner)?;

    let mut uses = SmallVec::<[Use; 1]>::new();
    let mut slots = Slots::new();
    let mut extras = None::<Box<Extras>>;
    for (binding, given) in interface.bindings.iter().zip(&assigned).filter(|(binding, _)| binding.used) {
        let (_, given) = given.ok_or_else(|| mismatch(binding, "nothing is bound to it"))?;
        let first = uses.len();
        let add = |range, form| {
            if form != Form::Plain {
                let forms = &mut extras.get_or_insert_default().forms;
                forms.resize(uses.len(), Form::Plain);
                forms.push(form);
            }
            uses.push(Use { range, reads: binding.reads, writes: binding.writes });
        };
        let kind = bind(context, binding, given, &arguments.uses, warner, add)?;
        slots.push(Slot { set: binding.set, binding: binding.binding, kind, count: (uses.len() - first) as u32 });
    }
    if let Some(extras) = &extras {
        textures::check_filters(&interface.bindings, &slots, &uses, &extras.forms)?;
    }

    let limits = context.limits();
    check_shader_limits(interface, &slots, limits)?;
    let source = Source::find(&assigned);
    let mut workgroups = match arguments.counts {
        Counts::Default => Some(checked_counts(default_counts(source, arguments, interface), limits)?),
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
    let descriptors = uses.len();
    if !arguments.addresses.is_empty() {
        extras.get_or_insert_default().addresses =
            addresses::locate(context, interface, arguments, &assigned, &slots, &mut uses)?;
    }
    let pipelines = pipelines(slots, (uses.len() - descriptors) as u32, &workload);
    if workgroups.is_none() {
        uses.extend(arguments.uses.last().cloned());
    }
    let is_unbounded = interface.uses_addresses || !arguments.addresses.is_empty();
    Ok(Matched {
        uses,
        push,
        workgroups,
        loop_workgroups,
        is_unbounded,
        workload,
        too_few_workgroups,
        pipelines,
        extras,
    })
}

/// Passes the range and the form for each of the binding's descriptors to `add`.
fn bind(
    context: &Context,
    binding: &Binding,
    given: &Given,
    ranges: &[Use],
    warner: Warner,
    mut add: impl FnMut(TensorRange, Form),
) -> Result<DescriptorKind> {
    let limits = context.limits();
    let Some(kind) = binding.kind.descriptor() else {
        let what = if let BindingKind::Unsupported(what) = binding.kind { what } else { "a resource" };
        return Err(mismatch(format_args!("{what} at {binding}"), "tickgraph cannot bind that"));
    };
    let list = match (given, &binding.kind) {
        (_, BindingKind::Sampler) => return textures::bind_sampler(context, binding, given, add).map(|()| kind),
        (Given::Sampler(_), _) => return Err(mismatch(binding, "a sampler is bound with no tensor")),
        (Given::Tensors(list), _) => list,
        (Given::Members(members), BindingKind::Uniform(block)) if binding.count == Count::One => {
            within(format_args!("the size in bytes of {binding}"), block.size(), limits.uniform_binding_bytes)?;
            let bytes = block.pack(members)?;
            let spec = TensorSpec::new(Scalar::U8, bytes.len() as u64, Memory::DeviceAndHost);
            add(TensorRange::whole(TensorMemory::internal(context, "uniform block", spec, Some(bytes))?), Form::Plain);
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

    let (alignment, most) = match kind {
        DescriptorKind::Uniform => (limits.uniform_alignment, limits.uniform_binding_bytes),
        _ => (limits.storage_alignment, limits.storage_binding_bytes),
    };
    for &argument @ Argument { position, reinterpreted, sampling } in list {
        let given = &ranges[position].range;
        if sampling.is_some() && kind != DescriptorKind::Combined {
            let given = format!("{} is bound with a filter or an address mode", given.memory.label);
            return Err(mismatch(format_args!("no combined image and sampler at {binding}"), given));
        }
        let (BindingKind::Storage(block) | BindingKind::Uniform(block)) = &binding.kind else {
            add(given.clone(), textures::check(context, binding, kind, argument, given)?);
            continue;
        };
        let mut range = widened(binding, given);
        check_size(binding, block, given, range.len())?;
        if !reinterpreted {
            check_elements(binding, block, given, warner)?;
        }
        if given.len() == 0 {
            // A descriptor cannot be empty, and must not show a neighbour's bytes.
            range = TensorRange::whole(TensorMemory::empty(context)?);
        }
        let tensor = &given.memory.label;
        aligned(format_args!("the start of the view of {tensor} at {binding}"), range.bytes.start, alignment)?;
        within(format_args!("the size in bytes of {tensor} at {binding}"), range.len(), most)?;
        add(range, Form::Plain);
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
    if range.is_whole() && check_header(binding, block, &range.memory)? {
        return Ok(());
    }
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

fn check_subgroup_size(context: &Context, interface: &Interface, size: u32) -> Result {
    if !size.is_power_of_two() {
        return Err(Error::invalid(format!("a subgroup size is a power of two, not {size}")));
    }
    let Some(device) = &context.device else { return Ok(()) };
    let most = device.check_subgroup_size(size).map_err(lacking)?;
    let invocations: u128 = interface.local_size.iter().map(|&side| u128::from(side)).product();
    within(format_args!("the number of invocations in a workgroup with subgroups of {size}"), invocations, most)
}

/// Cooperative matrices are undefined in a subgroup that is not full.
fn check_full_subgroups(context: &Context, interface: &Interface, required: Option<u32>) -> Result {
    let Some(device) = context.device.as_ref().filter(|_| interface.features.contains(&"cooperativeMatrix")) else {
        return Ok(());
    };
    let width = interface.local_size[0];
    let subgroup = required.unwrap_or(device.info().subgroup_size);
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
    descriptor_counts(slots, limits).into_iter().try_for_each(|(what, count, most)| within(what, count, most))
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
