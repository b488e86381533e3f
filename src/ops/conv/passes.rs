//! The dispatches of a convolution: conversion and simulation around the one that multiplies.
//!
//! The epilogue comes after interpolation. The last pass applies it, or else a pass of its own.

use half::f16;

use super::setup::{ITEMS_PER_GROUP, Tensors, covering, is_f16, per_item, scalar_of};
use super::{Conv2d, Geometry, tiles};
use crate::ops::kernel::{embedded, float_name, workgroup_grid};
use crate::ops::shapes::transposition;
use crate::ops::windows::{Combination, Windows};
use crate::{Algorithm, Expansion, Operand, Result, Scalar};

pub(super) fn list(ops: &mut Expansion, conv: &Conv2d, geometry: Geometry, tensors: Tensors) -> Result {
    let Tensors { x, out, .. } = &tensors;
    if out.is_empty() {
        return Ok(());
    }
    if x.is_empty() {
        if is_f16(out) { ops.fill(out, f16::ZERO) } else { ops.fill(out, 0.0_f32) }?;
        return finish(ops, &geometry, out, &tensors);
    }
    if conv.uses_f16 && !is_f16(x) {
        return list_in_f16(ops, conv, geometry, &tensors);
    }
    let mut scratch_bytes = tensors.scratch_budget();
    if !conv.simulates {
        return convolve(ops, conv, geometry, &tensors, scratch_bytes);
    }
    let mut exact = tensors.without_epilogue();
    if geometry.sampling().is_some() {
        let zeroed = ops.scratch(exact.w.dtype(), exact.w.len())?;
        let zero = per_item(embedded!("conv/zero_weights.comp"), &geometry, &zeroed, zeroed.len());
        ops.dispatch(zero.bind_all([&exact.w, &zeroed]))?;
        scratch_bytes -= zeroed.len() * zeroed.dtype().size();
        exact.source_of_w = zeroed.clone();
        exact.w = zeroed;
    }
    convolve(ops, conv, geometry.exact(), &exact, scratch_bytes)?;
    interpolate(ops, &geometry, out)?;
    finish(ops, &geometry, out, &tensors)
}

/// Convolves rounded copies of `f32` tensors. The pass that widens the result applies the epilogue.
fn list_in_f16(ops: &mut Expansion, conv: &Conv2d, geometry: Geometry, wide: &Tensors) -> Result {
    let narrow = Tensors {
        x: ops.scratch(Scalar::F16, wide.x.len())?,
        w: wide.filter_memory(ops, Scalar::F16, wide.w.len())?,
        out: ops.scratch(Scalar::F16, wide.out.len())?,
        ..wide.without_epilogue()
    };
    let sums = narrow.out.clone();
    ops.dispatch(conversion(&wide.x, &narrow.x))?;
    wide.prepare_filters(ops, conversion(&wide.w, &narrow.w))?;
    list(ops, conv, geometry, narrow)?;
    if wide.epilogue.does_nothing() {
        return ops.dispatch(conversion(&sums, &wide.out));
    }
    finish(ops, &geometry, &sums, wide)
}

fn convolve(ops: &mut Expansion, conv: &Conv2d, geometry: Geometry, tensors: &Tensors, scratch_bytes: u64) -> Result {
    if tiles::list(ops, geometry, tensors, conv.tile, scratch_bytes)? {
        return Ok(());
    }
    // A depthwise convolution is bound by memory, so leaving lines out of its own shader would gain nothing.
    let sum = |ops: &mut Expansion, tensors: &Tensors| match depthwise_windows(&geometry) {
        Some(windows) => depthwise(ops, &geometry, &windows, tensors),
        None => direct(ops, &geometry, tensors),
    };
    if geometry.perforation().is_none() {
        return sum(ops, tensors);
    }
    sum(ops, &tensors.without_epilogue())?;
    interpolate(ops, &geometry, &tensors.out)?;
    finish(ops, &geometry, &tensors.out, tensors)
}

fn direct(ops: &mut Expansion, geometry: &Geometry, tensors: &Tensors) -> Result {
    let [rows, columns] = geometry.computed();
    let outputs = geometry.images * geometry.groups * geometry.filters * rows * columns;
    let direct = covering(tensors.storing(embedded!("conv/direct.comp"), geometry, 1), geometry, outputs);
    ops.dispatch(direct.bind_to("x", &tensors.x).bind_to("w", &tensors.w).bind_to("result", &tensors.out))
}

/// The windows of a convolution with one filter for each channel, if their shader can compute it.
fn depthwise_windows(geometry: &Geometry) -> Option<Windows> {
    let &Geometry { images, groups, image, output, window, stride, dilation, pad, x_layout: layout, .. } = geometry;
    let windows = Windows { images, channels: groups, image, output, window, stride, dilation, pad, layout };
    let is_depthwise = geometry.channels == 1 && geometry.filters == 1;
    let suits = layout == geometry.out_layout && windows.are_small();
    (is_depthwise && suits).then_some(windows)
}

fn depthwise(ops: &mut Expansion, geometry: &Geometry, windows: &Windows, tensors: &Tensors) -> Result {
    let scalar = scalar_of(&tensors.out);
    let mut weights = tensors.w.clone();
    if windows.layout.is_nhwc() {
        // One load then fetches a tap of several channels, as it does of the input.
        weights = tensors.filter_memory(ops, scalar, tensors.w.len())?;
        let shape = [geometry.groups, geometry.window[0] * geometry.window[1]];
        tensors.prepare_filters(ops, transposition(scalar, &shape, &[1, 0]).bind_all([&tensors.w, &weights]))?;
    }
    let dropped = geometry.sampling().map(|skip| [skip.rate, skip.offset]);
    let sum = Combination::WeightedSum { weights: &weights, dropped, epilogue: &tensors.epilogue };
    ops.dispatch(windows.algorithm(scalar, &sum, &tensors.x, &tensors.out))
}

/// Overwrites the skipped lines, if there are any.
fn interpolate(ops: &mut Expansion, geometry: &Geometry, out: &Operand) -> Result {
    let Some((axis, _)) = geometry.perforation() else { return Ok(()) };
    let skipped = out.len() - out.len() / geometry.output[axis] * geometry.computed()[axis];
    ops.dispatch(per_item(embedded!("conv/interpolate.comp"), geometry, out, skipped).bind(out))
}

/// Applies the epilogue to `sums`, if there is one.
fn finish(ops: &mut Expansion, geometry: &Geometry, sums: &Operand, tensors: &Tensors) -> Result {
    if tensors.epilogue.does_nothing() {
        return Ok(());
    }
    let finish =
        tensors.storing(embedded!("conv/finish.comp").define("FROM", float_name(scalar_of(sums))), geometry, 1);
    ops.dispatch(covering(finish, geometry, sums.len()).bind_to("sums", sums).bind_to("result", &tensors.out))
}

fn conversion(from: &Operand, to: &Operand) -> Algorithm {
    let shader = embedded!("conv/convert.comp")
        .define("FROM", float_name(scalar_of(from)))
        .define("TO", float_name(scalar_of(to)));
    let workgroups = workgroup_grid(to.len().div_ceil(4 * ITEMS_PER_GROUP));
    Algorithm::new(shader).bind_all([from, to]).push("len", to.len()).workgroups(workgroups)
}
