//! Scenario files and the command line, through the binary.

mod commands;
mod format;
mod sandbox;
