//! The built-in operators other than convolution, and what the engine does for any operator.

mod call;
mod invalid_values;
mod layers;
mod outputs;
mod published;
mod refusals;
mod splines;
#[path = "../support/mod.rs"]
mod support;
