//! What the passes of a convolution share: its tensors, and the settings of `geometry.glsl`.

use tickgraph_systems::internal;

use super::Geometry;
use crate::ops::Activation;
use crate::ops::epilogue::Epilogue;
use crate::ops::kernel::{float_name, for_vectors, including, with_pairs, workgroup_grid};
use crate::{Algorithm, DType, Expansion, Operand, Result, Scalar, Shader};

/// As in `geometry.glsl`.
pub(super) const ITEMS_PER_GROUP: u64 = 256;
/// The tiled kernels move their operands in units of this many bytes.
pub(super) const UNIT_BYTES: u64 = 16;
/// Each allocation is rounded up to this many bytes.
const GRANULE: u64 = 256;

#[derive(Clone)]
pub(super) struct Tensors {
    pub x: Operand,
    pub w: Operand,
    pub out: Operand,
    pub epilogue: Epilogue,
    /// The tensor whose values decide those of `w`: the user's own, if `w` is a rounded copy.
    pub source_of_w: Operand,
}

impl Tensors {
    pub fn of(ops: &Expansion, activation: Activation) -> Result<Self> {
        let w = ops.operand("w")?;
        let epilogue = Epilogue::of(ops, activation);
        Ok(Self { x: ops.operand("x")?, source_of_w: w.clone(), w, out: ops.operand("out")?, epilogue })
    }

    /// The same, for a pass that leaves the epilogue to a later one.
    pub fn without_epilogue(&self) -> Self {
        Self { epilogue: Epilogue::default(), ..self.clone() }
    }

    /// The most scratch memory that a convolution of them may take.
    pub fn scratch_budget(&self) -> u64 {
        2 * (self.x.len() + self.w.len() + self.out.len()) * self.out.dtype().size()
    }

    /// Memory for values that follow from the filters alone. Fill it with [`Self::prepare_filters`].
    pub fn filter_memory(&self, ops: &mut Expansion, scalar: Scalar, len: u64) -> Result<Operand> {
        internal::derived_memory(ops, &self.source_of_w, scalar.into(), len)
    }

    /// Lists a dispatch that runs only if the filters may have changed since it last did.
    pub fn prepare_filters(&self, ops: &mut Expansion, algorithm: Algorithm) -> Result {
        internal::dispatch_if_changed(ops, &self.source_of_w, &algorithm)
    }

    /// An algorithm of a shader that stores `width` outputs at a time, and applies the epilogue to them.
    pub fn storing(&self, shader: Shader, geometry: &Geometry, width: u64) -> Algorithm {
        let scalar = scalar_of(&self.out);
        let shader = for_vectors(with_geometry(shader, geometry, scalar), scalar, width);
        self.epilogue.algorithm(shader, geometry.out_layout)
    }
}

/// A dispatch of one invocation for each of `items`, for elements of the type of `like`.
pub(super) fn per_item(shader: Shader, geometry: &Geometry, like: &Operand, items: u64) -> Algorithm {
    covering(Algorithm::new(with_geometry(shader, geometry, scalar_of(like))), geometry, items)
}

/// Gives `algorithm` its push constants, and an invocation for each of `items`.
pub(super) fn covering(algorithm: Algorithm, geometry: &Geometry, items: u64) -> Algorithm {
    geometry.push(algorithm).push("items", items).workgroups(workgroup_grid(items.div_ceil(ITEMS_PER_GROUP)))
}

pub(super) fn with_geometry(shader: Shader, geometry: &Geometry, scalar: Scalar) -> Shader {
    including!(with_pairs(shader, [("DILATION", geometry.dilation)]), "conv/", "geometry.glsl")
        .define("T", float_name(scalar))
        .define("HALF", u8::from(scalar == Scalar::F16))
        .define("X_NHWC", u8::from(geometry.x_layout.is_nhwc()))
        .define("OUT_NHWC", u8::from(geometry.out_layout.is_nhwc()))
}

/// Gives up the device's bounds checks, for a shader of a tiled kernel that guards its own loads.
#[expect(unsafe_code, reason = "the device's bounds checks slow the inner loop")]
pub(super) fn unchecked(shader: Shader) -> Shader {
    // SAFETY: every index of those shaders follows from the geometry and the tile, which were checked against the
    // shapes of the operands, and none from their values.
    unsafe { tickgraph_shader::without_bounds_checks(shader) }
}

/// A size that no limit admits if it overflows.
pub(super) fn product<const N: usize>(factors: [u64; N]) -> u64 {
    factors.into_iter().fold(1, u64::saturating_mul)
}

/// The memory that allocations of these sizes take together.
pub(super) fn allocated<const N: usize>(bytes: [u64; N]) -> u64 {
    bytes.iter().map(|bytes| bytes.next_multiple_of(GRANULE)).sum()
}

pub(super) fn is_f16(operand: &Operand) -> bool {
    operand.dtype() == DType::Scalar(Scalar::F16)
}

pub(super) fn scalar_of(operand: &Operand) -> Scalar {
    if is_f16(operand) { Scalar::F16 } else { Scalar::F32 }
}
