//! Fusion, through the public API and on a device.
//!
//! | Variable | Effect |
//! |---|---|
//! | `FUSION_SEEDS=N` | Tries N times as many random graphs and expressions |
//! | `NO_VALIDATION=1` | Leaves out the validation layer and the order checker, for a machine that lacks the layer |

mod arrival;
mod batching;
mod debug_information;
mod devices;
mod floats;
mod graphs;
mod loops;
mod never_fused;
mod operators;
mod random_graphs;
#[path = "../support/mod.rs"]
mod support;
mod tickets;
mod traps;
