//! Scenario files: GPU jobs and their checks, written in TOML.
//!
//! A file becomes a document, then entities, then steps, then a report. Each folder imports only those above it:
//!
//! | Folder | Job |
//! |---|---|
//! | `format` | The tables of a scenario file, as Rust types |
//! | `load` | A file becomes a [`Document`], and each case of it a [`Job`] |
//! | `values` | Where a tensor's numbers come from and go to, and how they are compared |
//! | `spawn` | A job becomes entities in an [`Engine`]'s world |
//! | `report` | What a run leaves for people: plans, profiles, printed tensors and a sweep's files |
//! | `steps` | Takes the steps of one job, or of a [`JobGroup`] that shares a world |
//! | `tune` | Searches for the knobs of a job's convolutions that trade error for speed best |
//!
//! The files beside them serve all. Whatever goes wrong is a [`Problem`], which points at a line of the file where it
//! can: no scenario and no data file may cause a panic.

mod console;
mod engine;
mod exit;
mod files;
mod format;
#[cfg(feature = "testing")]
pub mod fuzzing;
mod growing_file;
mod limits;
mod load;
mod problem;
mod report;
mod spawn;
mod steps;
pub mod tune;
mod values;

pub use console::{log_to_stderr, print, print_to_stderr, printable, redirect_warnings, warn};
pub use engine::{Engine, ParanoidMode, Setup, Timed, Validation, check_feature};
pub use exit::exit_between_saves;
pub use files::{unreadable, unwritable, write_file};
pub use format::schema;
pub use load::{Document, Job, Parameter, Setting, Template, arithmetic_uses};
pub(crate) use problem::refuse;
pub use problem::{At, Cause, Problem, Result, quoted};
#[cfg(feature = "bindings")]
pub use report::FinalValues;
pub use report::{Counts, Observations, Profile, RunContext, RunOutput, plan};
pub use steps::{JobGroup, RunFailure};
pub use values::{escape_formula, read_parameter_list};
