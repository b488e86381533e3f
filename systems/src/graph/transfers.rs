//! Checks copies, fills and swaps, and turns them into steps that Vulkan can do.

use std::sync::Arc;

use tickgraph_shader::Scalar;

use super::cell::same_length;
use super::{Cell, Part, Step, Steps};
use crate::context::Context;
use crate::error::aligned;
use crate::{DType, Error, ErrorKind, Memory, Result, Tensor};

/// The most bytes of a repeated element that are kept to copy from.
const PATTERN_BYTES: u64 = 1 << 20;

pub(super) fn copy(from: Part, to: Part, as_bytes: bool, steps: &mut Steps) -> Result {
    let (source, target) = (&from.cell, &to.cell);
    to.check_data((!as_bytes).then_some(source.dtype), from.len())?;
    if from.access(false).conflicts_with(&to.access(true)) {
        let (from, to) = (&from.bytes, &to.bytes);
        return Err(Error::invalid(format!(
            "a copy within {} has overlapping bytes {from:?} and {to:?}",
            source.label
        )));
    }
    match (source.image, target.image) {
        (Some(first), Some(second)) if first != second || !from.is_whole() => {
            let (from, to) = (&source.label, &target.label);
            return Err(Error::invalid(format!(
                "a copy from image {from} to image {to} must be whole, of one shape and format"
            )));
        }
        (Some(image), None) => aligned(
            format_args!("the start of {} in a copy from an image", target.label),
            to.bytes.start,
            image.texel_bytes(),
        )?,
        (None, Some(image)) => aligned(
            format_args!("the start of {} in a copy to an image", source.label),
            from.bytes.start,
            image.texel_bytes(),
        )?,
        _ => {}
    }
    if from.len() > 0 {
        steps.list.push(Step::Copy { from, to });
    }
    Ok(())
}

pub(super) fn fill(context: &Context, to: Part, dtype: DType, element: &[u8], steps: &mut Steps) -> Result {
    to.check_data(Some(dtype), to.len())?;
    same_length(dtype.size(), element.len() as u64, Scalar::U8.into())?;
    if to.len() == 0 {
        return Ok(());
    }
    let word: [u8; 4] = std::array::from_fn(|index| element[index % element.len()]);
    let repeats_word = element.iter().cycle().take(4 * element.len()).zip(word.iter().cycle()).all(|(a, b)| a == b);
    if repeats_word && to.cell.image.is_none() && to.bytes.start.is_multiple_of(4) && to.len().is_multiple_of(4) {
        steps.list.push(Step::Fill { to, word: u32::from_ne_bytes(word) });
        return Ok(());
    }

    // Vulkan fills whole words of buffers only. All else is copied from a pattern.
    let count = (PATTERN_BYTES / dtype.size()).clamp(1, to.elements());
    let pattern = Tensor::from_bytes(dtype, count, element.repeat(count as usize)).with_memory(Memory::DeviceAndHost);
    let pattern = Part::whole(Cell::internal(context, "fill pattern", &pattern)?);
    let mut filled = 0;
    while filled < to.len() {
        // A buffer doubles what it has so far, which takes few steps however large it is.
        let source = if filled == 0 || to.cell.image.is_some() { pattern.clone() } else { to.slice(0, filled) };
        let next = to.slice(filled, source.len());
        filled += next.len();
        steps.list.push(Step::Copy { from: source.slice(0, next.len()), to: next });
    }
    Ok(())
}

pub(super) fn swap(first: Arc<Cell>, second: Arc<Cell>, steps: &mut Steps) -> Result {
    let form = |cell: &Cell| (cell.dtype, cell.shape.clone(), cell.memory, cell.image, cell.usage);
    if form(&first) != form(&second) {
        let describe = |cell: &Cell| {
            let kind = if cell.image.is_some() { "an image" } else { "a buffer" };
            format!("{} is {kind} of {} {:?} in {:?} memory", cell.label, cell.dtype, cell.shape, cell.memory)
        };
        let reason =
            format!("a swap needs two tensors that are alike, but {}, and {}", describe(&first), describe(&second));
        return Err(ErrorKind::Invalid(reason).into());
    }
    steps.list.push(Step::Swap(first, second));
    Ok(())
}
