//! The shader for small windows, which pooling and depthwise convolution share. It is bound by memory, not arithmetic.

use super::Layout;
use super::epilogue::Epilogue;
use super::kernel::{LOCAL_SIZE, embedded, for_floats, for_vectors, raw, widest, with_pairs, workgroup_grid};
use crate::{Algorithm, Operand, Scalar};

/// The outputs below one another that one invocation computes.
const STRIP: u64 = 4;
/// The loops are unrolled, so their lengths are bounded.
const MOST_TAPS: u64 = 49;
const MOST_STRIDE: u64 = 4;
const MOST_DILATION: u64 = 4;
/// Coordinates are signed, and a strip may reach past the padding.
const LONGEST_SIDE: u64 = 1 << 30;

/// A window for each output of each channel. Pairs are vertical, then horizontal.
#[derive(Clone, Copy)]
pub(crate) struct Windows {
    pub images: u64,
    pub channels: u64,
    pub image: [u64; 2],
    pub output: [u64; 2],
    pub window: [u64; 2],
    pub stride: [u64; 2],
    pub dilation: [u64; 2],
    /// Above and to the left.
    pub pad: [u64; 2],
    pub layout: Layout,
}

/// What becomes of the values under a window.
pub(crate) enum Combination<'a> {
    Maximum,
    /// Their sum, divided by the number of taps in the image and in this much padding before and after it.
    Mean {
        counted_pad: [[u64; 2]; 2],
    },
    /// The `weights` are `[C, taps]`, or in NHWC `[taps, C]`. Sampling gives the rate and offset of `dropped` taps.
    WeightedSum {
        weights: &'a Operand,
        dropped: Option<[u64; 2]>,
        epilogue: &'a Epilogue,
    },
}

impl Windows {
    /// Whether the shader can compute them.
    pub fn are_small(&self) -> bool {
        let is_short = |axis: usize| {
            self.stride[axis] <= MOST_STRIDE
                && self.dilation[axis] <= MOST_DILATION
                && self.image[axis].max(self.output[axis] * self.stride[axis]) <= LONGEST_SIDE
        };
        (2..=MOST_TAPS).contains(&(self.window[0] * self.window[1])) && is_short(0) && is_short(1)
    }

    /// The dispatch for windows that [are small](Self::are_small).
    pub fn algorithm(&self, scalar: Scalar, combination: &Combination, x: &Operand, out: &Operand) -> Algorithm {
        let width = if self.layout.is_nhwc() { widest(self.channels) } else { 1 };
        let strip = STRIP.min(self.output[0]);
        let shader =
            for_vectors(for_floats(embedded!("layers/windows.comp"), scalar), scalar, width).define("STRIP", strip);
        let pairs = [("WINDOW", self.window), ("STRIDE", self.stride), ("DILATION", self.dilation)];
        let shader = with_pairs(shader, pairs);
        let algorithm = match *combination {
            Combination::Maximum => Epilogue::default().algorithm(shader.define("MAXIMUM", 1), self.layout),
            Combination::Mean { .. } => Epilogue::default().algorithm(shader, self.layout),
            Combination::WeightedSum { weights, dropped, epilogue } => {
                let [rate, offset] = dropped.unwrap_or([1, 0]).map(|number| format!("{number}u"));
                let shader = shader.define("WEIGHTED_SUM", 1).define("RATE", rate).define("OFFSET", offset);
                epilogue.algorithm(shader, self.layout).bind_to("w", raw(weights))
            }
        };
        let [before, after] =
            if let Combination::Mean { counted_pad } = *combination { counted_pad } else { [[0; 2]; 2] };
        let vectors = self.channels / width;
        let items = self.images * vectors * self.output[0].div_ceil(strip) * self.output[1];
        // The shader's pairs are horizontal first.
        let flipped = |[down, across]: [u64; 2]| [across as i64, down as i64];
        algorithm
            .bind_to("x", raw(x))
            .bind_to("result", raw(out))
            .push("image_size", flipped(self.image))
            .push("output_size", flipped(self.output))
            .push("pad", flipped(self.pad))
            .push("counted_from", flipped(before).map(|pad| -pad))
            .push("counted_to", flipped([0, 1].map(|axis| self.image[axis] + after[axis])))
            .push("vectors", vectors)
            .push("items", items)
            .workgroups(workgroup_grid(items.div_ceil(LOCAL_SIZE)))
    }
}
