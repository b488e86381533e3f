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

impl ClipArgs {
    pub fn operator(self) -> Result<ClippedRelu> {
        Ok(ClippedRelu::new(self.lo, self.hi))
    }
}

impl NormArgs {
    pub fn operator(self) -> Result<BatchNorm> {
        Ok(self.epsilon.map_or_else(BatchNorm::default, BatchNorm::new))
    }
}

impl PoolArgs {
    /// `of_window` is [`Pool::max`] or [`Pool::mean`].
    pub fn operator(self, of_window: fn([u32; 2]) -> Pool) -> Result<Pool> {
        let pool = of_window(self.window.values()).pad(self.pad.map_or([0; 2], Pair::values));
        Ok(self.stride.map_or(pool, |stride| pool.stride(stride.values())))
    }
}
