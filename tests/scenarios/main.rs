//! Scenario files and the command line, through the binary.

mod appending;
mod arithmetic;
mod bindings;
mod cache;
mod checkpoints;
mod clock;
mod commands;
mod data;
mod data_costs;
mod engine;
mod expectations;
mod format;
mod fusion;
mod fuzz_targets;
mod harness;
#[cfg(target_os = "linux")]
mod interrupted_saves;
#[cfg(target_os = "linux")]
mod limits;
mod manual;
mod pictures;
mod plans;
#[cfg(target_os = "linux")]
mod processes;
mod readers;
mod references;
mod resources;
mod sandbox;
#[path = "../support/skip.rs"]
mod skip;
mod structs;
mod sweeps;
mod tables;
mod until;
mod vtk;
