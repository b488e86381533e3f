//! The `args` of the layers.

use serde::Deserialize;

use super::{BatchNorm, ClippedRelu, Pool};
use crate::Result;
use crate::ops::arg_types::Pair;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClipArgs {
    #[serde(default)]
    lo: f32,
    hi: f32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NormArgs {
    epsilon: Option<f32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PoolArgs {
    window: Pair,
    stride: Option<Pair>,
    pad: Option<Pair>,
}

pub fn clipped_relu(args: ClipArgs) -> Result<ClippedRelu> {
    Ok(ClippedRelu::new(args.lo, args.hi))
}

pub fn batch_norm(args: NormArgs) -> Result<BatchNorm> {
    Ok(args.epsilon.map_or_else(BatchNorm::default, BatchNorm::new))
}

/// `of_window` is [`Pool::max`] or [`Pool::mean`].
pub fn pool(args: PoolArgs, of_window: fn([u32; 2]) -> Pool) -> Result<Pool> {
    let stride = args.stride.unwrap_or(args.window).values();
    Ok(of_window(args.window.values()).stride(stride).pad(args.pad.map_or([0; 2], Pair::values)))
}
