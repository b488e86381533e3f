//! The built-in operators, for [`Algorithm::operator`](crate::Algorithm::operator).

#[allow(dead_code, reason = "shared with operators that are on their way")]
mod checks;
#[allow(dead_code, reason = "shared with operators that are on their way")]
mod kernel;
mod multiply;

pub use multiply::Multiply;
