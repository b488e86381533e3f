//! The dispatches of a convolution: conversion and simulation around the one that multiplies.

use half::f16;

use super::tiled::{Tiled, choose};
use super::{Conv2d, Geometry};
use crate::ops::kernel::{embedded, including, workgroup_grid};
use crate::{Algorithm, DType, Expansion, Operand, Result, Scalar, Shader};

/// As in `geometry.glsl`.
const ITEMS_PER_GROUP: u64 = 256;

pub(super) struct Tensors {
    pub x: Operand,
    pub w: Operand,
    pub out: Operand,
}

pub(super) fn list(ops: &mut Expansion, conv: &Conv2d, geometry: Geometry, tensors: Tensors) -> Result {
    let Tensors { x, w, out } = &tensors;
    if out.is_empty() {
        return Ok(());
    }
    if x.is_empty() {
        return if is_f16(out) { ops.fill(out, f16::ZERO) } else { ops.fill(out, 0.0_f32) };
    }
    if conv.uses_f16 && !is_f16(x) {
        let mut narrow = |wide: &Operand| ops.scratch(Scalar::F16, wide.len());
        let narrow = Tensors { x: narrow(x)?, w: narrow(w)?, out: narrow(out)? };
        let result = narrow.out.clone();
        convert(ops, x, &narrow.x)?;
        convert(ops, w, &narrow.w)?;
        list(ops, conv, geometry, narrow)?;
        return convert(ops, &result, out);
    }
    let mut scratch_bytes = 2 * (x.len() + w.len() + out.len()) * out.dtype().size();
    if !conv.simulates {
        return convolve(ops, conv, geometry, &tensors, scratch_bytes);
    }
    let mut tensors = tensors;
    if geometry.sampling().is_some() {
        let zeroed = ops.scratch(tensors.w.dtype(), tensors.w.len())?;
        let zero = per_item(embedded!("conv/zero_weights.comp"), &geometry, &zeroed, zeroed.len());
        ops.dispatch(zero.bind_all([&tensors.w, &zeroed]))?;
        scratch_bytes -= zeroed.len() * zeroed.dtype().size();
        tensors.w = zeroed;
    }
    convolve(ops, conv, geometry.exact(), &tensors, scratch_bytes)?;
    interpolate(ops, &geometry, &tensors.out)
}

fn convolve(ops: &mut Expansion, conv: &Conv2d, geometry: Geometry, tensors: &Tensors, scratch_bytes: u64) -> Result {
    let Tensors { x, w, out } = tensors;
    let tiled = ops.device().and_then(|device| match conv.tile {
        Some(tile) => Tiled::new(geometry, is_f16(x), tile, device),
        None => choose(geometry, is_f16(x), device, scratch_bytes),
    });
    match (tiled, conv.tile) {
        (Some(tiled), _) => return tiled.list(ops, tensors),
        (None, Some(tile)) => return Err(ops.operands().invalid(format_args!("cannot use {tile:?} on this device"))),
        (None, None) => {}
    }
    let [rows, columns] = geometry.computed();
    let outputs = geometry.images * geometry.groups * geometry.filters * rows * columns;
    ops.dispatch(per_item(embedded!("conv/direct.comp"), &geometry, out, outputs).bind_all([x, w, out]))?;
    interpolate(ops, &geometry, out)
}

/// Overwrites the skipped lines, if there are any.
fn interpolate(ops: &mut Expansion, geometry: &Geometry, out: &Operand) -> Result {
    let Some((axis, _)) = geometry.perforation() else { return Ok(()) };
    let skipped = out.len() - out.len() / geometry.output[axis] * geometry.computed()[axis];
    ops.dispatch(per_item(embedded!("conv/interpolate.comp"), geometry, out, skipped).bind(out))
}

fn convert(ops: &mut Expansion, from: &Operand, to: &Operand) -> Result {
    let shader = embedded!("conv/convert.comp").define("FROM", element(from)).define("TO", element(to));
    let workgroups = workgroup_grid(to.len().div_ceil(4 * ITEMS_PER_GROUP));
    ops.dispatch(Algorithm::new(shader).bind_all([from, to]).push("len", to.len()).workgroups(workgroups))
}

/// A dispatch of one invocation for each of `items`, for elements of the type of `like`.
pub(super) fn per_item(shader: Shader, geometry: &Geometry, like: &Operand, items: u64) -> Algorithm {
    let algorithm = Algorithm::new(with_geometry(shader, like));
    geometry.push(algorithm).push("items", items).workgroups(workgroup_grid(items.div_ceil(ITEMS_PER_GROUP)))
}

pub(super) fn with_geometry(shader: Shader, like: &Operand) -> Shader {
    let shader = including!(shader, "conv/", "geometry.glsl");
    shader.define("T", element(like)).define("HALF", u32::from(is_f16(like)))
}

pub(super) fn is_f16(operand: &Operand) -> bool {
    operand.dtype() == DType::Scalar(Scalar::F16)
}

fn element(operand: &Operand) -> &'static str {
    if is_f16(operand) { "float16_t" } else { "float" }
}
