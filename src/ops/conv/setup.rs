//! What the passes of a convolution share: its tensors, and the settings of `geometry.glsl`.

use tickgraph_systems::internal;

use super::Geometry;
use crate::ops::Activation;
use crate::ops::epilogue::Epilogue;
use crate::ops::kernel::{for_vectors, including, workgroup_grid};
use crate::{Algorithm, DType, Expansion, Operand, Result, Scalar, Shader};

/// As in `geometry.glsl`.
pub(super) const ITEMS_PER_GROUP: u64 = 256;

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
        let shader = for_vectors(with_geometry(shader, geometry, &self.out), scalar_of(&self.out), width);
        self.epilogue.algorithm(shader, geometry.out_layout)
    }
}

/// A dispatch of one invocation for each of `items`, for elements of the type of `like`.
pub(super) fn per_item(shader: Shader, geometry: &Geometry, like: &Operand, items: u64) -> Algorithm {
    covering(Algorithm::new(with_geometry(shader, geometry, like)), geometry, items)
}

/// Gives `algorithm` its push constants, and an invocation for each of `items`.
pub(super) fn covering(algorithm: Algorithm, geometry: &Geometry, items: u64) -> Algorithm {
    geometry.push(algorithm).push("items", items).workgroups(workgroup_grid(items.div_ceil(ITEMS_PER_GROUP)))
}

fn with_geometry(shader: Shader, geometry: &Geometry, like: &Operand) -> Shader {
    let [down, across] = geometry.dilation;
    including!(shader, "conv/", "geometry.glsl")
        .define("T", element(like))
        .define("HALF", u32::from(is_f16(like)))
        .define("DILATION", format_args!("uvec2({across}, {down})"))
        .define("X_NHWC", u8::from(geometry.x_layout.is_nhwc()))
        .define("OUT_NHWC", u8::from(geometry.out_layout.is_nhwc()))
}

pub(super) fn is_f16(operand: &Operand) -> bool {
    operand.dtype() == DType::Scalar(Scalar::F16)
}

pub(super) fn scalar_of(operand: &Operand) -> Scalar {
    if is_f16(operand) { Scalar::F16 } else { Scalar::F32 }
}

pub(super) fn element(operand: &Operand) -> &'static str {
    if is_f16(operand) { "float16_t" } else { "float" }
}
