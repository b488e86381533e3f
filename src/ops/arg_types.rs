//! Values that the `args` of several operators have in common.

use serde::Deserialize;

use super::{Activation, Layout};
use crate::{Error, Result};

/// A value for each axis of an image.
#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "expected a whole number from 0 up, or two of them as [vertical, horizontal]")]
pub enum Pair {
    Both(u32),
    Each([u32; 2]),
}

impl Pair {
    /// Vertical, then horizontal.
    pub fn values(self) -> [u32; 2] {
        match self {
            Self::Both(value) => [value; 2],
            Self::Each(values) => values,
        }
    }
}

/// The padding of an image. Four numbers are in the order of ONNX.
#[derive(Clone, Copy, Deserialize)]
#[serde(
    untagged,
    expecting = "expected a whole number from 0 up, or two of them as [vertical, horizontal], or four as [top, left, bottom, right]"
)]
pub enum Padding {
    Even(Pair),
    Uneven([u32; 4]),
}

impl Padding {
    /// Above and to the left, then below and to the right.
    pub fn sides(self) -> [[u32; 2]; 2] {
        match self {
            Self::Even(pair) => [pair.values(); 2],
            Self::Uneven([top, left, bottom, right]) => [[top, left], [bottom, right]],
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LayoutArg {
    Nchw,
    Nhwc,
}

impl From<LayoutArg> for Layout {
    fn from(layout: LayoutArg) -> Self {
        match layout {
            LayoutArg::Nchw => Self::Nchw,
            LayoutArg::Nhwc => Self::Nhwc,
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClipArgs {
    #[serde(default)]
    pub lo: f32,
    pub hi: f32,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HardSigmoidArgs {
    alpha: Option<f32>,
    beta: Option<f32>,
}

/// The name of an activation's operator, or a table from that name to the operator's `args`.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActivationArg {
    Identity,
    Relu,
    ClippedRelu(ClipArgs),
    Tanh,
    Sigmoid,
    HardSigmoid(HardSigmoidArgs),
    HardSwish,
}

impl From<ActivationArg> for Activation {
    fn from(activation: ActivationArg) -> Self {
        match activation {
            ActivationArg::Identity => Self::Identity,
            ActivationArg::Relu => Self::Relu,
            ActivationArg::ClippedRelu(ClipArgs { lo, hi }) => Self::ClippedRelu { lo, hi },
            ActivationArg::Tanh => Self::Tanh,
            ActivationArg::Sigmoid => Self::Sigmoid,
            // The defaults are those of ONNX.
            ActivationArg::HardSigmoid(HardSigmoidArgs { alpha, beta }) => {
                Self::HardSigmoid { alpha: alpha.unwrap_or(0.2), beta: beta.unwrap_or(0.5) }
            }
            ActivationArg::HardSwish => Self::HardSwish,
        }
    }
}

/// A boolean, which may also be written as 0 or 1.
#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "expected true, false, 0 or 1")]
pub enum Flag {
    Bool(bool),
    Number(i64),
}

impl Flag {
    /// Fails for any other number, and names the `key` that has it.
    pub fn is_set(self, key: &str) -> Result<bool> {
        match self {
            Self::Bool(is_set) => Ok(is_set),
            Self::Number(number @ (0 | 1)) => Ok(number == 1),
            Self::Number(number) => Err(Error::invalid(format!("`{key}` takes true, false, 0 or 1, not {number}"))),
        }
    }
}
