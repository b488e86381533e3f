//! The activations, by themselves and at the end of a layer.

use super::Array;
use super::array::Arguments;
use crate::ops::Activation;
use crate::{Operator, Result};

/// What an [`Activation`] computes.
pub fn activation(activation: &Activation, x: &Array) -> Result<Array> {
    activation.check(&Arguments::new(activation.name(), []))?;
    Array::from_fn(&x.shape, |position| activated(*activation, x.at(position)))
}

/// A checked activation of one value.
pub(super) fn activated(activation: Activation, x: f64) -> f64 {
    match activation {
        Activation::Identity => x,
        Activation::Relu => x.clamp(0.0, f64::INFINITY),
        Activation::ClippedRelu { lo, hi } => x.clamp(lo.into(), hi.into()),
        Activation::Tanh => x.tanh(),
        Activation::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Activation::HardSigmoid { alpha, beta } => (f64::from(alpha) * x + f64::from(beta)).clamp(0.0, 1.0),
        Activation::HardSwish => x * (x / 6.0 + 0.5).clamp(0.0, 1.0),
    }
}

/// An element of an optional bias or residual. Adding -0 in its absence changes no sum, not even in its sign.
pub(super) fn addend(array: Option<&Array>, position: usize) -> f64 {
    array.map_or(-0.0, |array| array.at(position))
}
