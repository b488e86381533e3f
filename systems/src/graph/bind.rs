//! Matches what an algorithm gives against what its shader declares, and both against the device.

use smallvec::{SmallVec, smallvec};
use tickgraph_shader::{Binding, BindingKind, Count, ImageFormat, ImageType, Interface, Key, Scalar, Type, Value};
use tickgraph_vulkan::{Channel, DescriptorKind, Limits, Slot};

use super::dispatch::{Argument, BoundPart, Counts, Given, Lowered};
use super::{Cell, DispatchNode, Part};
use crate::context::Context;
use crate::error::{aligned, within};
use crate::shaders::{Job, Pipelines};
use crate::{DType, Error, ErrorKind, Memory, Result, Tensor};

const AXES: [char; 3] = ['x', 'y', 'z'];

type Slots = SmallVec<[Slot; 4]>;
/// What is given for each of the shader's bindings.
type Assigned<'a> = SmallVec<[Option<&'a Given>; 8]>;

/// `pipelines` is asked for those with the slots that the dispatch needs, if it is valid.
pub(super) fn lower(
    context: &Context,
    node: &DispatchNode,
    interface: &Interface,
    pipelines: impl FnOnce(&[Slot]) -> Job<Pipelines>,
) -> Result<Lowered> {
    node.arguments().try_for_each(|argument| argument.part.cell.allocate(context))?;
    interface.features.iter().try_for_each(|feature| context.require(feature))?;
    check_full_subgroups(context, interface)?;
    let assigned = assign(&interface.bindings, &node.given)?;

    let (mut bound, mut slots) = (SmallVec::new(), Slots::new());
    for (binding, given) in interface.bindings.iter().zip(&assigned).filter(|(binding, _)| binding.used) {
        let given = given.ok_or_else(|| mismatch(binding, "nothing is bound to it"))?;
        let first = bound.len();
        let kind = bind(context, binding, given, |part| {
            bound.push(BoundPart { part, reads: binding.reads, writes: binding.writes });
        })?;
        slots.push(Slot { set: binding.set, binding: binding.binding, kind, count: (bound.len() - first) as u32 });
    }

    let limits = context.limits();
    check_shader_limits(interface, &slots, limits)?;
    let counts = match &node.counts {
        Some(Counts::Direct(counts)) => checked_counts(counts.map(u64::from), limits)?,
        Some(indirect) => indirect.clone(),
        None => checked_counts(default_counts(&assigned, interface.local_size), limits)?,
    };
    let push = pack_push(interface, &node.push, limits)?;
    Ok(Lowered { bound, push, counts, unbounded: interface.uses_addresses, pipelines: pipelines(&slots) })
}

fn mismatch(shader: impl ToString, given: impl Into<String>) -> Error {
    ErrorKind::Interface { shader: shader.to_string(), given: given.into() }.into()
}

fn assign<'a>(declared: &[Binding], given: &'a [(Key, Given)]) -> Result<Assigned<'a>> {
    // A list that is just long enough for the bindings that the shader uses leaves out the others.
    let skips_unused = given.len() == declared.iter().filter(|binding| binding.used).count()
        && given.iter().all(|(key, _)| matches!(key, Key::Position(position) if (*position as usize) < given.len()));
    let all = || match declared {
        [] => "no bindings".to_owned(),
        _ => declared.iter().map(Binding::to_string).collect::<Vec<_>>().join(", "),
    };

    let mut assigned: Assigned<'a> = smallvec![None; declared.len()];
    for (key, value) in given {
        let index = match key {
            Key::Position(position) => {
                (0..declared.len()).filter(|&i| declared[i].used || !skips_unused).nth(*position as usize)
            }
            Key::Name(name) => {
                let mut named = (0..declared.len()).filter(|&i| declared[i].names.iter().any(|known| known == name));
                match (named.next(), named.next()) {
                    (Some(_), Some(_)) => {
                        return Err(mismatch(all(), format!("more than one of them goes by `{name}`")));
                    }
                    (index, _) => index,
                }
            }
        };
        let index = index.ok_or_else(|| match key {
            Key::Position(position) => mismatch(all(), format!("{} are bound", u64::from(*position) + 1)),
            Key::Name(name) => mismatch(all(), format!("`{name}` is bound")),
        })?;
        // As with constants, the later of two keys for one thing wins, so that it can be rebound.
        assigned[index] = Some(value);
    }
    Ok(assigned)
}

