//! Puts together the [`Interface`] of an entry point.

use std::collections::BTreeMap;
use std::mem::discriminant;

use itertools::Itertools;
use rspirv::spirv::{BuiltIn, Decoration, Op, StorageClass};

use super::constants::{Constants, Number};
use super::declarations::{LocalSize, Variable};
use super::images::image_kind;
use super::instruction::Id;
use super::layout::Layouts;
use super::shared_memory::shared_bytes;
use super::{Analysis, Declarations, EntryPoint, Usage, names, specialize};
use crate::{Binding, BindingKind, Count, Interface, Key, Result, SharingVariable, Value};

/// The interface with these `values` for its specialization constants.
pub(crate) fn reflect(analysis: &Analysis, values: &[(Key, Value)]) -> Result<Interface> {
    let Analysis { declarations, entry_point, usage, features, .. } = analysis;
    let set = specialize::encode(declarations, values)?;
    let constants = Constants::new(declarations, &set);
    let local_size = local_size(declarations, &constants, entry_point)?;
    let mut layouts = Layouts::new(declarations, &constants);

    // Where there are several entry points, a variable that ours does not use is another's.
    let is_ours = |variable: &&Variable| declarations.entry_points.len() == 1 || usage.used(variable.id);
    let mut variables: Vec<_> = declarations.variables.iter().filter(is_ours).collect();
    variables.sort_by_key(|variable| !usage.used(variable.id));

    let mut bindings: BTreeMap<(u32, u32), Binding> = BTreeMap::new();
    for variable in &variables {
        let Some(binding) = binding(variable, &mut layouts, usage)? else { continue };
        match bindings.get_mut(&(binding.set, binding.binding)) {
            Some(first) => merge(first, binding),
            None => _ = bindings.insert((binding.set, binding.binding), binding),
        }
    }
    for Binding { names, .. } in bindings.values_mut() {
        *names = names.drain(..).filter(|name| !name.is_empty()).unique().collect();
    }
    names::add_source_names(bindings.values_mut());
    pair_samplers(&mut bindings, declarations, usage);
    let push = variables.iter().find(|variable| variable.class == StorageClass::PushConstant);

    Ok(Interface {
        bindings: bindings.into_values().collect(),
        push: push.map(|variable| layouts.block(variable.ty)).transpose()?,
        push_used: push.is_some_and(|variable| usage.used(variable.id)),
        local_size,
        shared_bytes: shared_bytes(declarations, &constants, usage)?,
        constants: set.into_iter().collect(),
        features: features.clone(),
        uses_addresses: usage.addresses,
    })
}

/// Tells each sampled image which samplers it may be read through.
fn pair_samplers(bindings: &mut BTreeMap<(u32, u32), Binding>, declarations: &Declarations, usage: &Usage) {
    let place = |variable| {
        let number = |decoration| declarations.decoration(variable, decoration).unwrap_or(0);
        (number(Decoration::DescriptorSet), number(Decoration::Binding))
    };
    let Some(pairs) = &usage.sampler_pairs else {
        let samplers = bindings.iter().filter(|(_, it)| it.used && it.kind == BindingKind::Sampler);
        let all: Vec<_> = samplers.map(|(place, _)| *place).collect();
        for image in bindings.values_mut().filter(|it| matches!(it.kind, BindingKind::Sampled(_))) {
            image.samplers.clone_from(&all);
        }
        return;
    };
    for &(image, sampler) in pairs {
        if let Some(image) = bindings.get_mut(&place(image)) {
            image.samplers.push(place(sampler));
        }
    }
}

fn local_size(declarations: &Declarations, constants: &Constants, entry_point: &EntryPoint) -> Result<[u32; 3]> {
    let is_size = |id: &Id| declarations.decoration(*id, Decoration::BuiltIn) == Some(BuiltIn::WorkgroupSize as u32);
    let built_in = declarations.definitions.iter().map(|definition| definition.id).find(is_size);

    let mut size = [0; 3];
    for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
        // The built-in overrides the execution mode.
        let number = match (built_in, declarations.local_sizes.get(&entry_point.function)) {
            (Some(vector), _) => constants.components(vector)[axis],
            (None, Some(LocalSize::Literals(literals))) => Some(literals[axis].into()),
            (None, Some(LocalSize::Constants(ids))) => constants.scalar(ids[axis]),
            (None, None) => None,
        };
        size[axis] = Number::size(number, u32::MAX.into(), || format!("the local size in {name}"))? as u32;
    }
    Ok(size)
}

