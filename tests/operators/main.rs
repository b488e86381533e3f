//! The built-in operators other than convolution, and what the engine does for any operator.

mod call;
mod invalid_values;
mod layers;
mod networks;
mod outputs;
mod portability;
mod published;
mod refusals;
#[cfg(feature = "scenarios")]
#[allow(dead_code, reason = "these tests use a part")]
#[path = "../scenarios/sandbox.rs"]
mod sandbox;
#[cfg(feature = "scenarios")]
mod scenarios;
mod splines;
#[path = "../support/mod.rs"]
mod support;
#[cfg(feature = "scenarios")]
mod tune;
#[cfg(feature = "scenarios")]
mod tune_data;
#[cfg(feature = "scenarios")]
mod tuned;
