//! The engine, through the public API and on a device.

mod batching;
mod bindings;
mod components;
mod constants;
mod data;
mod destruction;
mod devices;
mod images;
mod interop;
mod learning;
mod log;
mod merged_runs;
mod operators;
mod ordering;
mod padding;
mod random_graphs;
mod replay;
mod running;
mod scratch;
#[path = "../support/mod.rs"]
mod support;
mod workgroups;
mod world;
