//! What the built-in operators share in declaring themselves, and in setting up their shaders.

use std::fmt::Display;

pub(crate) use tickgraph_shader::glsl_type;

use crate::{Algorithm, DeviceKind, Expansion, Operand, Result, Scalar, Shader, View};

/// The invocations in a workgroup of a shader that includes `common.glsl`.
pub(crate) const LOCAL_SIZE: u64 = 256;

/// Every device allows this many workgroups along each axis.
pub(crate) const MOST_WORKGROUPS: u64 = 65_535;

/// The shader of this name in `shaders/`. Its text is copied once in a process.
macro_rules! embedded {
    ($file:literal) => {{
        static SHADER: std::sync::LazyLock<$crate::Shader> = std::sync::LazyLock::new(|| {
            $crate::Shader::glsl(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $file))).label($file)
        });
        SHADER.clone()
    }};
}

/// `shader` with some files of a folder in `shaders/`, for it to `#include` by name.
macro_rules! including {
    ($shader:expr, $folder:literal, $($file:literal),+) => {
        $shader$(.include($file, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $folder, $file))))+
    };
}

/// The methods of [`Operator`](crate::Operator) that give constants: its name, its operands in the order in which a list
/// binds them, and whether an output may be an input.
macro_rules! signature {
    ($name:expr, $operands:expr $(, works_in_place: $in_place:expr)?) => {
        fn name(&self) -> &str {
            $name
        }

        fn operands(&self) -> &[&str] {
            &$operands
        }

        $(fn works_in_place(&self) -> bool {
            $in_place
        })?
    };
}
pub(crate) use {embedded, including, signature};

/// At least `groups` workgroups, spread over x and y. The shader numbers them
/// `gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x`, and skips the few that are too many.
pub(crate) fn workgroup_grid(groups: u64) -> [u32; 2] {
    let rows = groups.div_ceil(MOST_WORKGROUPS).max(1);
    [groups.div_ceil(rows) as u32, u32::try_from(rows).unwrap_or(u32::MAX)]
}

/// `shader` with its includes, for floats that are stored as `scalar`.
pub(crate) fn for_floats(shader: Shader, scalar: Scalar) -> Shader {
    let shader = including!(shader, "include/", "common.glsl", "team.glsl");
    shader.define("T", float_name(scalar))
}

/// Unlike that of [`glsl_type`], its name for `f32` needs no extension.
pub(crate) fn float_name(scalar: Scalar) -> &'static str {
    if scalar == Scalar::F16 { "float16_t" } else { "float" }
}

/// Defines pairs of a vertical and a horizontal size. A shader's pairs are horizontal first.
pub(crate) fn with_pairs<const N: usize>(shader: Shader, pairs: [(&str, [u64; 2]); N]) -> Shader {
    with_defines(shader, pairs.map(|(name, [down, across])| (name, format!("uvec2({across}, {down})"))))
}

/// Sets up `vectors.glsl`, for `width` floats that are stored as `scalar`.
pub(crate) fn for_vectors(shader: Shader, scalar: Scalar, width: u64) -> Shader {
    let vector = if scalar == Scalar::F16 { "f16vec" } else { "vec" };
    let shader = including!(shader, "include/", "vectors.glsl").define("WIDTH", width);
    shader.define("T2", format_args!("{vector}2")).define("T4", format_args!("{vector}4"))
}

/// The most elements in one load or store, if runs of `len` are to be whole ones.
pub(crate) fn widest(len: u64) -> u64 {
    1 << len.trailing_zeros().min(2)
}

/// `shader` for indices of type `scalar`. It reads them as words, so that none needs 64-bit integers.
pub(crate) fn for_indices(shader: Shader, scalar: Scalar) -> Shader {
    shader.define("INDEX", if scalar.size() == 8 { "uvec2" } else { "uint" })
}

/// Whether the driver is software, which takes seconds to compile the loops that a GPU needs unrolled.
pub(crate) fn is_software(ops: &Expansion) -> bool {
    ops.device().is_some_and(|device| device.kind == DeviceKind::Cpu)
}

/// Defines `UNROLL`, the attribute of such loops.
pub(crate) fn unrolling(shader: Shader, ops: &Expansion) -> Shader {
    shader.define("UNROLL", if is_software(ops) { "[[dont_unroll]]" } else { "[[unroll]]" })
}

pub(crate) fn with_defines<const N: usize>(shader: Shader, defines: [(&str, impl Display); N]) -> Shader {
    defines.into_iter().fold(shader, |shader, (name, value)| shader.define(name, value))
}

/// An operand whose type has been checked, and need not be the shader's.
pub(crate) fn raw(operand: &Operand) -> View {
    View::from(operand).reinterpreted()
}

/// The operands of these names, as [`raw`] views, to bind in this order.
pub(crate) fn operands<const N: usize>(ops: &Expansion, names: [&str; N]) -> Result<Vec<View>> {
    names.iter().map(|name| Ok(raw(&ops.operand(name)?))).collect()
}

/// What lies side by side in memory, and so goes to neighbouring invocations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Contiguous {
    Terms,
    Items,
}

/// Sets up a shader that includes `team.glsl`, for `items` results that each combine about `terms` values.
pub(crate) fn in_teams(algorithm: Algorithm, items: u64, terms: u64, contiguous: Contiguous) -> Algorithm {
    /// Fewer terms for a lane do not pay for the barriers that join the lanes.
    const LEAST_TERMS: u64 = 8;
    /// About as many as the largest devices run at once.
    const BUSY_INVOCATIONS: u64 = 1 << 18;
    /// A longer loop is slow however busy the device is, and its sum drifts.
    const MOST_TERMS: u64 = 4096;

    let wanted = match contiguous {
        Contiguous::Terms => terms,
        Contiguous::Items => (BUSY_INVOCATIONS / items.max(1)).max(terms / MOST_TERMS),
    };
    let team = wanted.min(terms / LEAST_TERMS).clamp(1, LOCAL_SIZE).next_power_of_two();
    let algorithm = algorithm.constant("TEAM", team).constant("ADJACENT", contiguous == Contiguous::Terms);
    algorithm.push("items", items).workgroups(workgroup_grid(items.div_ceil(LOCAL_SIZE / team)))
}
