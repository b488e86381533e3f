//! Makes the names that compilers leave in SPIR-V agree with those in the source.
//!
//! A module that the user has compiled keeps every name that it has, since a program may bind by any of them.

use rspirv::spirv::{Op, StorageClass};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Declarations;
use super::additions::{copy, emit, string};
use super::instruction::{HEADER_WORDS, Instruction, instructions};
use crate::Binding;

/// What Slang puts before the name of a resource that is a parameter of the entry point.
const SLANG_PARAMETERS: &str = "entryPointParams.";

/// Puts first the name in the source of each parameter of a Slang entry point, unless another binding has it.
pub(super) fn add_source_names<'a>(bindings: impl IntoIterator<Item = &'a mut Binding>) {
    let bindings: Vec<_> = bindings.into_iter().collect();
    let taken: FxHashSet<_> = bindings.iter().flat_map(|binding| binding.names.clone()).collect();
    for Binding { names, .. } in bindings {
        let in_source = names.first().and_then(|name| name.strip_prefix(SLANG_PARAMETERS));
        if let Some(name) = in_source.filter(|name| !taken.contains(*name)) {
            names.insert(0, name.to_owned());
        }
    }
}

/// For naga's output. A uniform or immediate that is no struct becomes a member of its variable's name.
pub(crate) fn name_lone_values(words: &[u32]) -> Vec<u32> {
    let declarations = Declarations::new(words);
    let is_matrix = |id| declarations.name(id).starts_with("std140_") && declarations.member_name(id, 0) == "col0";
    let is_struct = |id| declarations.get(id).is_some_and(|ty| ty.op == Op::TypeStruct) && !is_matrix(id);
    let mut blocks = FxHashMap::default();
    for variable in &declarations.variables {
        if matches!(variable.class, StorageClass::Uniform | StorageClass::PushConstant)
            && let Some(block) = declarations.get(variable.ty).filter(|block| block.op == Op::TypeStruct)
            && !is_struct(block.operand(0))
        {
            blocks.insert(variable.id, block.id);
        }
    }
    rewrite(words, |instruction, words| {
        copy(instruction, instruction.operands, words);
        if let (Some(Op::Name), Some(&block)) = (instruction.op, blocks.get(&instruction.operand(0))) {
            emit(words, Op::MemberName, &[&[block, 0], &string(&instruction.string(1))[..]].concat());
        }
    })
}

/// For shaderc's HLSL. Buffers of one type share a block, which is named after the first of them, so that this name
/// would stand for the others too.
pub(crate) fn unname_buffer_types(words: &[u32]) -> Vec<u32> {
    let declarations = Declarations::new(words);
    let variables = declarations.variables.iter().filter(|variable| !declarations.name(variable.id).is_empty());
    let blocks: FxHashSet<_> = variables
        .filter(|variable| matches!(variable.class, StorageClass::StorageBuffer | StorageClass::Uniform))
        .map(|variable| match declarations.get(variable.ty) {
            Some(array) if matches!(array.op, Op::TypeArray | Op::TypeRuntimeArray) => array.operand(0),
            _ => variable.ty,
        })
        .collect();
    rewrite(words, |instruction, words| {
        let is_made_up = match instruction.op {
            Some(Op::Name) => blocks.contains(&instruction.operand(0)),
            Some(Op::MemberName) => instruction.string(2) == "@data",
            _ => false,
        };
        if !is_made_up {
            copy(instruction, instruction.operands, words);
        }
    })
}

fn rewrite(words: &[u32], mut add: impl FnMut(&Instruction, &mut Vec<u32>)) -> Vec<u32> {
    let mut rewritten = words.get(..HEADER_WORDS).unwrap_or_default().to_vec();
    for instruction in instructions(words) {
        add(&instruction, &mut rewritten);
    }
    rewritten
}
