//! Checks the fields that a tensor names against the struct that a shader declares for it.
//!
//! Each member of the shader needs a field. A field with no member is padding, and is not checked.

use tickgraph_shader::{Binding, Member, Type};

use crate::error::mismatch;
use crate::memory::{Field, TensorMemory};
use crate::{DType, Result};

/// `block` is the type of `binding`, to which `tensor` is bound.
pub(super) fn check_fields(binding: &Binding, block: &Type, tensor: &TensorMemory) -> Result {
    let fields = tensor.spec.fields.list();
    if fields.is_empty() {
        return Ok(());
    }
    let check = |block: &Type| check_members(binding, element_members(block, fields), "", fields, tensor);
    // The fields may follow either the source or the wrappers that its compiler added.
    match block.without_wrappers() {
        Some(declared) => check(block).or_else(|_| check(&declared)),
        None => check(block),
    }
}

/// Checks the `members` of the struct at the path `parent` against `fields` of `tensor`, if there are any.
pub(super) fn check_members(
    binding: &Binding,
    members: &[Member],
    parent: &str,
    fields: &[Field],
    tensor: &TensorMemory,
) -> Result {
    let misfit = if fields.is_empty() { None } else { first_misfit(members, parent, 0, fields) };
    let Some(Misfit { path, offset, ty, given }) = misfit else {
        return Ok(());
    };
    let shader = format!("`{ty} {path}` of {} bytes at offset {offset} of {binding}", ty.size());
    Err(mismatch(shader, format!("{} has {given}", tensor.label)))
}

/// A member of the shader's struct, and what the tensor has for it.
struct Misfit<'a> {
    path: String,
    offset: u64,
    ty: &'a Type,
    given: String,
}

/// The members that stand for one element of the tensor.
fn element_members<'a>(block: &'a Type, fields: &[Field]) -> &'a [Member] {
    let Type::Struct { members, .. } = block else { return &[] };
    let [only] = members.as_slice() else { return members };
    if fields.iter().any(|field| field.name == only.name || is_inside(field, &only.name)) {
        return members;
    }
    match (&only.ty, block.element()) {
        (Type::Struct { members, .. }, _) | (_, Some((Type::Struct { members, .. }, _))) => members,
        // A shader that reads plain numbers or vectors names no members.
        (_, Some(_)) => &[],
        _ => members,
    }
}

/// `members` are those of the struct at `parent`, which starts at byte `start` of the element.
fn first_misfit<'a>(members: &'a [Member], parent: &str, start: u64, fields: &[Field]) -> Option<Misfit<'a>> {
    members.iter().find_map(|Member { name, offset, ty }| {
        let path = if parent.is_empty() { name.clone() } else { format!("{parent}.{name}") };
        let offset = start.saturating_add(*offset);
        if let Type::Struct { members, .. } = ty
            && fields.iter().any(|field| is_inside(field, &path))
        {
            return first_misfit(members, &path, offset, fields);
        }
        // Stripped SPIR-V has no names, so only the places of its members can be checked.
        let field =
            fields.iter().find(|field| if name.is_empty() { field.offset == offset } else { field.name == path });
        let given = match field {
            None if name.starts_with('_') => return None,
            None if name.is_empty() && matches!(ty, Type::Struct { .. }) => return None,
            None => "no such field".to_owned(),
            Some(field) if field.offset != offset => format!("that field at offset {}", field.offset),
            Some(field) if field.dtype.size() < ty.size() => format!("only {} bytes in that field", field.dtype.size()),
            Some(field) if is_another_number(field.dtype, ty) => format!("{} in that field", field.dtype),
            Some(_) => return None,
        };
        Some(Misfit { path, offset, ty, given })
    })
}

/// Whether `field` is a part of the inner struct at `path`.
fn is_inside(field: &Field, path: &str) -> bool {
    field.name.strip_prefix(path).is_some_and(|rest| rest.starts_with('.'))
}

/// Integers that differ only in sign count as the same, as they do for whole tensors.
pub(super) fn is_another_number(given: DType, declared: &Type) -> bool {
    let (DType::Scalar(given), Type::Scalar(declared)) = (given, declared) else { return false };
    given.size() != declared.size() || given.is_float() != declared.is_float()
}
