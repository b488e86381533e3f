//! What the built-in operators share in setting up their shaders.

use crate::Scalar;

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
pub(crate) use embedded;

/// The workgroups for `items`, up to what every device allows. The shader loops over what is left.
pub(crate) fn workgroups(items: u64, per_group: u64) -> u32 {
    items.div_ceil(per_group).min(MOST_WORKGROUPS) as u32
}

/// At least `groups` workgroups, spread over x and y. The shader numbers them
/// `gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x`, and skips the few that are too many.
pub(crate) fn workgroup_grid(groups: u64) -> [u32; 2] {
    let rows = groups.div_ceil(MOST_WORKGROUPS).max(1);
    [groups.div_ceil(rows) as u32, u32::try_from(rows).unwrap_or(u32::MAX)]
}

/// The name of `scalar` under `GL_EXT_shader_explicit_arithmetic_types`.
pub(crate) fn glsl_type(scalar: Scalar) -> String {
    let family = match (scalar.is_float(), scalar.is_signed()) {
        (true, _) => "float",
        (false, true) => "int",
        (false, false) => "uint",
    };
    format!("{family}{}_t", 8 * scalar.size())
}
