//! Two-dimensional convolution, exact and approximate.

mod approximation;
#[cfg(feature = "scenarios")]
pub(crate) mod args;
mod geometry;
mod passes;
mod product;
mod registers;
mod setup;
mod shared;
mod tiles;

pub use approximation::{Approximation, Knob};
pub(super) use geometry::Geometry;
pub(super) use product::multiply_in_tiles;
use setup::Tensors;
pub use tiles::Tile;
#[cfg(feature = "testing")]
pub use {registers::RegisterTile, shared::SharedTile};

use super::checks::Checks;
use super::epilogue::Epilogue;
use super::kernel::signature;
use super::{Activation, Layout};
use crate::{Expansion, Operands, Operator, Result, Tensor};

/// Convolves images `x` `[N, C, H, W]` with filters `w` `[F, C / groups, KH, KW]` into `out` `[N, F, OH, OW]`.
///
/// Two more operands are optional: `bias` `[F]`, and `residual`, which has the shape of `out`. The result is
/// `activation(sum + bias + residual)`.
///
/// All operands are `f32` or all are `f16`; sums are `f32` in either case. The filter is not flipped, and
/// the padding is zeros. Pairs are vertical, then horizontal.
///
/// ```
/// use tickgraph::ops::{Approximation, Conv2d};
/// use tickgraph::{Algorithm, Manager, Op, Tensor};
///
/// let gpu = Manager::new()?;
/// let x = gpu.add_tensor::<f32>(Tensor::new(&[1.0_f32, 4.0, 9.0, 16.0, 25.0]).with_shape([1, 1, 5, 1]))?;
/// let w = gpu.add_tensor::<f32>(Tensor::new(&[2.0_f32]).with_shape([1, 1, 1, 1]))?;
/// let conv = Conv2d::new().approximate(Approximation::PerforateRows { rate: 2, offset: 0 });
/// let mut conv = Algorithm::operator(conv).bind_all([&x, &w]);
/// let out = gpu.add_output::<f32>(&mut conv, "out")?;
/// gpu.eval(Op::dispatch(&gpu.algorithm(conv)?))?;
/// assert_eq!(out.read()?, [8.0, 8.0, 20.0, 32.0, 32.0]);
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Conv2d {
    pad: [u32; 2],
    pad_after: [u32; 2],
    stride: [u32; 2],
    dilation: [u32; 2],
    groups: u32,
    layout: Layout,
    output_layout: Option<Layout>,
    pub(super) activation: Activation,
    approximation: Approximation,
    /// Whether `f32` tensors are rounded to f16.
    pub(super) uses_f16: bool,
    simulates: bool,
    tile: Option<Tile>,
}

impl Conv2d {
    /// An exact convolution with no padding, a stride of 1 and one group.
    pub fn new() -> Self {
        Self {
            pad: [0; 2],
            pad_after: [0; 2],
            stride: [1; 2],
            dilation: [1; 2],
            groups: 1,
            layout: Layout::Nchw,
            output_layout: None,
            activation: Activation::Identity,
            approximation: Approximation::Exact,
            uses_f16: false,
            simulates: false,
            tile: None,
        }
    }

    /// Adds this many rows and columns of zeros on both sides of each image.
    pub fn pad(self, pad: [u32; 2]) -> Self {
        self.pad_unevenly(pad, pad)
    }

    /// Adds rows and columns of zeros: `before` at the top and the left, and `after` at the bottom and the right.
    pub fn pad_unevenly(self, before: [u32; 2], after: [u32; 2]) -> Self {
        Self { pad: before, pad_after: after, ..self }
    }

    /// Spreads the filter's weights this many rows and columns apart.
    pub fn dilation(self, dilation: [u32; 2]) -> Self {
        Self { dilation, ..self }
    }

    /// Applies `activation` to each result, after the bias and the residual.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Sets the order of the axes of `x`, and by default of `out` and `residual`. That of `w` never changes.
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// Gives `out` and `residual` a layout of their own.
    pub fn output_layout(self, layout: Layout) -> Self {
        Self { output_layout: Some(layout), ..self }
    }

    /// Moves the filter by this many rows and columns.
    pub fn stride(self, stride: [u32; 2]) -> Self {
        Self { stride, ..self }
    }

    /// Divides channels and filters into this many groups. A filter sees the channels of its own group.
    pub fn groups(self, groups: u32) -> Self {
        Self { groups, ..self }
    }

    /// Leaves out some of the work, in place of any earlier approximation.
    pub fn approximate(self, approximation: Approximation) -> Self {
        Self { approximation, ..self }
    }

    /// Takes the approximation and the precision from `knob`.
    ///
    /// With an f16 knob, `f32` tensors are rounded to f16 on the way in and widened on the way out.
    pub fn knob(self, knob: Knob) -> Self {
        Self { approximation: knob.approximation(), uses_f16: knob.is_f16(), ..self }
    }

    /// Whether to reach the approximate result the slow way: by an exact convolution, with weights
    /// zeroed before it or lines interpolated after it.
    pub fn simulate(self, simulates: bool) -> Self {
        Self { simulates, ..self }
    }

    /// Uses `tile` whatever the rule says, for tickgraph's own tests and tuning.
    #[cfg(feature = "testing")]
    pub fn in_tile(self, tile: impl Into<Tile>) -> Self {
        Self { tile: Some(tile.into()), ..self }
    }

    pub(super) fn geometry(&self, operands: &impl Checks) -> Result<Geometry> {
        let scalar = operands.float_type("x")?;
        let x = self.layout.sizes(operands.axes("x", scalar, self.layout.axis_names())?);
        let w = operands.axes("w", scalar, ["F", "C / groups", "KH", "KW"])?;
        let geometry = Geometry::new(self, x, w)?;
        Epilogue::check(operands, self.activation, &geometry.output_shape(), w[0])?;
        Ok(geometry)
    }
}

impl Default for Conv2d {
    fn default() -> Self {
        Self::new()
    }
}

impl Operator for Conv2d {
    signature!("conv2d", ["x", "w", "out", "bias", "residual"]);

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        let shape = self.geometry(inputs)?.output_shape();
        Ok(vec![("out", Tensor::zeros_of(inputs.float_type("x")?, shape))])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let geometry = self.geometry(ops.operands())?;
        let tensors = Tensors::of(ops, self.activation)?;
        passes::list(ops, self, geometry, tensors)
    }
}
