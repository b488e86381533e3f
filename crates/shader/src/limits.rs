//! Bounds on input, far above real use, that keep a mistake from exhausting memory or the stack.

/// The most bytes of one shader's source or SPIR-V, and the most of all that it includes.
pub const MAX_SOURCE_BYTES: u64 = 64 << 20;

/// How deep `#include` may nest.
pub const MAX_INCLUDE_DEPTH: usize = 64;

/// How many `#include` lines one compilation may follow.
pub const MAX_INCLUDES: usize = 10_000;

/// How deep the structs and arrays of a block may nest.
pub const MAX_TYPE_DEPTH: usize = 64;

/// The most types in all the blocks of a shader, counting a struct's members again at each use.
pub const MAX_TYPE_PARTS: usize = 1 << 20;

/// The most bytes that [`Type::pack`](crate::Type::pack) produces.
pub const MAX_PACKED_BYTES: u64 = 16 << 20;

/// The most entries that [`Type::leaves`](crate::Type::leaves) lists.
pub const MAX_LEAVES: usize = 1 << 20;
