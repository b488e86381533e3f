//! Refuses what the validator would take for ever on, or would let through to a driver that cannot cope.

use rspirv::spirv::Op;
use rustc_hash::FxHashMap;

use super::Declarations;
use super::instruction::Id;
use crate::limits::{self, MAX_BINDING, MAX_TYPE_DEPTH, MAX_TYPE_PARTS};
use crate::{Result, ShaderError};

/// The validator walks types as trees, so forty structs that each hold the last one twice would keep it for years.
pub(crate) fn before_validation(declarations: &Declarations) -> Result<()> {
    let mut trees = FxHashMap::<Id, (u64, u64)>::default();
    for ty in &declarations.definitions {
        let inner = match ty.op {
            Op::TypeStruct => &ty.operands[..],
            Op::TypeArray | Op::TypeRuntimeArray => &[ty.operand(0)],
            _ => continue,
        };
        let (mut depth, mut parts) = (1, 1_u64);
        for (inner_depth, inner_parts) in inner.iter().map(|id| trees.get(id).copied().unwrap_or((1, 1))) {
            depth = depth.max(inner_depth + 1);
            parts = parts.saturating_add(inner_parts);
        }
        limits::check("the nesting of a type", depth, MAX_TYPE_DEPTH)?;
        limits::check("the number of parts of a type", parts, MAX_TYPE_PARTS)?;
        trees.insert(ty.id, (depth, parts));
    }
    Ok(())
}

pub(crate) fn after_validation(declarations: &Declarations) -> Result<()> {
    if let Some(reason) = declarations.contradiction.clone() {
        return Err(ShaderError::InvalidSpirv { reason });
    }
    // The driver would not find it under the name that we pass.
    let mut names = declarations.entry_points.iter().map(|entry| &entry.name);
    if let Some(name) = names.find(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
        return Err(ShaderError::InvalidSpirv { reason: format!("the name of entry point {name:?} is not UTF-8") });
    }

    limits::check("a binding's number", declarations.binding_numbers().max().unwrap_or(0).into(), MAX_BINDING.into())
}
