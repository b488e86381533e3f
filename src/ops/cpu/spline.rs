//! The spline operators.

use super::Array;
use super::array::Arguments;
use crate::ops::spline::{Grid, WeightingSizes};
use crate::ops::{SplineBasis, SplineBasisBackward, SplineConv};
use crate::{ErrorKind, Operator, Result};

/// A B-spline that is not 0 at a coordinate.
#[derive(Clone, Copy)]
struct Piece {
    value: f64,
    /// With respect to the coordinate.
    slope: f64,
    /// Its share of the weight index.
    offset: u32,
}

/// The value and the slope of piece `q` of a B-spline, at `t` within the cell.
fn polynomial(degree: u32, q: u32, t: f64) -> (f64, f64) {
    let r = 1.0 - t;
    match (degree, q) {
        (1, 0) => (r, -1.0),
        (1, _) => (t, 1.0),
        (2, 0) => (r * r / 2.0, -r),
        (2, 1) => (0.5 + t * r, r - t),
        (2, _) => (t * t / 2.0, t),
        (_, 0) => (r * r * r / 6.0, -r * r / 2.0),
        (_, 1) => (2.0 / 3.0 - t * t + t * t * t / 2.0, 1.5 * t * t - 2.0 * t),
        (_, 2) => (2.0 / 3.0 - r * r + r * r * r / 2.0, 2.0 * r - 1.5 * r * r),
        _ => (t * t * t / 6.0, t * t / 2.0),
    }
}

/// The pieces of each dimension at the coordinates of `edge`.
fn pieces(grid: &Grid, pseudo: &Array, edge: usize) -> Result<Vec<Vec<Piece>>> {
    let dimensions = grid.axes.iter().zip(pseudo.row(edge)).enumerate().map(|(dimension, (axis, &u))| {
        if !(0.0..=1.0).contains(&u) {
            let position = edge * grid.axes.len() + dimension;
            return Err(ErrorKind::InvalidValue(grid.bad_pseudo()(position as u64)).into());
        }
        // This one product is rounded to f32 by definition, since it decides the cell.
        let position = u * axis.span as f32;
        let pieces = (0..=grid.degree).map(|q| {
            let (value, slope) = polynomial(grid.degree, q, position.fract().into());
            let offset = (position as u32 + q) % axis.size * axis.stride;
            Piece { value, slope: slope * f64::from(axis.span), offset }
        });
        Ok(pieces.collect())
    });
    dimensions.collect()
}

/// Each product of one `factor` from every dimension, with its weight index. The first dimension varies fastest.
fn products(dimensions: &[Vec<Piece>], factor: impl Fn(usize, &Piece) -> f64) -> Vec<(f64, u32)> {
    let mut terms = vec![(1.0, 0)];
    for (dimension, pieces) in dimensions.iter().enumerate() {
        let mut longer = Vec::with_capacity(terms.len() * pieces.len());
        for piece in pieces {
            let factor = factor(dimension, piece);
            longer.extend(terms.iter().map(|(product, index)| (product * factor, index + piece.offset)));
        }
        terms = longer;
    }
    terms
}

/// The indices, each of which must be below `limit`.
fn checked(indices: &Array<i32>, limit: u64, explain: impl Fn(u64) -> String) -> Result<Vec<usize>> {
    let valid = (0..).zip(&indices.data).map(|(position, &index)| {
        let index = usize::try_from(index).ok().filter(|&index| (index as u64) < limit);
        index.ok_or_else(|| ErrorKind::InvalidValue(explain(position)).into())
    });
    valid.collect()
}

/// Adds `scale` times the product of `features` and `matrix` to `sums`.
fn accumulate(sums: &mut [f64], scale: f64, features: &[f32], matrix: &[f32]) {
    for (&feature, weights) in features.iter().zip(matrix.chunks(sums.len().max(1))) {
        for (sum, &weight) in sums.iter_mut().zip(weights) {
            *sum += scale * f64::from(feature) * f64::from(weight);
        }
    }
}

/// What [`SplineBasis`] computes: `basis` and `weight_index`.
pub fn spline_basis(basis: &SplineBasis, pseudo: &Array) -> Result<(Array, Array<i32>)> {
    let grid = basis.0.grid(&Arguments::new(basis.name(), [("pseudo", pseudo)]))?;
    let shape = grid.basis_shape()?;
    let (mut values, mut indices) = (Array::zeros(&shape)?, Array::zeros(&shape)?);
    for edge in 0..grid.edges as usize {
        let (values, indices) = (values.row_mut(edge), indices.row_mut(edge));
        for (s, (value, index)) in products(&pieces(&grid, pseudo, edge)?, |_, it| it.value).into_iter().enumerate() {
            (values[s], indices[s]) = (value as f32, index as i32);
        }
    }
    Ok((values, indices))
}

