//! Max and mean pooling.

use crate::ops::Layout;
use crate::ops::checks::{Checks, MOST_ELEMENTS, at_most, countable};
use crate::ops::kernel::{Contiguous, embedded, for_floats, in_teams, operands};
use crate::ops::windows::{Combination, Windows};
use crate::{Algorithm, Expansion, Operands, Operator, Result, Tensor};

/// The largest value or the mean of each window of `x` `[N, C, H, W]`, into `out` `[N, C, OH, OW]`.
///
/// Only values inside the image count, so padding changes no maximum and by default dilutes no mean. Pairs are
/// vertical, then horizontal.
///
/// ```
/// use tickgraph::{Algorithm, Manager, Op, Tensor, ops::Pool};
///
/// let gpu = Manager::new()?;
/// let x = gpu.add_tensor::<f32>(Tensor::new(&[1.0_f32, 2.0, 3.0, 6.0]).with_shape([1, 1, 2, 2]))?;
/// let mut pool = Algorithm::operator(Pool::max([2, 1])).bind(&x);
/// let out = gpu.add_output::<f32>(&mut pool, "out")?;
/// gpu.eval(Op::dispatch(&gpu.algorithm(pool)?))?;
/// assert_eq!(out.read()?, [3.0, 6.0]);
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Pool {
    pub(in crate::ops) is_max: bool,
    /// The rows and columns of the output, if the windows follow from those.
    pub(in crate::ops) output_size: Option<[u32; 2]>,
    window: [u32; 2],
    stride: [u32; 2],
    pad: [u32; 2],
    pad_after: [u32; 2],
    rounds_up: bool,
    counts_padding: bool,
    layout: Layout,
}

impl Pool {
    /// The largest value of each window. The windows lie side by side, with no padding.
    pub fn max(window: [u32; 2]) -> Self {
        Self {
            is_max: true,
            output_size: None,
            window,
            stride: window,
            pad: [0; 2],
            pad_after: [0; 2],
            rounds_up: false,
            counts_padding: false,
            layout: Layout::Nchw,
        }
    }

    /// The mean of each window. The windows lie side by side, with no padding.
    pub fn mean(window: [u32; 2]) -> Self {
        Self { is_max: false, ..Self::max(window) }
    }

    /// As [`adaptive_mean`](Self::adaptive_mean), but the largest value of each window.
    pub fn adaptive_max(output_size: [u32; 2]) -> Self {
        Self { output_size: Some(output_size), ..Self::max([1; 2]) }
    }

    /// The means of windows that divide each image into this many rows and columns. `[1, 1]` is global pooling.
    ///
    /// Output row `i` covers the rows from `⌊i·H / OH⌋` to just before `⌈(i + 1)·H / OH⌉`. It takes no stride or padding.
    pub fn adaptive_mean(output_size: [u32; 2]) -> Self {
        Self { is_max: false, ..Self::adaptive_max(output_size) }
    }

    /// Moves the window by this many rows and columns.
    pub fn stride(self, stride: [u32; 2]) -> Self {
        Self { stride, ..self }
    }

    /// Lets windows reach this many rows and columns past each side, which must be fewer than they have.
    pub fn pad(self, pad: [u32; 2]) -> Self {
        self.pad_unevenly(pad, pad)
    }

    /// As [`pad`](Self::pad), with `before` for the top and the left, and `after` for the bottom and the right.
    pub fn pad_unevenly(self, before: [u32; 2], after: [u32; 2]) -> Self {
        Self { pad: before, pad_after: after, ..self }
    }

    /// Whether the size of the output is rounded up, so that a last window may reach past the padding.
    pub fn ceil_mode(self, rounds_up: bool) -> Self {
        Self { rounds_up, ..self }
    }

    /// Whether a mean counts the padding as zeros.
    pub fn count_include_pad(self, counts_padding: bool) -> Self {
        Self { counts_padding, ..self }
    }

    /// Sets the order of the axes of `x` and `out`.
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// The padding that a mean counts, before and after the image.
    pub(in crate::ops) fn counted_pad(&self) -> [[u64; 2]; 2] {
        if self.counts_padding { [self.pad, self.pad_after].map(|pair| pair.map(u64::from)) } else { [[0; 2]; 2] }
    }

    /// Checks `x`. Those of an adaptive pool have a window and a stride of `⌈H / OH⌉`, which is right if OH divides H.
    pub(in crate::ops) fn windows(&self, inputs: &impl Checks) -> Result<Windows> {
        let Self { layout, .. } = *self;
        let [images, channels, image @ ..] =
            layout.sizes(inputs.axes("x", inputs.float_type("x")?, layout.axis_names())?);
        let [mut window, mut stride, pad] = [self.window, self.stride, self.pad].map(|pair| pair.map(u64::from));
        let output = match self.output_size {
            None => self.fitting_windows(inputs, image)?,
            Some(output) => {
                let output = output.map(u64::from);
                self.check_adaptive(inputs, image, output)?;
                window = [0, 1].map(|axis| image[axis].div_ceil(output[axis]));
                stride = window;
                output
            }
        };
        countable("out", &[images, channels, output[0], output[1]])?;
        Ok(Windows { images, channels, image, output, window, stride, dilation: [1; 2], pad, layout })
    }

