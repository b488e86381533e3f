//! The choice between the two kernels that compute a convolution as a matrix product, a tile at a time.

use super::Geometry;
use super::registers::{self, RegisterTile};
use super::setup::{Tensors, is_f16, scalar_of};
use super::shared::{self, SharedTile};
use crate::{Expansion, Result};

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
    let in_registers = match forced {
        None => registers::fastest(geometry, scalar, device, scratch_bytes),
        Some(Tile::Registers(tile)) => registers::Plan::new(geometry, scalar, tile, device),
        Some(Tile::Shared(_)) => None,
    };
    if let Some(plan) = in_registers {
        return plan.list(ops, tensors).map(|()| true);
    }
    let in_shared_memory = match forced {
        None => shared::fastest(geometry, is_f16, device, scratch_bytes),
        Some(Tile::Shared(tile)) => shared::Plan::new(geometry, is_f16, tile, device),
        Some(Tile::Registers(_)) => None,
    };
    match (in_shared_memory, forced) {
        (Some(plan), _) => plan.list(ops, tensors).map(|()| true),
        (None, None) => Ok(false),
        (None, Some(tile)) => Err(ops.operands().invalid(format_args!("cannot use {tile:?} on this device"))),
    }
}
