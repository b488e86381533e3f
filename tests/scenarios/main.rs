//! Scenario files and the command line, through the binary.

mod commands;
mod data;
mod engine;
mod expectations;
mod format;
mod harness;
mod manual;
#[cfg(target_os = "linux")]
mod processes;
mod sandbox;
mod structs;
mod sweeps;
mod tables;
