//! Faults, limits and long runs: a clear error, nothing lost, and the rest keeps running.
//!
//! A GPU takes a good part of a second to open. There, `--skip many_devices` leaves out the tests that open scores.

mod budget;
mod creation;
mod cycles;
mod fixtures;
mod isolation;
mod lifetime;
mod limits;
mod loss;
mod model;
mod opening;
mod scale;
mod sizes;
mod skipping;
mod soak;
mod stalls;
#[path = "../support/mod.rs"]
mod support;
mod watchdog;
