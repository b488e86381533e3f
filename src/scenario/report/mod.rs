//! What a run leaves for people and for other programs: plans, profiles, printed tensors and a sweep's files.
//!
//! The steps fill these in, through the [`RunContext`] that their caller gives them. Nothing here touches a world.

mod batches;
mod context;
mod counts;
#[cfg(feature = "bindings")]
mod final_values;
mod observations;
pub mod plan;
mod profile;
mod run_output;
mod tensor_text;

pub use batches::{Batch, Batches};
pub use context::RunContext;
pub use counts::Counts;
#[cfg(feature = "bindings")]
pub use final_values::FinalValues;
pub use observations::{Observations, Reading};
pub use plan::{PlannedStep, StepPlace};
pub use profile::Profile;
pub use run_output::RunOutput;
pub use tensor_text::show;