/// Passes the part for each of the binding's descriptors to `add`.
fn bind(context: &Context, binding: &Binding, given: &Given, mut add: impl FnMut(Part)) -> Result<DescriptorKind> {
    let limits = context.limits();
    let (list, is_array) = match (given, &binding.kind) {
        (Given::Tensors { list, is_array }, _) => (list, *is_array),
        (Given::Members(members), BindingKind::Uniform(block)) if binding.count == Count::One => {
            within(format_args!("the size in bytes of {binding}"), block.size(), limits.uniform_binding_bytes)?;
            let bytes = block.pack(members)?;
            let values = Tensor::from_bytes(Scalar::U8, bytes.len() as u64, bytes).with_memory(Memory::DeviceAndHost);
            add(Part::whole(Cell::internal(context, "uniform block", &values)?));
            return Ok(DescriptorKind::Uniform);
        }
        (Given::Members(_), _) => {
            return Err(mismatch(binding, "member values are bound, which only a uniform block takes"));
        }
    };
    let wanted = match binding.count {
        Count::One => (is_array && list.len() != 1).then(|| "one tensor".to_owned()),
        Count::Array(count) => (list.len() != count as usize).then(|| format!("an array of {count}")),
        Count::Runtime => list.is_empty().then(|| "an array of at least 1".to_owned()),
    };
    if let Some(wanted) = wanted {
        return Err(mismatch(format_args!("{wanted} at {binding}"), format!("{} are bound", list.len())));
    }

    let (kind, alignment, most) = match &binding.kind {
        BindingKind::Storage(_) => (DescriptorKind::Storage, limits.storage_alignment, limits.storage_binding_bytes),
        BindingKind::Uniform(_) => (DescriptorKind::Uniform, limits.uniform_alignment, limits.uniform_binding_bytes),
        BindingKind::Image(_) => (DescriptorKind::Image, 1, u64::MAX),
        BindingKind::Unsupported(what) => {
            return Err(mismatch(format_args!("{what} at {binding}"), "only buffers and storage images can be bound"));
        }
    };
    for argument in list {
        let Argument { part, .. } = argument;
        match &binding.kind {
            BindingKind::Storage(block) | BindingKind::Uniform(block) => check_buffer(binding, block, argument)?,
            BindingKind::Image(image) => check_image(binding, image, part)?,
            BindingKind::Unsupported(_) => {}
        }
        if part.len() == 0 {
            // A descriptor cannot be empty, and must not show a neighbour's bytes.
            add(Part::whole(Cell::internal(
                context,
                "empty binding",
                &Tensor::zeros::<u8>(0).with_memory(Memory::Scratch),
            )?));
            continue;
        }
        aligned(
            format_args!("the start of the view of {} at {binding}", part.cell.label),
            part.bytes.start,
            alignment,
        )?;
        let part = widened(binding, part);
        within(format_args!("the size in bytes of {} at {binding}", part.cell.label), part.len(), most)?;
        add(part);
    }
    Ok(kind)
}

fn check_buffer(binding: &Binding, block: &Type, argument: &Argument) -> Result {
    let (part, cell) = (&argument.part, &argument.part.cell);
    if cell.image.is_some() {
        return Err(mismatch(format_args!("a buffer at {binding}"), format!("{} is an image", cell.label)));
    }
    if widened(binding, part).len() < block.size() {
        let needs = format_args!("a block of at least {} bytes at {binding}", block.size());
        return Err(mismatch(needs, format!("what is bound of {} has {}", cell.label, part.len())));
    }
    let expected = match (cell.dtype, block.uniform_scalar(), block.element()) {
        _ if argument.reinterpreted => None,
        (DType::Scalar(given), Some(declared), _) => (!fits(given, declared)).then(|| declared.to_string()),
        (DType::Struct(size), _, Some((element @ Type::Struct { .. }, stride))) => {
            (size != stride).then(|| format!("elements of {element}, {stride} bytes apart,"))
        }
        _ => None,
    };
    match expected {
        Some(expected) => Err(mismatch(
            format_args!("{expected} at {binding}"),
            format!("{} holds {} (bind a reinterpreted view if that is meant)", cell.label, cell.dtype),
        )),
        None => Ok(()),
    }
}