/// What [`SplineBasisBackward`] computes.
pub fn spline_basis_backward(backward: &SplineBasisBackward, grad_basis: &Array, pseudo: &Array) -> Result<Array> {
    let grid = backward.grid(&Arguments::new(backward.name(), [("grad_basis", grad_basis), ("pseudo", pseudo)]))?;
    let mut grad_pseudo = Array::zeros(&pseudo.shape)?;
    for edge in 0..grid.edges as usize {
        let pieces = pieces(&grid, pseudo, edge)?;
        for (own, gradient) in grad_pseudo.row_mut(edge).iter_mut().enumerate() {
            let partials = products(&pieces, |dimension, it| if dimension == own { it.slope } else { it.value });
            let terms = partials.iter().zip(grad_basis.row(edge)).map(|((partial, _), &g)| partial * f64::from(g));
            *gradient = terms.sum::<f64>() as f32;
        }
    }
    Ok(grad_pseudo)
}

/// What [`SplineWeighting`](crate::ops::SplineWeighting) computes.
pub fn spline_weighting(x: &Array, weight: &Array, basis: &Array, weight_index: &Array<i32>) -> Result<Array> {
    let arguments = Arguments::new("spline_weighting", [("x", x), ("weight", weight), ("basis", basis)]);
    let sizes = WeightingSizes::forward(&arguments.and("weight_index", Some(weight_index)))?;
    let mut out = Array::zeros(&[sizes.edges, sizes.outputs])?;
    for (term, point) in checked(weight_index, sizes.points, |at| sizes.bad_index(at))?.into_iter().enumerate() {
        let edge = term / sizes.terms as usize;
        accumulate(out.row_mut(edge), basis.at(term), x.row(edge), weight.row(point));
    }
    out.rounded()
}

/// What [`SplineWeightingBackward`](crate::ops::SplineWeightingBackward) computes: `grad_x`, `grad_weight`
/// and `grad_basis`.
pub fn spline_weighting_backward(
    grad_out: &Array,
    x: &Array,
    weight: &Array,
    basis: &Array,
    weight_index: &Array<i32>,
) -> Result<[Array; 3]> {
    let arrays = [("grad_out", grad_out), ("x", x), ("weight", weight), ("basis", basis)];
    let arguments = Arguments::new("spline_weighting_backward", arrays).and("weight_index", Some(weight_index));
    let sizes = WeightingSizes::backward(&arguments)?;
    let (inputs, outputs) = (sizes.inputs as usize, sizes.outputs as usize);
    let (mut grad_x, mut grad_weight) = (Array::<f64>::zeros(&x.shape)?, Array::<f64>::zeros(&weight.shape)?);
    let mut grad_basis = Array::<f64>::zeros(&basis.shape)?;
    for (term, point) in checked(weight_index, sizes.points, |at| sizes.bad_index(at))?.into_iter().enumerate() {
        let edge = term / sizes.terms as usize;
        for element in 0..inputs * outputs {
            let (feature, entry) = (edge * inputs + element / outputs, point * inputs * outputs + element);
            let g = grad_out.at(edge * outputs + element % outputs);
            grad_x.data[feature] += g * basis.at(term) * weight.at(entry);
            grad_weight.data[entry] += g * basis.at(term) * x.at(feature);
            grad_basis.data[term] += g * x.at(feature) * weight.at(entry);
        }
    }
    Ok([grad_x.rounded()?, grad_weight.rounded()?, grad_basis.rounded()?])
}

/// What [`SplineConv`] computes.
pub fn spline_conv(
    conv: &SplineConv,
    x: &Array,
    edge_index: &Array<i32>,
    pseudo: &Array,
    weight: &Array,
    root_weight: Option<&Array>,
    bias: Option<&Array>,
) -> Result<Array> {
    let arguments = Arguments::new(conv.name(), [("x", x), ("pseudo", pseudo), ("weight", weight)]);
    let arguments = arguments.and("edge_index", Some(edge_index)).and("root_weight", root_weight).and("bias", bias);
    let sizes = conv.sizes(&arguments)?;
    let nodes = checked(edge_index, sizes.nodes, sizes.bad_node())?;
    let (receivers, senders) = nodes.split_at(nodes.len() / 2);
    let mut arrivals = Array::<f64>::zeros(&[sizes.nodes])?.data;
    for &receiver in receivers {
        arrivals[receiver] += 1.0;
    }

    let mut out = Array::zeros(&[sizes.nodes, sizes.outputs])?;
    for (edge, (&receiver, &sender)) in receivers.iter().zip(senders).enumerate() {
        let divisor = if conv.norm { arrivals[receiver] } else { 1.0 };
        for (basis, point) in products(&pieces(&sizes.grid, pseudo, edge)?, |_, piece| piece.value) {
            accumulate(out.row_mut(receiver), basis / divisor, x.row(sender), weight.row(point as usize));
        }
    }
    for node in 0..sizes.nodes as usize {
        if let Some(root) = root_weight {
            accumulate(out.row_mut(node), 1.0, x.row(node), &root.data);
        }
        if let Some(bias) = bias {
            accumulate(out.row_mut(node), 1.0, &[1.0], &bias.data);
        }
    }
    out.rounded()
}
