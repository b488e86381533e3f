//! The layers other than convolution.

use super::Array;
use super::array::Arguments;
use crate::ops::layers::Channels;
use crate::ops::{Add, BatchNorm, ClippedRelu, Gemm, Pool};
use crate::{Operator, Result};

fn channel(Channels { count, inner }: Channels, position: usize) -> usize {
    position / inner as usize % count as usize
}

fn map(x: &Array, function: impl Fn(f32) -> f32) -> Array {
    Array { shape: x.shape.clone(), data: x.data.iter().copied().map(function).collect() }
}

/// Unlike `f64::max`, it never hides a NaN.
fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(f64::NEG_INFINITY, |most, value| if value > most || value.is_nan() { value } else { most })
}

/// What [`Add`] computes.
pub fn add(x: &Array, b: &Array) -> Result<Array> {
    let spread = Add::spread(&Arguments::new("add", [("x", x), ("b", b)]))?;
    Array::from_fn(&x.shape, |i| x.at(i) + b.at(channel(spread, i)))
}

/// What [`Relu`](crate::ops::Relu) computes.
pub fn relu(x: &Array) -> Array {
    map(x, |value| value.clamp(0.0, f32::INFINITY))
}

/// What [`ClippedRelu`] computes.
pub fn clipped_relu(relu: &ClippedRelu, x: &Array) -> Result<Array> {
    let [lo, hi] = relu.bounds(&Arguments::new(relu.name(), []))?;
    Ok(map(x, |value| value.clamp(lo, hi)))
}

/// What [`Tanh`](crate::ops::Tanh) computes.
pub fn tanh(x: &Array) -> Array {
    map(x, |value| f64::from(value).tanh() as f32)
}

/// What [`BatchNorm`] computes.
pub fn batch_norm(
    norm: &BatchNorm,
    x: &Array,
    gamma: &Array,
    beta: &Array,
    mean: &Array,
    variance: &Array,
) -> Result<Array> {
    let arrays = [("x", x), ("gamma", gamma), ("beta", beta), ("mean", mean), ("variance", variance)];
    let channels = norm.channels(&Arguments::new(norm.name(), arrays))?;
    Array::from_fn(&x.shape, |i| {
        let c = channel(channels, i);
        gamma.at(c) * (x.at(i) - mean.at(c)) / (variance.at(c) + f64::from(norm.epsilon)).sqrt() + beta.at(c)
    })
}

/// What [`Pool`] computes.
pub fn pool(pool: &Pool, x: &Array) -> Result<Array> {
    let [[.., height, width], shape @ [.., rows, columns]] = pool.shapes(&Arguments::new(pool.name(), [("x", x)]))?;
    let covered = |axis: usize, line: u64, side: u64| {
        let [window, stride, pad] = [pool.window, pool.stride, pool.pad].map(|pair| u64::from(pair[axis]));
        (line * stride).saturating_sub(pad)..(line * stride + window - pad).min(side)
    };
    Array::from_fn(&shape, |position| {
        let (line, column) = (position as u64 / columns, position as u64 % columns);
        let starts = covered(0, line % rows, height).map(|row| (line / rows * height + row) * width);
        let values = starts.flat_map(|start| covered(1, column, width).map(move |i| x.at((start + i) as usize)));
        if pool.is_max { largest(values) } else { values.clone().sum::<f64>() / values.count() as f64 }
    })
}

/// What [`Gemm`] computes.
pub fn gemm(x: &Array, w: &Array) -> Result<Array> {
    let [rows, _, columns] = Gemm::sizes(&Arguments::new("gemm", [("x", x), ("w", w)]))?;
    Array::from_fn(&[rows, columns, 1, 1], |position| {
        let (row, column) = (position / columns as usize, position % columns as usize);
        x.row(row).iter().enumerate().map(|(k, &value)| f64::from(value) * w.at(k * columns as usize + column)).sum()
    })
}

/// What [`Softmax`](crate::ops::Softmax) computes.
pub fn softmax(x: &Array) -> Result<Array> {
    let channels = Channels::of_x(&Arguments::new("softmax", [("x", x)]))?;
    let mut out = Array::zeros(&x.shape)?;
    for first in (0..x.data.len()).filter(|&i| channel(channels, i) == 0) {
        let positions = (0..channels.count).map(|c| first + (c * channels.inner) as usize);
        let most = largest(positions.clone().map(|i| x.at(i)));
        let sum: f64 = positions.clone().map(|i| (x.at(i) - most).exp()).sum();
        for i in positions {
            out.data[i] = ((x.at(i) - most).exp() / sum) as f32;
        }
    }
    Ok(out)
}