/// Whether a tensor of `given` is plausibly meant for a block of `declared`: integers of one size,
/// raw bytes, or narrow values packed in words.
fn fits(given: Scalar, declared: Scalar) -> bool {
    given == declared
        || (!given.is_float() && !declared.is_float() && given.size() == declared.size())
        || given == Scalar::U8
        || (declared == Scalar::U32 && given.size() < 4)
}

/// The part with the rest of its last word, if the shader sees words and the rest is padding.
fn widened(binding: &Binding, part: &Part) -> Part {
    let sees_words = matches!(&binding.kind, BindingKind::Storage(block) if !part.len().is_multiple_of(4) && block.uniform_scalar() == Some(Scalar::U32));
    let end = if sees_words && part.bytes.end == part.cell.size {
        part.bytes.end.next_multiple_of(4)
    } else {
        part.bytes.end
    };
    Part { cell: part.cell.clone(), bytes: part.bytes.start..end }
}

fn check_image(binding: &Binding, declared: &ImageType, part: &Part) -> Result {
    let cell = &part.cell;
    let wanted = || {
        let format = declared.format.map_or_else(|| declared.sampled.to_string(), |format| format.to_string());
        format!("a {}D image of {format} at {binding}", declared.dimensions)
    };
    let (Some(image), DType::Scalar(scalar), true) = (cell.image, cell.dtype, part.is_whole()) else {
        return Err(mismatch(wanted(), format!("what is bound of {} is not a whole image", cell.label)));
    };
    let normalized = matches!(image.channel, Channel::SignedNormalized | Channel::UnsignedNormalized);
    let format = ImageFormat { scalar, channels: image.channels, normalized };
    let sampled = match image.channel {
        Channel::Signed => Scalar::I32,
        Channel::Unsigned => Scalar::U32,
        _ => Scalar::F32,
    };
    let dimensions = if image.volume { 3 } else { 2 };
    if dimensions != declared.dimensions
        || declared.format.map_or(sampled != declared.sampled, |declared| declared != format)
    {
        return Err(mismatch(wanted(), format!("{} is a {dimensions}D image of {format}", cell.label)));
    }
    Ok(())
}

/// Cooperative matrices are undefined in a subgroup that is not full.
fn check_full_subgroups(context: &Context, interface: &Interface) -> Result {
    let Some(device) = context.device.as_ref().filter(|_| interface.features.contains(&"cooperativeMatrix")) else {
        return Ok(());
    };
    let (width, subgroup) = (interface.local_size[0], device.info().subgroup_size);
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

fn default_counts(assigned: &Assigned<'_>, local_size: [u32; 3]) -> [u64; 3] {
    let first = assigned.iter().find_map(|given| match given {
        Some(Given::Tensors { list, .. }) => list.first().map(|argument| &argument.part),
        _ => None,
    });
    let items = first
        .map_or([1; 3], |part| part.cell.image.map_or([part.elements(), 1, 1], |image| image.extent.map(u64::from)));
    std::array::from_fn(|axis| items[axis].div_ceil(local_size[axis].into()))
}

fn checked_counts(counts: [u64; 3], limits: &Limits) -> Result<Counts> {
    for ((axis, count), most) in AXES.into_iter().zip(counts).zip(limits.workgroups) {
        within(format_args!("the number of workgroups along {axis}"), count, most)?;
    }
    Ok(Counts::Direct(counts.map(|count| count as u32)))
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
