//! Scenario files: GPU jobs and their checks, written in TOML.
//!
//! A [`Document`] is a file's text. `params` makes its cases, and each is typed by `format` into a [`Job`]. A job
//! spawns a `stage` of entities in an [`Engine`]'s world, and `steps` walks over it, all through the public API.

mod agent_args;
mod compare;
mod console;
mod conv_args;
mod data;
mod describe;
mod diagnose;
mod document;
mod engine;
mod fill;
mod format;
pub mod fuzzing;
mod group;
mod harvest;
mod job;
mod layout;
mod limits;
mod operator_args;
mod operators;
mod outputs;
mod params;
mod patch;
pub mod plan;
mod problem;
mod profile;
mod region;
mod screen;
mod stage;
mod steps;
mod structs;
mod tensors;
mod trace;
pub mod tune;

pub use console::{log_to_stderr, print, printable};
pub use data::{exit_between_saves, read_parameter_list, write_file};
pub use document::{Document, Template};
pub use engine::{Engine, Quirk, Setup, Validation, check_feature};
pub use format::schema;
pub use group::{Group, Setback};
pub use harvest::{Harvest, unwritable};
pub use job::Job;
pub use params::{Parameter, Setting};
pub use problem::{Cause, Problem, Result, quoted};
pub use profile::Profile;
pub use trace::Trace;
