//! The built-in operators, and what the engine does for any operator.

mod outputs;
#[path = "../support/mod.rs"]
mod support;
