//! Checks a tensor that holds a header and an array against a block that ends in a runtime array.

use tickgraph_shader::{Binding, Member, Type};

use super::struct_fields::{check_members, is_another_number};
use crate::Result;
use crate::error::mismatch;
use crate::memory::{Header, TensorMemory};

/// Says whether it has judged the two, which it does if `tensor` has a header and `block` has a runtime array.
pub(super) fn check_header(binding: &Binding, block: &Type, tensor: &TensorMemory) -> Result<bool> {
    // The fields may follow either the source or the wrappers that its compiler added.
    check(binding, block, tensor).or_else(|error| check(binding, &block.without_wrappers().ok_or(error)?, tensor))
}

fn check(binding: &Binding, block: &Type, tensor: &TensorMemory) -> Result<bool> {
    let (Some(Header { bytes, item }), Type::Struct { members, .. }) = (tensor.spec.fields.header(), block) else {
        return Ok(false);
    };
    let Some((Member { name, offset, ty: Type::Array { element, len: None, stride } }, header)) = members.split_last()
    else {
        return Ok(false);
    };
    let label = &tensor.label;
    if *offset != bytes {
        let given = format!("the header of {label} has {bytes} bytes, with its padding");
        return Err(mismatch(format_args!("`{element} {name}[]` at offset {offset} of {binding}"), given));
    }
    if *stride != item.size() || is_another_number(item, element) {
        let shader = format!("`{element} {name}[]` at {binding}, whose elements lie {stride} bytes apart");
        return Err(mismatch(shader, format!("each item of {label} is {item}")));
    }

    // The header and the items are each checked only if some of their fields are named.
    let prefix = format!("{name}.");
    let (of_items, of_header): (Vec<_>, Vec<_>) =
        tensor.spec.fields.list().iter().cloned().partition(|field| field.name.starts_with(&prefix));
    check_members(binding, header, "", &of_header, tensor)?;
    if let Type::Struct { members, .. } = &**element {
        check_members(binding, members, name, &of_items, tensor)?;
    }
    Ok(true)
}
