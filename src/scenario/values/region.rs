//! Some of a tensor's elements: all, a run of them, or a slice along each axis.
//!
//! Slices are written as in NumPy. A region always lies within its tensor.

use std::ops::Range;

use super::array::{count, strided};
use crate::scenario::format::Part;
use crate::scenario::problem::{At, Result, refuse};

/// Evenly spaced elements along each axis.
#[derive(Clone, Debug)]
pub struct Region {
    /// The row-major index in the tensor of the first element.
    first: u64,
    /// The shape of what is picked. An axis picked by one index is left out.
    pub shape: Vec<u64>,
    /// The distance in the tensor between neighbours along each of those axes.
    strides: Vec<u64>,
}

impl Region {
    /// The elements that `part` picks in a tensor of `shape`.
    pub fn new(shape: &[u64], part: &Part) -> Result<Self> {
        let elements = count(shape)?;
        let is_range = part.offset.is_some() || part.len.is_some();
        match part.slice {
            Some(slice) if is_range => refuse!(at slice.span(), "give `slice`, or `offset` and `len`, but not both"),
            Some(slice) => Self::sliced(shape, slice).at(slice.span()),
            None if is_range => {
                let range = element_range(elements, part.offset, part.len)?;
                Ok(Self { first: range.start, shape: vec![range.end - range.start], strides: vec![1] })
            }
            None => Self::sliced(shape, ""),
        }
    }

    fn sliced(shape: &[u64], slice: &str) -> Result<Self> {
        let picks: Vec<_> = slice.trim().trim_matches(['[', ']']).split_terminator(',').collect();
        if picks.len() > shape.len() {
            refuse!("the slice has {} axes, and shape {shape:?} has {}", picks.len(), shape.len());
        }
        let mut region = Self { first: 0, shape: Vec::new(), strides: Vec::new() };
        for (axis, &side) in shape.iter().enumerate() {
            let pick = picks.get(axis).map_or(":", |pick| pick.trim());
            let stride = count(&shape[axis + 1..])?;
            // A negative index counts from the end.
            let index = |text: &str, default: u64| match text.trim().parse::<i128>() {
                _ if text.trim().is_empty() => Ok(default),
                Ok(index) if index.unsigned_abs() > side.into() => {
                    refuse!("`{pick}` reaches outside axis {axis}, whose length is {side}")
                }
                Ok(index) => Ok(if index < 0 { index + i128::from(side) } else { index } as u64),
                Err(_) => refuse!("`{pick}` is not an index, `start:stop` or `start:stop:step`"),
            };
            let (start, stop, step) = match pick.splitn(3, ':').collect::<Vec<_>>()[..] {
                [start, stop] => (index(start, 0)?, index(stop, side)?, 1),
                [start, stop, step] => match step.trim().parse::<u64>() {
                    Ok(step @ 1..) => (index(start, 0)?, index(stop, side)?, step.min(side.max(1))),
                    _ => refuse!("the step of `{pick}` is not a whole number, 1 or more"),
                },
                _ => {
                    // A lone index moves the start, and adds no axis.
                    let only = index(pick, side)?;
                    if only == side {
                        refuse!("`{pick}` is not an index of axis {axis}, whose length is {side}");
                    }
                    region.first = region.first.saturating_add(only * stride);
                    continue;
                }
            };
            if start > stop {
                refuse!("`{pick}` ends before it starts");
            }
            region.first = region.first.saturating_add(start * stride);
            region.shape.push((stop - start).div_ceil(step));
            region.strides.push(stride * step);
        }
        if region.len() == 0 {
            region.first = 0;
        }
        Ok(region)
    }

    pub fn len(&self) -> u64 {
        self.shape.iter().product()
    }

    /// The row-major index in the tensor of the `nth` element picked.
    pub fn element(&self, nth: u64) -> u64 {
        self.first + strided(nth, &self.shape, &self.strides)
    }

    /// The shortest run of the tensor's elements that holds them all.
    pub fn cover(&self) -> Range<u64> {
        let end = if self.len() == 0 { self.first } else { self.element(self.len() - 1) + 1 };
        self.first..end
    }
}

/// `len` elements from `offset`, which must lie among the tensor's `elements`.
pub fn element_range(elements: u64, offset: Option<u64>, len: Option<u64>) -> Result<Range<u64>> {
    let start = offset.unwrap_or(0);
    let end = len.map_or(elements.max(start), |len| start.saturating_add(len));
    if end > elements {
        refuse!("elements {start}..{end} are not within the tensor's {elements}");
    }
    Ok(start..end)
}