fn binding(variable: &Variable, layouts: &mut Layouts, usage: &Usage) -> Result<Option<Binding>> {
    let Layouts { declarations, constants, .. } = *layouts;
    if !matches!(variable.class, StorageClass::StorageBuffer | StorageClass::Uniform | StorageClass::UniformConstant) {
        return Ok(None);
    }
    let Some(binding) = declarations.decoration(variable.id, Decoration::Binding) else { return Ok(None) };
    let set = declarations.decoration(variable.id, Decoration::DescriptorSet).unwrap_or(0);

    let (ty, count) = match declarations.get(variable.ty) {
        Some(array) if array.op == Op::TypeRuntimeArray => (array.operand(0), Count::Runtime),
        Some(array) if array.op == Op::TypeArray => {
            let what = || format!("the number of descriptors at set {set}, binding {binding}");
            (array.operand(0), Count::Array(constants.length(array, u32::MAX.into(), what)? as u32))
        }
        _ => (variable.ty, Count::One),
    };
    let kind = match kind(ty, variable.class, declarations, layouts)? {
        BindingKind::Sampled(_) | BindingKind::Combined(_) if usage.compares_depth => {
            BindingKind::Unsupported("a sampled image in a shader that compares depths")
        }
        kind => kind,
    };

    let has_one_member = declarations.get(ty).is_some_and(|ty| ty.op == Op::TypeStruct && ty.operands.len() == 1);
    let only_member = if has_one_member { declarations.member_name(ty, 0) } else { "" };
    let names = [declarations.name(variable.id), only_member, declarations.name(ty)].map(str::to_owned).into();

    let (mut reads, mut writes) = (usage.reads(variable.id), usage.writes(variable.id));
    // An unknown use counts as a write, but nothing can write these.
    match kind {
        BindingKind::Uniform(_)
        | BindingKind::UniformTexels(_)
        | BindingKind::Sampled(_)
        | BindingKind::Combined(_) => {
            (reads, writes) = (reads || writes, false);
        }
        BindingKind::Sampler => (reads, writes) = (false, false),
        _ => {}
    }
    let used = usage.used(variable.id);
    let is_measured = usage.is_measured(variable.id);
    Ok(Some(Binding {
        set,
        binding,
        names,
        kind,
        count,
        reads,
        writes,
        used,
        is_measured,
        samplers: Vec::new(),
        variables: Vec::new(),
    }))
}

fn kind(id: Id, class: StorageClass, declarations: &Declarations, layouts: &mut Layouts) -> Result<BindingKind> {
    let Some(ty) = declarations.get(id) else { return Ok(BindingKind::Unsupported("a resource with no known type")) };
    // Before SPIR-V 1.3, a storage buffer was a uniform with this decoration.
    let is_buffer_block = declarations.decoration(id, Decoration::BufferBlock).is_some();
    let is_storage = is_buffer_block || class == StorageClass::StorageBuffer;
    Ok(match ty.op {
        Op::TypeStruct if is_storage => BindingKind::Storage(layouts.block(id)?),
        Op::TypeStruct => BindingKind::Uniform(layouts.block(id)?),
        Op::TypeImage => image_kind(ty, false, declarations),
        Op::TypeSampler => BindingKind::Sampler,
        Op::TypeSampledImage if let Some(image) = declarations.get(ty.operand(0)) => {
            image_kind(image, true, declarations)
        }
        Op::TypeAccelerationStructureKHR => BindingKind::Unsupported("an acceleration structure"),
        Op::TypeArray | Op::TypeRuntimeArray => BindingKind::Unsupported("an array of arrays of descriptors"),
        _ => BindingKind::Unsupported("a resource that is neither a block nor an image"),
    })
}

/// Adds a variable to the first one on its binding. Those that are used come first.
fn merge(first: &mut Binding, alias: Binding) {
    let described = |Binding { names, kind, used, .. }: &Binding| {
        let names = names.iter().filter(|name| !name.is_empty()).cloned().collect();
        SharingVariable { names, kind: kind.clone(), used: *used }
    };
    if first.variables.is_empty() {
        first.variables.push(described(first));
    }
    first.variables.push(described(&alias));
    first.names.extend(alias.names);
    first.is_measured |= alias.is_measured;
    first.reads |= alias.reads;
    first.writes |= alias.writes;
    if alias.used {
        // The tensors that are bound decide an open length, and could then be too few for the fixed one.
        if matches!((first.count, alias.count), (Count::Array(_), Count::Runtime) | (Count::Runtime, Count::Array(_))) {
            first.kind = BindingKind::Unsupported("arrays of fixed and of open length on one binding");
            return;
        }
        first.count = first.count.max(alias.count);
        if discriminant(&first.kind) != discriminant(&alias.kind) {
            first.kind = BindingKind::Unsupported("resources of different kinds on one binding");
        }
    }
}
