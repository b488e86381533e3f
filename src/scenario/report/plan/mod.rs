//! The plans of a scenario's `run` steps: as text, as JSON, and as graphs.
//!
//! The engine has decided everything by now. The JSON lists all of it. The forms for people show an `outline`, in which
//! whatever repeats appears once, and the scenario's names are safe to print.

mod fusion;
mod graph;
mod json;
mod loops;
mod outline;
mod step;
mod text;

pub use graph::{graphviz, mermaid};
pub use json::json;
pub use step::{PlannedStep, StepPlace};
pub use text::text;
