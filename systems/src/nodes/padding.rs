//! Checks that a tensor has the padding that its block has, as a `vec3[]` does after each three floats.
//!
//! A tensor is only bytes with a shape and an element size, so those are all the evidence. Where they show that the
//! data is packed it is refused, and where it could be either it is warned of.

use std::iter::successors;

use tickgraph_shader::{Binding, Member, Type};

use crate::error::mismatch;
use crate::memory::TensorRange;
use crate::warnings::Warner;
use crate::{DType, Result};

pub(super) const ADVICE: &str = "add the padding (in a scenario, `dtype = \"struct\"` does), declare the block \
                                 `layout(scalar)`, or bind a reinterpreted view if the data is right as it is";

/// The bytes from one item to the next, without padding and with it.
#[derive(Clone, Copy)]
struct Spacing {
    packed: u64,
    padded: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Packed {
    No,
    Likely,
    Yes,
}

/// Checks `range` against the array that `block` ends with, if it has one.
pub(super) fn check(binding: &Binding, block: &Type, range: &TensorRange, warner: Warner) -> Result {
    let Type::Struct { members, .. } = block else { return Ok(()) };
    let Some((Member { offset, ty: array @ Type::Array { element, len, stride }, .. }, header)) = members.split_last()
    else {
        return Ok(());
    };
    let spacing = Spacing { packed: element.packed_size(), padded: *stride };
    let packed_header = header.iter().map(|member| member.ty.packed_size()).fold(0, u64::saturating_add);
    if spacing.packed == 0 || (spacing.packed == spacing.padded && packed_header == *offset) {
        return Ok(());
    }

    let bytes = range.len();
    let fits_packed = bytes.checked_sub(packed_header).is_some_and(|rest| rest.is_multiple_of(spacing.packed));
    let last_bytes = bytes.saturating_sub(*offset).checked_rem(*stride).unwrap_or(0);
    let lacks_last_padding = last_bytes != 0 && last_bytes == element.unpadded_end();
    let fits_padded = last_bytes == 0 || lacks_last_padding;
    let by_rows = if *offset == 0 { judge_rows(element, spacing, range, fits_padded) } else { None };
    let is_packed = match by_rows {
        // One `vec3` is the same either way.
        _ if *offset == 0 && bytes <= element.unpadded_end() => Packed::No,
        Some(is_packed) => is_packed,
        None if !fits_packed || (len.is_some() && bytes <= block.size()) => Packed::No,
        None if len.is_none() && *offset == 0 && !fits_padded => Packed::Yes,
        None => Packed::Likely,
    };

    let TensorRange { memory, .. } = range;
    let shader = || match offset {
        0 => format!("`{array}` at {binding}, whose elements have {} bytes and lie {stride} apart", spacing.packed),
        _ => format!("`{array}` at {binding}, whose elements start at byte {offset} and lie {stride} bytes apart"),
    };
    let given = |verdict: &str| {
        let part = if range.is_whole() { String::new() } else { format!("a view of {bytes} bytes of ") };
        format!("{part}{} ({}, shape {:?}) {verdict}", memory.label, range.dtype(), &memory.spec.shape.0[..])
    };
    let packed = |verdict: &str| mismatch(shader(), given(&format!("{verdict} packed, with no padding; {ADVICE}")));
    match is_packed {
        // A shader that sees the bytes as another type too may well use this one with care.
        Packed::Yes if binding.aliases().nth(1).is_none() => return Err(packed("is")),
        Packed::Yes | Packed::Likely => warner.warn(packed("may be")),
        Packed::No if lacks_last_padding && len.is_none() && binding.is_measured => {
            let verdict = "lacks the padding of its last element, which `.length()` therefore leaves out; add it";
            warner.warn(mismatch(shader(), given(verdict)));
        }
        Packed::No => {}
    }
    Ok(())
}

/// What the tensor's element type and shape say of an array of `element`, if anything.
fn judge_rows(element: &Type, spacing: Spacing, range: &TensorRange, fits_padded: bool) -> Option<Packed> {
    let has_rows = |is_wanted: &dyn Fn(u64) -> bool| row_sizes(range).any(is_wanted);
    let is_padded = items(element, spacing).any(|(_, item)| has_rows(&|row| row == item.padded));
    // Any tensor of numbers has items of one number, so those say nothing.
    let mut items = items(element, spacing).filter(|(ty, _)| !matches!(ty, Some(Type::Scalar(_))));
    match items.find(|(_, item)| has_rows(&|row| row == item.packed)) {
        // The padding may be rows of its own, as when a struct of 16 bytes lies in two `vec4`.
        Some((_, item)) if is_padded || (fits_padded && item.padded.is_multiple_of(item.packed)) => {
            Some(Packed::Likely)
        }
        Some(_) => Some(Packed::Yes),
        None if is_padded => Some(Packed::No),
        None => has_rows(&|row| row.is_multiple_of(spacing.padded) && !row.is_multiple_of(spacing.packed))
            .then_some(Packed::No),
    }
}

/// An array's element, and then what that is an array of, as far as these are padded. A matrix's column has no type.
fn items(element: &Type, spacing: Spacing) -> impl Iterator<Item = (Option<&Type>, Spacing)> {
    let all = successors(Some((Some(element), spacing)), |&(ty, _)| match *ty? {
        Type::Array { ref element, stride, .. } => {
            Some((Some(&**element), Spacing { packed: element.packed_size(), padded: stride }))
        }
        Type::Matrix { scalar, columns, rows, stride, row_major, .. } => {
            let numbers = if row_major { columns } else { rows };
            Some((None, Spacing { packed: scalar.size() * u64::from(numbers), padded: stride.into() }))
        }
        _ => None,
    });
    all.filter(|(_, item)| item.packed != item.padded)
}

/// The bytes of a struct element, and of a step along each axis but the last. A view must hold whole ones.
fn row_sizes(range: &TensorRange) -> impl Iterator<Item = u64> {
    let dtype = range.dtype();
    let inner_axes = range.memory.spec.shape.0.iter().skip(1).rev();
    let rows = inner_axes.scan(dtype.size(), |bytes, &len| {
        *bytes = bytes.saturating_mul(len);
        Some(*bytes)
    });
    let element = matches!(dtype, DType::Struct(_)).then_some(dtype.size());
    let is_whole = |&row: &u64| row > 0 && range.bytes.start.is_multiple_of(row) && range.len().is_multiple_of(row);
    element.into_iter().chain(rows).filter(is_whole)
}
