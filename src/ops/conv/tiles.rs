//! The choice between the two kernels that compute a convolution as a matrix product, a tile at a time.

use super::Geometry;
use super::registers::{self, RegisterTile};
use super::setup::{Tensors, is_f16, scalar_of};
use super::shared::{self, SharedTile};
use crate::{Expansion, Result};

/// With fewer filters in a group, most of any tile would be padding.
const LEAST_FILTERS: u64 = 4;

/// A tile of either kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::From)]
pub enum Tile {
    /// One whose operands pass through shared memory.
    Shared(SharedTile),
    /// One whose operands go straight to registers.
    Registers(RegisterTile),
}

/// Lists the convolution in the `forced` tile, or else in the fastest that needs at most `scratch_bytes`. It lists
/// nothing, and gives `false`, if no tile suits the device and the sizes.
pub(super) fn list(
    ops: &mut Expansion,
    geometry: Geometry,
    tensors: &Tensors,
    forced: Option<Tile>,
    scratch_bytes: u64,
) -> Result<bool> {
    let Some(device) = ops.device() else { return Ok(false) };
    let (scalar, is_f16) = (scalar_of(&tensors.x), is_f16(&tensors.x));
    let refusal = |tile: Tile| ops.operands().invalid(format_args!("cannot use {tile:?} on this device"));
    match forced {
        Some(forced @ Tile::Registers(tile)) => {
            registers::Plan::new(geometry, scalar, tile, device).ok_or_else(|| refusal(forced))?.list(ops, tensors)?;
        }
        Some(forced @ Tile::Shared(tile)) => {
            shared::Plan::new(geometry, is_f16, tile, device).ok_or_else(|| refusal(forced))?.list(ops, tensors)?;
        }
        None if geometry.filters < LEAST_FILTERS => return Ok(false),
        None => {
            let in_registers = registers::fastest(geometry, scalar, device, scratch_bytes);
            match (in_registers, shared::fastest(geometry, is_f16, device, scratch_bytes)) {
                (Some((_, registers)), Some((plan, shared))) if shared < registers => plan.list(ops, tensors)?,
                (Some((plan, _)), _) => plan.list(ops, tensors)?,
                (None, Some((plan, _))) => plan.list(ops, tensors)?,
                (None, None) => return Ok(false),
            }
        }
    }
    Ok(true)
}
