//! The built-in operators, for [`Algorithm::operator`](crate::Algorithm::operator).

#[allow(dead_code, reason = "shared with operators that are on their way")]
mod checks;
mod conv;
pub mod cpu;
#[allow(dead_code, reason = "shared with operators that are on their way")]
mod kernel;
mod multiply;

pub use conv::{Approximation, Conv2d, Knob};
pub use multiply::Multiply;
