//! The sizes of one convolution, checked against its definition.

use super::approximation::Skip;
use super::{Approximation, Conv2d};
use crate::ops::checks::{at_most, countable};
use crate::{Algorithm, Error, Result};

/// Pairs are vertical, then horizontal. Each size, and each tensor's number of elements, fits an `i32`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    pub images: u64,
    pub groups: u64,
    /// In one group.
    pub channels: u64,
    /// In one group.
    pub filters: u64,
    pub image: [u64; 2],
    pub window: [u64; 2],
    pub pad: [u64; 2],
    pub stride: [u64; 2],
    pub output: [u64; 2],
    /// `Exact` in place of one that skips no line.
    pub approximation: Approximation,
}

/// Returns from the function with an error that names the operator.
macro_rules! refuse {
    ($($complaint:tt)+) => {
        return Err(Error::invalid(format!("operator `conv2d` {}", format_args!($($complaint)+))))
    };
}

impl Geometry {
    pub fn new(conv: &Conv2d, x: [u64; 4], w: [u64; 4]) -> Result<Self> {
        countable("x", &x)?;
        countable("w", &w)?;
        let ([images, all_channels, image @ ..], [all_filters, channels, window @ ..]) = (x, w);
        let (pad, stride, groups) = (conv.pad.map(u64::from), conv.stride.map(u64::from), u64::from(conv.groups));
        if stride.contains(&0) {
            refuse!("needs a stride of at least 1, not {stride:?}");
        }
        if groups == 0 || all_filters % groups != 0 {
            refuse!("cannot divide {all_filters} filters into {groups} groups");
        }
        if channels * groups != all_channels {
            let each = if groups > 1 { format!(" in each of {groups} groups") } else { String::new() };
            refuse!("has {all_channels} channels in `x`, but `w` takes {channels}{each}");
        }
        let padded = [0, 1].map(|axis| image[axis] + 2 * pad[axis]);
        at_most("the longer side of the padded image", padded[0].max(padded[1]), i32::MAX as u64)?;
        if window.contains(&0) {
            refuse!("needs a filter of at least 1×1, not {}×{}", window[0], window[1]);
        }
        if window[0] > padded[0] || window[1] > padded[1] {
            let [filter, image] = [window, padded].map(|[rows, columns]| format!("{rows}×{columns}"));
            refuse!("has a filter of {filter}, which is larger than the padded image of {image}");
        }
        let output = [0, 1].map(|axis| (padded[axis] - window[axis]) / stride[axis] + 1);
        // A stride that is never taken need not fit 31 bits.
        let stride = [0, 1].map(|axis| stride[axis].min(padded[axis]));
        let (filters, approximation) = (all_filters / groups, conv.approximation);
        let geometry = Self { images, groups, channels, filters, image, window, pad, stride, output, approximation };
        countable("out", &geometry.output_shape())?;
        geometry.with_checked_approximation()
    }

    fn with_checked_approximation(self) -> Result<Self> {
        let approximation = self.approximation;
        if approximation.skip().is_some_and(|Skip { rate, offset }| rate < 2 || offset >= rate) {
            refuse!("needs a rate of at least 2 and an offset below the rate, not {approximation}");
        }
        match self.perforation() {
            Some((axis, _)) if self.computed()[axis] == 0 => {
                let line = ["row", "column"][axis];
                refuse!("has only one output {line}, which {approximation} would skip")
            }
            Some(_) if self.computed() == self.output => Ok(self.exact()),
            _ => Ok(self),
        }
    }

    pub fn output_shape(&self) -> [u64; 4] {
        [self.images, self.groups * self.filters, self.output[0], self.output[1]]
    }

    pub(super) fn exact(self) -> Self {
        Self { approximation: Approximation::Exact, ..self }
    }

    /// The axis along which output lines are skipped, and which.
    pub(super) fn perforation(&self) -> Option<(usize, Skip)> {
        match self.approximation {
            Approximation::PerforateRows { .. } => Some(0).zip(self.approximation.skip()),
            Approximation::PerforateColumns { .. } => Some(1).zip(self.approximation.skip()),
            _ => None,
        }
    }

    pub(super) fn sampling(&self) -> Option<Skip> {
        self.approximation.skip().filter(|_| self.perforation().is_none())
    }

    /// The output rows and columns that are not skipped.
    pub(super) fn computed(&self) -> [u64; 2] {
        let mut lines = self.output;
        if let Some((axis, skip)) = self.perforation() {
            lines[axis] = skip.kept_below(lines[axis]);
        }
        lines
    }

    /// Sets the push constants of `geometry.glsl`.
    pub(super) fn push(&self, algorithm: Algorithm) -> Algorithm {
        let Skip { rate, offset } = self.approximation.skip().unwrap_or(Skip { rate: 0, offset: 0 });
        let skips = match self.approximation {
            Approximation::Exact => 0,
            Approximation::PerforateRows { .. } => 1,
            Approximation::PerforateColumns { .. } => 2,
            Approximation::Sample { .. } => 3,
        };
        // The shader's pairs are horizontal first.
        let flipped = |[down, across]: [u64; 2]| [across, down];
        algorithm
            .push("image_size", flipped(self.image))
            .push("window", flipped(self.window))
            .push("pad", flipped(self.pad))
            .push("stride", flipped(self.stride))
            .push("output_size", flipped(self.output))
            .push("computed", flipped(self.computed()))
            .push("images", self.images)
            .push("groups", self.groups)
            .push("channels", self.channels)
            .push("filters", self.filters)
            .push("skips", skips)
            .push("rate", rate)
            .push("offset", offset)
            .push("scale", self.sampling().map_or(1.0, |_| rate as f64 / (rate - 1) as f64) as f32)
    }
}
