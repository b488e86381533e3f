//! A matrix product as a tiled convolution: each row of `x` is an NHWC image of one pixel, and the filters are 1×1.

use super::setup::Tensors;
use super::{Conv2d, Geometry, Tile, tiles};
use crate::ops::{Activation, Layout};
use crate::{Expansion, Result};

/// Lists the product of the checked operands of `gemm`, none of which is empty. `w` is `[columns, depth]` if it
/// `is_transposed`. It lists nothing, and gives `false`, if no tile suits the device and the sizes.
pub(crate) fn multiply_in_tiles(
    ops: &mut Expansion,
    [rows, depth, columns]: [u64; 3],
    is_transposed: bool,
    activation: Activation,
    tile: Option<Tile>,
) -> Result<bool> {
    let geometry = Geometry::new(&Conv2d::new().layout(Layout::Nhwc), [rows, depth, 1, 1], [columns, depth, 1, 1])?;
    let geometry = Geometry { filters_last: !is_transposed, ..geometry };
    let tensors = Tensors::of(ops, activation)?;
    tiles::list(ops, geometry, &tensors, tile, tensors.scratch_budget())
}
