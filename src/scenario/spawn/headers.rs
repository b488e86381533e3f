//! Lays out a tensor for a block with a header before a runtime array.
//!
//! Such a tensor is one struct, in which the array has a fixed length. Its `shape` gives that length, or its values do.

use tickgraph_shader::{Member, Type};

use crate::scenario::format::{self, Literal, Origin, Placed};
use crate::scenario::problem::{Result, refuse};
use crate::scenario::values::{Layout, count, structs};

/// The layout of the tensor that `spec` declares, as a shader's `block` has it.
pub(super) fn layout_of(block: &Type, spec: &format::Tensor) -> Result<Layout> {
    let Type::Struct { members, .. } = block else { return Layout::of_block(block) };
    let [_, .., Member { name, offset, ty: Type::Array { element, len: None, stride } }] = &members[..] else {
        return Layout::of_block(block);
    };
    let len = match (&spec.shape, listed(spec, name)?) {
        (Some(shape), _) => count(&shape.0)?,
        (None, Some(list)) if let Some(items) = structs(list) => items.len() as u64,
        (None, Some(list)) => numbers(list).div_ceil(element.leaves().len().max(1) as u64),
        (None, None) => {
            refuse!("block `{block}` ends in `{name}[]`; list its values, or give its length as the `shape`")
        }
    };
    let mut fixed = block.clone();
    if let Type::Struct { members, .. } = &mut fixed
        && let Some(Member { ty: Type::Array { len: open, .. }, .. }) = members.last_mut()
    {
        *open = Some(len);
    }
    Ok(Layout { runtime_array: Some((*offset, *stride)), ..Layout::of_block(&fixed)? })
}

/// The list that is written out for the member called `name`.
fn listed<'a>(spec: &'a format::Tensor, name: &str) -> Result<Option<&'a Placed<Literal>>> {
    let given = match spec.source()?.map(|source| source.value) {
        Some(Origin::Members(members)) => members.get(name).and_then(|member| member.data.as_ref()),
        Some(Origin::List(data)) => match structs(data).unwrap_or_default().first().map(|table| &table.value) {
            Some(Literal::Table(entries)) => entries.iter().find(|(own, _)| own.as_str() == name).map(|(_, it)| it),
            _ => None,
        },
        _ => None,
    };
    Ok(given.filter(|list| matches!(list.value, Literal::List(_))))
}

fn numbers(literal: &Placed<Literal>) -> u64 {
    if let Literal::List(items) = &literal.value { items.iter().map(numbers).sum() } else { 1 }
}