    /// How many windows fit along each axis.
    fn fitting_windows(&self, inputs: &impl Checks, image: [u64; 2]) -> Result<[u64; 2]> {
        let [window, stride, pad, after] =
            [self.window, self.stride, self.pad, self.pad_after].map(|pair| pair.map(u64::from));
        if window.contains(&0) || stride.contains(&0) {
            let complaint = format_args!("needs a window and a stride of at least 1, not {window:?} and {stride:?}");
            return Err(inputs.refusal(complaint));
        }
        let refusal = |fault: &str| {
            let padding = if pad == after { format!("{pad:?}") } else { format!("{pad:?} and {after:?}") };
            inputs
                .refusal(format_args!("has a window of {window:?}, which {fault} image {image:?} padded by {padding}"))
        };
        let mut output = [0; 2];
        for axis in 0..2 {
            let padded = pad[axis] + image[axis] + after[axis];
            at_most("a side of the padded image", padded, MOST_ELEMENTS)?;
            let overhang = if self.rounds_up { stride[axis] - 1 } else { 0 };
            let room = (padded + overhang).checked_sub(window[axis]).ok_or_else(|| refusal("is larger than"))?;
            at_most("a side of the window", window[axis], MOST_ELEMENTS)?;
            if pad[axis].max(after[axis]) >= window[axis] || image[axis] == 0 {
                return Err(refusal("would hold no value of"));
            }
            // Rounding up must not add a window that starts behind the image.
            output[axis] = room.min(pad[axis] + image[axis] - 1) / stride[axis] + 1;
        }
        Ok(output)
    }

    fn check_adaptive(&self, inputs: &impl Checks, image: [u64; 2], output: [u64; 2]) -> Result {
        if (self.stride, self.pad, self.pad_after, self.rounds_up) != ([1; 2], [0; 2], [0; 2], false) {
            return Err(inputs.refusal("takes no stride, padding or `ceil_mode` with an output size"));
        }
        if image.contains(&0) || output.contains(&0) {
            return Err(inputs.refusal(format_args!("cannot divide image {image:?} into {output:?} windows")));
        }
        let largest = (image[0] * output[0]).max(image[1] * output[1]);
        at_most("a side of the image times that of the output", largest, MOST_ELEMENTS)
    }
}

impl Operator for Pool {
    fn name(&self) -> &str {
        if self.is_max { "max_pool" } else { "mean_pool" }
    }

    fn operands(&self) -> &[&str] {
        &["x", "out"]
    }

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        let Windows { images, channels, output: [rows, columns], .. } = self.windows(inputs)?;
        let out = self.layout.arrange([images, channels, rows, columns]);
        Ok(vec![("out", Tensor::zeros_of(inputs.float_type("x")?, out))])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let (windows, scalar) = (self.windows(ops.operands())?, ops.operands().float_type("x")?);
        let Windows { channels, image, output, window, stride, pad, .. } = windows;
        let is_uneven = self.output_size.is_some() && (0..2).any(|axis| !image[axis].is_multiple_of(output[axis]));
        let out = ops.operand("out")?;
        if windows.are_small() && !is_uneven {
            let combination =
                if self.is_max { Combination::Maximum } else { Combination::Mean { counted_pad: self.counted_pad() } };
            return ops.dispatch(windows.algorithm(scalar, &combination, &ops.operand("x")?, &out));
        }
        let pitch = if self.layout.is_nhwc() { channels } else { 1 };
        let pool = Algorithm::new(for_floats(embedded!("layers/pool.comp"), scalar))
            .bind_all(operands(ops, ["x", "out"])?)
            .constant("IS_MAX", self.is_max)
            .constant("IS_ADAPTIVE", is_uneven)
            .constant("COUNTS_PADDING", self.counts_padding && !is_uneven)
            .push("image", image)
            .push("pooled_size", output)
            .push("window", window)
            .push("stride", stride)
            .push("pad", pad)
            .push("padded_size", [0, 1].map(|axis| pad[axis] + image[axis] + u64::from(self.pad_after[axis])))
            .push("pitch", pitch);
        let area = image[0].min(window[0]) * image[1].min(window[1]);
        ops.dispatch(in_teams(pool, out.len(), area, if pitch == 1 { Contiguous::Terms } else { Contiguous::Items }))
    }
}
