//! What rules a shader out of fusion, and whether its invocations work together.
//!
//! The rewriting relies on these checks. Each reason completes a sentence that begins with the algorithm's name.

use rspirv::spirv::{Capability, Decoration, ExecutionMode, Op, StorageClass};

use crate::spirv::Analysis;
use crate::spirv::features::is_atomic;
use crate::spirv::functions::{Functions, is_chain};
use crate::spirv::instruction::{Instruction, instructions};
use crate::{Count, Interface};

/// A larger shader takes far longer than a barrier, and is slow to compile again.
pub(super) const MOST_INSTRUCTIONS: usize = 20_000;

/// The beginnings of the names of features, with what each means for fusion.
const REFUSED_FEATURES: [(&str, &str); 5] = [
    ("bufferDeviceAddress", "follows buffer addresses; bind the tensors instead"),
    ("cooperativeMatrix", "uses cooperative matrices"),
    ("variablePointers", "uses variable pointers"),
    ("workgroupMemoryExplicitLayout", "has blocks of shared memory"),
    ("shaderZeroInitializeWorkgroupMemory", "has an initializer for shared memory"),
];

/// Extensions that change nothing in what a shader does.
const HARMLESS_EXTENSIONS: [&str; 3] =
    ["VK_GOOGLE_", "VK_KHR_shader_non_semantic_info", "VK_KHR_shader_relaxed_extended_instruction"];

pub(super) fn check(analysis: &Analysis, interface: &Interface, functions: &Functions) -> Result<(), &'static str> {
    for feature in &interface.features {
        if let Some((_, reason)) = REFUSED_FEATURES.iter().find(|(name, _)| feature.starts_with(name)) {
            return Err(reason);
        }
        if feature.starts_with("VK_") && !HARMLESS_EXTENSIONS.iter().any(|name| feature.starts_with(name)) {
            return Err("uses an extension that fusion does not know");
        }
    }
    if interface.bindings.iter().any(|binding| binding.used && binding.count != Count::One) {
        return Err("has an array of descriptors");
    }
    if functions.instructions().count() > MOST_INSTRUCTIONS {
        return Err("is too large a shader");
    }
    check_declarations(analysis)?;
    functions.instructions().try_for_each(|instruction| check_instruction(instruction, functions))
}

fn check_declarations(Analysis { words, declarations, usage, entry_point, .. }: &Analysis) -> Result<(), &'static str> {
    for each in instructions(words) {
        match each.op.ok_or("has an instruction that is newer than tickgraph")? {
            Op::DecorationGroup => return Err("has a decoration group"),
            Op::ExtInstImport if each.string(0) == "NonSemantic.DebugPrintf" => return Err("calls debugPrintfEXT"),
            Op::ExecutionMode | Op::ExecutionModeId if each.operand(0) == entry_point.function => {
                let mode = ExecutionMode::from_u32(each.operand(1));
                if !matches!(mode, Some(ExecutionMode::LocalSize | ExecutionMode::LocalSizeId)) {
                    return Err("has an execution mode, such as for rounding, that would hold for the others too");
                }
            }
            Op::Decorate if each.operand(1) == Decoration::Volatile as u32 => return Err("has volatile memory"),
            Op::MemberDecorate if each.operand(2) == Decoration::Volatile as u32 => return Err("has volatile memory"),
            _ => {}
        }
    }
    for variable in declarations.variables.iter().filter(|variable| usage.used(variable.id)) {
        match variable.class {
            StorageClass::Input if declarations.decoration(variable.id, Decoration::BuiltIn).is_none() => {
                return Err("has an input block");
            }
            StorageClass::UniformConstant if declarations.is_qualified(variable, Decoration::Coherent) => {
                return Err("has a coherent image");
            }
            _ => {}
        }
    }
    Ok(())
}

fn check_instruction(instruction: &Instruction, functions: &Functions) -> Result<(), &'static str> {
    use StorageClass::*;
    let has_pointer_to = |classes: &[StorageClass]| {
        instruction.value_operands().any(|id| functions.class_of(id).is_some_and(|class| classes.contains(&class)))
    };
    let is_wide = |id| functions.declarations.scalar(functions.type_of(id)).is_some_and(|scalar| scalar.size() > 4);
    let is_unusual = match instruction.op.unwrap_or(Op::Nop) {
        Op::Load | Op::Store | Op::ArrayLength => false,
        op if is_atomic(op) || is_chain(instruction) => false,
        Op::Switch if is_wide(instruction.operand(0)) => return Err("has a switch on 64 bits"),
        Op::CopyMemory if instruction.operands.len() > 2 => true,
        Op::FunctionCall => has_pointer_to(&[StorageBuffer, Uniform, PushConstant, Input]),
        _ => has_pointer_to(&[StorageBuffer, Uniform, PushConstant, Input, Workgroup]),
    };
    if is_unusual { Err("does more with a pointer to shared data than load, store and atomics") } else { Ok(()) }
}

/// Whether the invocations of a workgroup depend on each other.
pub(super) fn is_cooperative(analysis: &Analysis, interface: &Interface, functions: &Functions) -> bool {
    let is_subgroup_capability =
        |each: Instruction| each.op == Some(Op::Capability) && each.operand(0) == Capability::GroupNonUniform as u32;
    interface.shared_bytes > 0
        || interface.uses_subgroups()
        || instructions(&analysis.words).any(is_subgroup_capability)
        || functions.instructions().any(|each| each.op == Some(Op::ControlBarrier))
}
