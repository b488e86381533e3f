//! The `args` of the layers, the building blocks and the spline operators.

use serde::Deserialize;

use super::conv_args::Pair;
use super::problem::{Result, refuse};
use crate::ops::{BatchNorm, ClippedRelu, Pool, Scan, Sort, Spline, SplineConv};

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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScanArgs {
    inclusive: Option<Flag>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SortArgs {
    key_bits: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SplineArgs {
    kernel_size: Vec<u32>,
    is_open: Vec<Flag>,
    degree: Option<u32>,
    norm: Option<Flag>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "expected true, false, 0 or 1")]
enum Flag {
    Truth(bool),
    Number(i64),
}

impl Flag {
    fn is_set(self, key: &str) -> Result<bool> {
        match self {
            Self::Truth(truth) => Ok(truth),
            Self::Number(number @ (0 | 1)) => Ok(number == 1),
            Self::Number(number) => refuse!("`{key}` takes true, false, 0 or 1, not {number}"),
        }
    }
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
    pub fn operator(self, of_window: fn([u32; 2]) -> Pool) -> Result<Pool> {
        let pool = of_window(self.window.into()).pad(self.pad.map_or([0; 2], Into::into));
        Ok(self.stride.map_or(pool, |stride| pool.stride(stride.into())))
    }
}

impl ScanArgs {
    pub fn operator(self) -> Result<Scan> {
        let is_inclusive = self.inclusive.map_or(Ok(false), |flag| flag.is_set("inclusive"))?;
        Ok(if is_inclusive { Scan::inclusive() } else { Scan::exclusive() })
    }
}

impl SortArgs {
    pub fn operator(self) -> Result<Sort> {
        Ok(self.key_bits.map_or_else(Sort::new, |bits| Sort::new().key_bits(bits)))
    }
}

impl SplineArgs {
    pub fn spline(self) -> Result<Spline> {
        let Self { kernel_size, is_open, degree, norm } = self;
        if norm.is_some() {
            refuse!("`norm` is for `spline_conv`");
        }
        if kernel_size.len() != is_open.len() {
            refuse!("`kernel_size` has {} dimensions, and `is_open` has {}", kernel_size.len(), is_open.len());
        }
        let add = |spline: Spline, (size, flag): (u32, Flag)| Ok(spline.dimension(size, flag.is_set("is_open")?));
        kernel_size.into_iter().zip(is_open).try_fold(Spline::new(degree.unwrap_or(1)), add)
    }

    pub fn conv(mut self) -> Result<SplineConv> {
        let norm = self.norm.take().map_or(Ok(true), |flag| flag.is_set("norm"))?;
        Ok(SplineConv::new(self.spline()?).norm(norm))
    }
}
