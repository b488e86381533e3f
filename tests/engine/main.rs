//! The engine, through the public API and on a device.

mod batching;
mod bindings;
mod constants;
mod convoys;
mod data;
mod destruction;
mod devices;
mod images;
mod interop;
mod learning;
mod operators;
mod ordering;
mod random_graphs;
mod replay;
mod running;
mod scratch;
#[path = "../support/mod.rs"]
mod support;
mod world;
