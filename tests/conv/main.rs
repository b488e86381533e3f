//! Convolution on the device and on the CPU, against published values and against each other.

mod definition;
mod options;
mod packing;
mod problem;
mod published;
mod random;
mod register_tiles;
mod shared_tiles;
#[path = "../support/mod.rs"]
mod support;
