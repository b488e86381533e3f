//! The layers other than convolution.

use super::Array;
use super::activation::{activated, addend};
use super::array::Arguments;
use crate::ops::layers::Channels;
use crate::ops::strides::Strides;
use crate::ops::windows::Windows;
use crate::ops::{Add, BatchNorm, ClippedRelu, Dense, Lrn, Pool};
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
    let arguments = Arguments::new("add", [("x", x), ("b", b)]);
    if let Some(strides) = Strides::broadcast(&arguments, "x")? {
        return Array::from_fn(&x.shape, |i| x.at(i) + b.at(strides.position(i)));
    }
    let spread = Add::spread(&arguments)?;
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
    let Windows { images, channels, image, output, window, stride, pad, layout, .. } =
        pool.windows(&Arguments::new(pool.name(), [("x", x)]))?;
    // The lines under a window that lie within the image, with `before` and `after` more around it.
    let covered = |axis: usize, line: u64, [before, after]: [[u64; 2]; 2]| {
        if pool.output_size.is_some() {
            return (line * image[axis] / output[axis]) as i64
                ..((line + 1) * image[axis]).div_ceil(output[axis]) as i64;
        }
        let first = (line * stride[axis]) as i64 - pad[axis] as i64;
        first.max(-(before[axis] as i64))..(first + window[axis] as i64).min((image[axis] + after[axis]) as i64)
    };
    let [x_sizes, sizes] = [image, output].map(|[rows, columns]| [images, channels, rows, columns]);
    Array::from_fn(&layout.arrange(sizes), |position| {
        let [n, c, i, j] = layout.place(sizes, position);
        let within = |pad| [covered(0, i, pad), covered(1, j, pad)];
        let [rows, columns] = within([[0; 2]; 2]);
        let places = rows.flat_map(|row| columns.clone().map(move |column| [n, c, row as u64, column as u64]));
        let values = places.map(|place| x.at(layout.position(x_sizes, place)));
        let count: f64 = within(pool.counted_pad()).iter().map(|lines| (lines.end - lines.start) as f64).product();
        if pool.is_max { largest(values) } else { values.sum::<f64>() / count }
    })
}

/// What [`Gemm`](crate::ops::Gemm) computes.
pub fn gemm(x: &Array, w: &Array) -> Result<Array> {
    dense(&Dense::gemm(), x, w, None, None)
}

/// What [`Dense`] computes.
pub fn dense(dense: &Dense, x: &Array, w: &Array, bias: Option<&Array>, residual: Option<&Array>) -> Result<Array> {
    let arguments = Arguments::new("gemm", [("x", x), ("w", w)]).and("bias", bias).and("residual", residual);
    let [rows, depth, columns] = dense.sizes(&arguments)?;
    let shape = dense.output_shape(rows, columns);
    let (depth, columns) = (depth as usize, columns as usize);
    Array::from_fn(&shape, |position| {
        let (row, column) = (position / columns, position % columns);
        let weight = |k| w.at(if dense.is_transposed { column * depth + k } else { k * columns + column });
        let sum: f64 = x.row(row).iter().enumerate().map(|(k, &value)| f64::from(value) * weight(k)).sum();
        activated(dense.activation, sum + addend(bias, column) + addend(residual, position))
    })
}

/// What [`Lrn`] computes.
pub fn lrn(lrn: &Lrn, x: &Array) -> Result<Array> {
    let channels = lrn.channels(&Arguments::new(lrn.name(), [("x", x)]))?;
    let (size, inner) = (lrn.size as usize, channels.inner as usize);
    Array::from_fn(&x.shape, |position| {
        let own = channel(channels, position);
        let near = own.saturating_sub((size - 1) / 2)..(own + size / 2 + 1).min(channels.count as usize);
        let squares: f64 = near.map(|c| x.at(position - own * inner + c * inner).powi(2)).sum();
        x.at(position) / (f64::from(lrn.bias) + f64::from(lrn.alpha) / size as f64 * squares).powf(lrn.beta.into())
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
