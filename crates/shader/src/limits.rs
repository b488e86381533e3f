//! Bounds on input, far above real use, that keep a mistake from exhausting memory or the stack.

use crate::{Result, ShaderError};

/// The most bytes of one shader's source or SPIR-V, and the most of all that it includes.
pub const MAX_SOURCE_BYTES: u64 = 64 << 20;

/// How deep `#include` may nest.
pub const MAX_INCLUDE_DEPTH: usize = 64;

/// How many `#include` lines one compilation may follow.
pub const MAX_INCLUDES: usize = 10_000;

/// The most operators and open brackets that one GLSL or HLSL expression may chain.
pub const MAX_EXPRESSION_DEPTH: u64 = 100_000;

/// The same for WGSL, where dots and indices count too. naga needs far more stack for each.
pub const MAX_WGSL_EXPRESSION_DEPTH: u64 = 2_000;

/// The highest binding number. Drivers may set memory aside for every number below it.
pub const MAX_BINDING: u32 = 65_535;

/// How deep structs and arrays may nest.
pub const MAX_TYPE_DEPTH: u64 = 64;

/// The most parts of one type, and of all the blocks of a shader. A struct's members count again at each use.
pub const MAX_TYPE_PARTS: u64 = 1 << 20;

/// The most bytes that [`Type::pack`](crate::Type::pack) produces.
pub const MAX_PACKED_BYTES: u64 = 16 << 20;

/// The most entries that [`Type::leaves`](crate::Type::leaves) lists.
pub const MAX_LEAVES: usize = 1 << 20;

/// The most bytes that one [`DiskCache`](crate::DiskCache) keeps.
pub const MAX_CACHE_BYTES: u64 = 512 << 20;

/// Fails if `value` is above `limit`. Only then is `what` spelled out.
pub(crate) fn check(what: impl ToString, value: u64, limit: u64) -> Result<()> {
    if value > limit { Err(ShaderError::Limit { what: what.to_string(), value, limit }) } else { Ok(()) }
}
