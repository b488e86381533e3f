//! The engine, through the public API and on a device.

mod addresses;
mod batching;
mod bindings;
mod components;
mod constants;
mod data;
mod destruction;
mod devices;
mod headers;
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
mod subgroups;
#[path = "../support/mod.rs"]
mod support;
mod textures;
mod workgroups;
mod world;
