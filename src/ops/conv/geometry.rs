//! The sizes of one convolution, checked against its definition.

use super::approximation::Skip;
use super::{Approximation, Conv2d};
use crate::ops::Layout;
use crate::ops::checks::{at_most, countable};
use crate::{Algorithm, Error, Result, Shader};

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
    /// Above and to the left. The rest of the padding only shows in `output`.
    pub pad: [u64; 2],
    /// 1 along an axis on which the window has one tap.
    pub dilation: [u64; 2],
    pub stride: [u64; 2],
    pub output: [u64; 2],
    /// `Exact` in place of one that skips no line.
    pub approximation: Approximation,
    pub x_layout: Layout,
    pub out_layout: Layout,
    /// Whether `w` has a column for each filter, as that of a matrix product may. Only tiles can read it.
    pub filters_last: bool,
}

/// Returns from the function with an error that names the operator.
macro_rules! refuse {
    ($($complaint:tt)+) => {
        return Err(Error::invalid(format!("operator `conv2d` {}", format_args!($($complaint)+))))
    };
}

impl Geometry {
    /// `x` is N, C, H and W, whatever its layout.
    pub fn new(conv: &Conv2d, x: [u64; 4], w: [u64; 4]) -> Result<Self> {
        countable("x", &x)?;
        countable("w", &w)?;
        let ([images, all_channels, image @ ..], [all_filters, channels, window @ ..]) = (x, w);
        let [pad, pad_after, stride, dilation] =
            [conv.pad, conv.pad_after, conv.stride, conv.dilation].map(|pair| pair.map(u64::from));
        let groups = u64::from(conv.groups);
        if dilation.contains(&0) {
            refuse!("needs a dilation of at least 1, not {dilation:?}");
        }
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
        let padded = [0, 1].map(|axis| pad[axis] + image[axis] + pad_after[axis]);
        at_most("the longer side of the padded image", padded[0].max(padded[1]), i32::MAX as u64)?;
        if window.contains(&0) {
            refuse!("needs a filter of at least 1×1, not {}×{}", window[0], window[1]);
        }
        let dilation = [0, 1].map(|axis| if window[axis] == 1 { 1 } else { dilation[axis] });
        let extent = extent(window, dilation);
        if extent[0] > padded[0] || extent[1] > padded[1] {
            let [filter, image] = [extent, padded].map(|[rows, columns]| format!("{rows}×{columns}"));
            let dilated = if extent == window { "" } else { " with its dilation" };
            refuse!("has a filter of {filter}{dilated}, which is larger than the padded image of {image}");
        }
        let output = [0, 1].map(|axis| (padded[axis] - extent[axis]) / stride[axis] + 1);
        // A stride that is never taken need not fit 31 bits.
        let stride = [0, 1].map(|axis| stride[axis].min(padded[axis]));
        let geometry = Self {
            images,
            groups,
            channels,
            filters: all_filters / groups,
            image,
            window,
            pad,
            dilation,
            stride,
            output,
            approximation: conv.approximation,
            x_layout: conv.layout,
            out_layout: conv.output_layout.unwrap_or(conv.layout),
            filters_last: false,
        };
        countable("out", &geometry.output_sizes())?;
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

    /// N, F, OH and OW, whatever the layout.
    pub fn output_sizes(&self) -> [u64; 4] {
        [self.images, self.groups * self.filters, self.output[0], self.output[1]]
    }

    pub fn output_shape(&self) -> [u64; 4] {
        self.out_layout.arrange(self.output_sizes())
    }

    /// The rows and columns that a dilated window reaches over.
    pub(super) fn extent(&self) -> [u64; 2] {
        extent(self.window, self.dilation)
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

    /// Whether each output comes from the pixel in its own place alone.
    pub(super) fn is_pointwise(&self) -> bool {
        (self.window, self.stride, self.pad) == ([1; 2], [1; 2], [0; 2])
            && self.output == self.image
            && self.perforation().is_none()
    }

    /// Sets the push constants of `geometry.glsl`.
    pub(super) fn push(&self, mut algorithm: Algorithm) -> Algorithm {
        for (name, pair) in self.pairs() {
            algorithm = algorithm.push(name, pair);
        }
        for (name, number) in self.numbers() {
            algorithm = algorithm.push(name, number);
        }
        algorithm.push("scale", self.scale())
    }

    /// Makes them constants instead, for a shader that is worth compiling for each shape.
    pub(super) fn fix(&self, shader: Shader) -> Shader {
        let pairs = self.pairs().map(|(name, [x, y])| format!("const uvec2 {name} = uvec2({x}u, {y}u);"));
        let numbers = self.numbers().map(|(name, number)| format!("const uint {name} = {number}u;"));
        let scale = format!("const float scale = {:?};", self.scale());
        shader.define("FIXED_GEOMETRY", pairs.concat() + &numbers.concat() + &scale)
    }

    /// The shader's pairs are horizontal first.
    fn pairs(&self) -> [(&'static str, [u64; 2]); 6] {
        let pairs = [
            ("image_size", self.image),
            ("window", self.window),
            ("pad", self.pad),
            ("stride", self.stride),
            ("output_size", self.output),
            ("computed", self.computed()),
        ];
        pairs.map(|(name, [down, across])| (name, [across, down]))
    }

    fn numbers(&self) -> [(&'static str, u64); 7] {
        // Even where nothing is skipped, a shader must not divide by a constant 0.
        let Skip { rate, offset } = self.approximation.skip().unwrap_or(Skip { rate: 2, offset: 0 });
        let skips = match self.approximation {
            Approximation::Exact => 0,
            Approximation::PerforateRows { .. } => 1,
            Approximation::PerforateColumns { .. } => 2,
            Approximation::Sample { .. } => 3,
        };
        [
            ("images", self.images),
            ("groups", self.groups),
            ("channels", self.channels),
            ("filters", self.filters),
            ("skips", skips),
            ("rate", rate),
            ("offset", offset),
        ]
    }

    fn scale(&self) -> f32 {
        self.sampling().map_or(1.0, |Skip { rate, .. }| rate as f64 / (rate - 1) as f64) as f32
    }
}

fn extent(window: [u64; 2], dilation: [u64; 2]) -> [u64; 2] {
    [0, 1].map(|axis| (window[axis] - 1) * dilation[axis] + 1)
}
