//! The limits on what a scenario may ask of the host. The manual lists them.

/// Bytes in a scenario file.
pub const SCENARIO_BYTES: u64 = 64 << 20;
/// Words, numbers, marks and gaps in a scenario file, each of which the parser sets memory aside for.
pub const TOKENS: usize = 16_000_000;
/// Lists and tables inside one another, and brackets in arithmetic.
pub const NESTING: usize = 32;
/// Cases that a `matrix` makes.
pub const CASES: usize = 10_000;
/// Names in one table of a `matrix`.
pub const MATRIX_NAMES: usize = 100;
/// Values that parameters and indexed groups may add to a scenario. Long text counts as several.
pub const EXPANDED_VALUES: usize = if cfg!(fuzzing) { 10_000 } else { 2_000_000 };
/// Operations in all sequences, counting every round of a loop.
pub const OPERATIONS: u64 = if cfg!(fuzzing) { 10_000 } else { 10_000_000 };
/// Bytes in one data file, or in the values that one source makes.
pub const DATA_BYTES: u64 = if cfg!(fuzzing) { 1 << 18 } else { 16 << 30 };
/// Bits in the numerator or the denominator of a number, as arithmetic works with it.
pub const FRACTION_BITS: u64 = 4096;
/// Numbers in a row that is appended to a CSV file.
pub const ROW_NUMBERS: u64 = if cfg!(fuzzing) { 1000 } else { 1_000_000 };
/// Bytes in all the batches of an output that `tune` scores, with their labels.
pub const SCORED_BYTES: u64 = 4 << 30;
/// Axes of a shape.
pub const AXES: usize = 32;
