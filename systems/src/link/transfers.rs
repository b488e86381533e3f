//! Checks copies, fills and swaps, and turns them into steps that Vulkan can do.

use std::sync::Arc;

use tickgraph_shader::Scalar;

use crate::context::Context;
use crate::error::aligned;
use crate::memory::{TensorMemory, TensorRange, TensorSpec, same_length};
use crate::nodes::{Step, Steps};
use crate::{DType, Error, Memory, Result};

/// The most bytes of a repeated element that are kept to copy from.
const PATTERN_BYTES: u64 = 1 << 20;

pub(super) fn copy(from: TensorRange, to: TensorRange, as_bytes: bool, steps: &mut Steps) -> Result {
    let source = &from.memory.label;
    let target = &to.memory.label;
    to.check_data((!as_bytes).then_some(from.dtype()), from.len())?;
    if from.access(false).conflicts_with(&to.access(true)) {
        let reason = format!("a copy within {source} has overlapping bytes {:?} and {:?}", from.bytes, to.bytes);
        return Err(Error::invalid(reason));
    }
    match (from.memory.image, to.memory.image) {
        (Some(first), Some(second)) if first != second || !from.is_whole() => {
            let reason = format!("a copy from image {source} to image {target} must be whole, of one shape and format");
            return Err(Error::invalid(reason));
        }
        (Some(image), None) => {
            aligned(format_args!("the start of {target} in a copy from an image"), to.bytes.start, image.texel_bytes())?
        }
        (None, Some(image)) => {
            aligned(format_args!("the start of {source} in a copy to an image"), from.bytes.start, image.texel_bytes())?
        }
        _ => {}
    }
    if from.len() > 0 {
        steps.list.push(Step::copy(from, to));
    }
    Ok(())
}

pub(super) fn fill(context: &Context, to: TensorRange, dtype: DType, element: &[u8], steps: &mut Steps) -> Result {
    to.check_data(Some(dtype), to.len())?;
    same_length(dtype.size(), element.len() as u64, Scalar::U8.into())?;
    if to.len() == 0 {
        return Ok(());
    }
    let is_image = to.memory.image.is_some();
    let word: [u8; 4] = std::array::from_fn(|index| element[index % element.len()]);
    let repeats_word = element.repeat(4) == word.repeat(element.len());
    if repeats_word && !is_image && to.bytes.start.is_multiple_of(4) && to.len().is_multiple_of(4) {
        steps.list.push(Step::Fill(Arc::new(to.written()), u32::from_ne_bytes(word)));
        return Ok(());
    }

    // Vulkan fills whole words of buffers only. All else is copied from a pattern.
    let count = (PATTERN_BYTES / dtype.size()).clamp(1, to.elements());
    let spec = TensorSpec::new(dtype, count, Memory::DeviceAndHost);
    let pattern = TensorMemory::internal(context, "fill pattern", spec, Some(element.repeat(count as usize)))?;
    let mut filled = 0;
    while filled < to.len() {
        // A buffer doubles what it has so far, which takes few steps however large it is.
        let source = if filled == 0 || is_image { TensorRange::whole(pattern.clone()) } else { to.slice(0, filled) };
        let next = to.slice(filled, source.len());
        filled += next.len();
        steps.list.push(Step::copy(source.slice(0, next.len()), next));
    }
    Ok(())
}

pub(super) fn swap(both: [Arc<TensorMemory>; 2], steps: &mut Steps) -> Result {
    if !both[0].spec.has_storage_like(&both[1].spec) {
        let [first, second] = both.map(|memory| {
            let TensorSpec { dtype, shape, memory: kind, .. } = &memory.spec;
            let form = if memory.image.is_some() { "an image" } else { "a buffer" };
            format!("{} is {form} of {dtype} {:?} in {kind:?} memory", memory.label, shape.0)
        });
        return Err(Error::invalid(format!("a swap needs two tensors that are alike, but {first}, and {second}")));
    }
    steps.list.push(Step::Swap(Arc::new(both.map(|memory| TensorRange::whole(memory).read_and_written()))));
    Ok(())
}
