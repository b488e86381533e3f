//! The neighbour grid, the random generator, and the simulations that are built on them.

mod brute_force;
mod circles;
mod grid;
#[path = "../../examples/circles/model.rs"]
mod model;
mod random;
#[cfg(feature = "scenarios")]
#[allow(dead_code, reason = "these tests use a part")]
#[path = "../scenarios/sandbox.rs"]
mod sandbox;
#[cfg(feature = "scenarios")]
mod scenarios;
#[path = "../support/mod.rs"]
mod support;

use tickgraph::{Algorithm, Manager, Op, Result};

fn run(gpu: &Manager, algorithm: Algorithm) -> Result {
    gpu.eval(Op::dispatch(&gpu.algorithm(algorithm)?))
}
