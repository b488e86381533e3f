//! Refuses what the validator would choke on, or would let through to a driver that does.

use rspirv::spirv::{Decoration, Op};
use rustc_hash::FxHashMap;

use super::{Declarations, instruction::Id};
use crate::{
    ShaderError,
    limits::{self, MAX_BINDING, MAX_TYPE_DEPTH, MAX_TYPE_PARTS},
};

/// The validator walks types as trees, so forty structs that each hold the last one twice would keep it for years.
pub(crate) fn before_validation(declarations: &Declarations) -> Result<(), ShaderError> {
    let mut trees = FxHashMap::<Id, (usize, usize)>::default();
    for ty in &declarations.definitions {
        let inner = match ty.op {
            Op::TypeStruct => &ty.operands[..],
            Op::TypeArray | Op::TypeRuntimeArray => &[ty.operand(0)],
            _ => continue,
        };
        let (mut depth, mut parts) = (1, 1_usize);
        for (inner_depth, inner_parts) in inner.iter().map(|id| trees.get(id).copied().unwrap_or((1, 1))) {
            (depth, parts) = (depth.max(inner_depth + 1), parts.saturating_add(inner_parts));
        }
        limits::check("the nesting of a type", depth, MAX_TYPE_DEPTH)?;
        limits::check("the number of parts of a type", parts, MAX_TYPE_PARTS)?;
        trees.insert(ty.id, (depth, parts));
    }
    Ok(())
}

pub(crate) fn after_validation(declarations: &Declarations) -> Result<(), ShaderError> {
    if let Some(reason) = declarations.contradiction.clone() {
        return Err(ShaderError::InvalidSpirv { reason });
    }
    // The driver would not find it under the name that we pass.
    if let Some(entry) = declarations.entry_points.iter().find(|entry| entry.name.contains(char::REPLACEMENT_CHARACTER))
    {
        return Err(ShaderError::InvalidSpirv {
            reason: format!("the name of entry point {:?} is not UTF-8", entry.name),
        });
    }
    let numbers =
        declarations.variables.iter().filter_map(|variable| declarations.decoration(variable.id, Decoration::Binding));
    limits::check("a binding's number", numbers.max().unwrap_or(0) as usize, MAX_BINDING as usize)
}
