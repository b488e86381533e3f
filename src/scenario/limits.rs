//! The limits on what a scenario may ask of the host. The manual lists them.

/// Bytes in a scenario file.
pub const SCENARIO_BYTES: u64 = 16 << 20;
/// Lists and tables inside one another.
pub const NESTING: usize = 32;
/// Cases that a `matrix` makes.
pub const CASES: usize = 10_000;
/// Values that parameters and indexed groups may add to a scenario. Long text counts as several.
pub const EXPANDED_VALUES: usize = 2_000_000;
/// Bytes in one data file, or in the values that one source makes.
pub const DATA_BYTES: u64 = 16 << 30;
/// Axes of a shape.
pub const AXES: usize = 32;
