//! Convolution, written to be read beside its definition.

use half::f16;

use super::Array;
use super::activation::{activated, addend};
use super::array::Arguments;
use crate::Result;
use crate::ops::conv::Geometry;
use crate::ops::{Approximation, Conv2d, Layout};

/// What [`Conv2d`] computes from images `x` and filters `w`.
///
/// Sums are `f64`. An f16 [`Knob`](crate::ops::Knob) rounds the operands and the result to f16.
///
/// ```
/// use tickgraph::ops::{Conv2d, cpu};
///
/// let x = cpu::Array::new([1, 1, 3, 3], [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0])?;
/// let w = cpu::Array::new([1, 1, 2, 2], [1.0, 2.0, 3.0, 4.0])?;
/// assert_eq!(cpu::conv2d(&Conv2d::new(), &x, &w)?.data(), [37.0, 47.0, 67.0, 77.0]);
/// # Ok::<(), tickgraph::Error>(())
/// ```
pub fn conv2d(conv: &Conv2d, x: &Array, w: &Array) -> Result<Array> {
    conv2d_with(conv, x, w, None, None)
}

/// As [`conv2d`], with the optional operands. An f16 knob rounds the sums before these are added.
pub fn conv2d_with(
    conv: &Conv2d,
    x: &Array,
    w: &Array,
    bias: Option<&Array>,
    residual: Option<&Array>,
) -> Result<Array> {
    let arguments = Arguments::new("conv2d", [("x", x), ("w", w)]).and("bias", bias).and("residual", residual);
    let geometry = conv.geometry(&arguments)?;
    let round = |value: f32| if conv.uses_f16 { f16::from_f32(value).to_f32() } else { value };
    let [x, w] = [x, w].map(|array| array.data.iter().copied().map(round).collect::<Vec<_>>());

    let shape = geometry.output_sizes();
    let mut out = Array::<f32>::zeros(&shape)?.data;
    let [rows, columns] = geometry.output;
    let places = || (0..rows).flat_map(|row| (0..columns).map(move |column| [row, column]));
    for plane in 0..shape[0] * shape[1] {
        let index = |[row, column]: [u64; 2]| ((plane * rows + row) * columns + column) as usize;
        for place in places().filter(|&place| skipped_axis(&geometry, place).is_none()) {
            out[index(place)] = window_sum(&geometry, &x, &w, plane, place) as f32;
        }
        // A skipped line is the mean of the lines next to it, or at an edge a copy of the only one.
        for place in places() {
            let Some(axis) = skipped_axis(&geometry, place) else { continue };
            let (mut before, mut after) = (place, place);
            before[axis] = place[axis].checked_sub(1).unwrap_or(1);
            after[axis] = if place[axis] + 1 < geometry.output[axis] { place[axis] + 1 } else { place[axis] - 1 };
            out[index(place)] = out[index(before)].midpoint(out[index(after)]);
        }
    }
    Array::from_fn(&geometry.output_shape(), |position| {
        let place = geometry.out_layout.place(shape, position);
        let sum = f64::from(round(out[Layout::Nchw.position(shape, place)]));
        activated(conv.activation, sum + addend(bias, place[1] as usize) + addend(residual, position))
    })
}

fn skipped_axis(geometry: &Geometry, place: [u64; 2]) -> Option<usize> {
    let (axis, rate, offset) = match geometry.approximation {
        Approximation::PerforateRows { rate, offset } => (0, rate, offset),
        Approximation::PerforateColumns { rate, offset } => (1, rate, offset),
        Approximation::Exact | Approximation::Sample { .. } => return None,
    };
    (place[axis] % u64::from(rate) == u64::from(offset)).then_some(axis)
}

/// One output element. Planes are numbered by image, then by filter.
fn window_sum(geometry: &Geometry, x: &[f32], w: &[f32], plane: u64, place: [u64; 2]) -> f64 {
    let &Geometry { images, groups, channels, filters, image, window, pad, stride, dilation, .. } = geometry;
    let x_sizes = [images, groups * channels, image[0], image[1]];
    let sampling = match geometry.approximation {
        Approximation::Sample { rate, offset } => Some((u64::from(rate), u64::from(offset))),
        _ => None,
    };
    let taps = window[0] * window[1];
    let (n, filter) = (plane / (groups * filters), plane % (groups * filters));
    let (first_channel, first_weight) = (filter / filters * channels, filter * channels * taps);
    let mut sum = 0.0;
    for tap in 0..taps {
        let row = (place[0] * stride[0] + tap / window[1] * dilation[0]).wrapping_sub(pad[0]);
        let column = (place[1] * stride[1] + tap % window[1] * dilation[1]).wrapping_sub(pad[1]);
        if row >= image[0] || column >= image[1] {
            continue;
        }
        for channel in 0..channels {
            let element = channel * taps + tap;
            let turn = |rate| if taps % rate == 0 { channel } else { 0 };
            if sampling.is_none_or(|(rate, offset)| element % rate != (offset + turn(rate)) % rate) {
                let pixel = geometry.x_layout.position(x_sizes, [n, first_channel + channel, row, column]);
                sum += f64::from(w[(first_weight + element) as usize]) * f64::from(x[pixel]);
            }
        }
    }
    sampling.map_or(sum, |(rate, _)| sum * rate as f64 / (rate - 1) as f64)
}
