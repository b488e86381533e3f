//! A convolution as the register kernel sees it: its input in units, and its sum in steps.
//!
//! `terms.glsl` defines the words. Pairs are vertical, then horizontal.

use crate::Scalar;
use crate::ops::conv::Geometry;
use crate::ops::conv::setup::UNIT_BYTES;

/// The units in a chunk.
pub(super) const CHUNK: u64 = 4;

#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// The convolution with the same sums whose pixels are those of the units. See [`Terms::new`].
    pub geometry: Geometry,
    /// The pixels in a unit.
    pub fold: u64,
    /// The axis that runs follow.
    pub along: usize,
    /// The units of a pixel, in one group.
    pub pixel_units: u64,
    /// Whether the input has those already.
    pub has_units: bool,
    /// Whether a step keeps every second channel of two chunks.
    pub halves: bool,
}

impl Terms {
    /// Few channels fill a unit better in pairs of pixels, which a window can only start at with an even stride.
    ///
    /// The outputs of a 1×1 filter can be put in any shape. In images eight wide and a `run` high, each load of a packed
    /// input is contiguous, and so is all that a team loads.
    pub fn new(original: Geometry, scalar: Scalar, run: u64) -> Self {
        let unit_channels = UNIT_BYTES / scalar.size();
        let Geometry { images, channels, image, window, stride, pad, dilation, .. } = original;
        let folds = scalar == Scalar::F16 && channels <= 4 && stride[1].is_multiple_of(2) && dilation[1] == 1;
        let mut geometry = original;
        let mut along = original.perforation().map_or(1, |(axis, _)| 1 - axis);
        if folds {
            geometry.image[1] = image[1].div_ceil(2);
            geometry.window[1] = (window[1] + pad[1] % 2).div_ceil(2);
            geometry.pad[1] = pad[1].div_ceil(2);
            geometry.stride[1] = stride[1] / 2;
        } else if original.is_pointwise() {
            let pixels = images * image[0] * image[1];
            let width = 1 << pixels.trailing_zeros().min(3);
            let rows = pixels / width;
            let image = [if rows.is_multiple_of(run) { run } else { rows }, width];
            geometry = Geometry { images: rows / image[0], image, output: image, ..original };
            along = 0;
        }
        let pixel_units = channels.div_ceil(unit_channels);
        Self {
            geometry,
            fold: if folds { 2 } else { 1 },
            along,
            pixel_units,
            has_units: original.x_layout.is_nhwc() && channels.is_multiple_of(unit_channels),
            halves: pixel_units > CHUNK && original.sampling().is_some_and(|skip| skip.rate == 2),
        }
    }

    /// Whether some values that the kernel loads have no weight: those that sampling drops, or that lie past the window.
    pub fn has_unused_values(&self) -> bool {
        self.pixel_units < CHUNK || (self.geometry.sampling().is_some() && !self.halves)
    }

    pub fn chunk_units(&self) -> u64 {
        self.pixel_units.min(CHUNK).next_power_of_two()
    }

    pub fn chunks(&self) -> u64 {
        self.pixel_units.div_ceil(CHUNK)
    }

    pub fn step_chunks(&self) -> u64 {
        if self.halves { 2 } else { 1 }
    }

    pub fn tap_groups(&self) -> u64 {
        self.geometry.window[self.along].div_ceil(CHUNK / self.chunk_units())
    }

    pub fn steps(&self) -> u64 {
        self.chunks().div_ceil(self.step_chunks()) * self.geometry.window[1 - self.along]
    }

    pub fn image_pixels(&self) -> u64 {
        self.geometry.image[0] * self.geometry.image[1]
    }

    /// The pixels of all images.
    pub fn pixels(&self) -> u64 {
        self.geometry.images * self.image_pixels()
    }

    /// The lines of the output that are computed.
    pub fn lines(&self) -> u64 {
        self.geometry.computed()[1 - self.along]
    }

    /// The columns of the input from the first that a run of this length reads in a step to the last.
    pub fn run_columns(&self, run: u64) -> u64 {
        let tap_group_pitch = CHUNK / self.chunk_units() * self.geometry.dilation[self.along];
        (run - 1) * self.geometry.stride[self.along] + (self.tap_groups() - 1) * tap_group_pitch + 1
    }
}
