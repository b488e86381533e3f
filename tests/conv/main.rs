//! Convolution on the device and on the CPU, against published values and against each other.

mod definition;
mod options;
mod packing;
mod problem;
mod published;
mod random;
#[path = "../support/mod.rs"]
mod support;
mod tiles;
