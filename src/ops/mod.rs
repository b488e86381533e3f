//! The built-in operators, for [`Algorithm::operator`](crate::Algorithm::operator).

mod multiply;

pub use multiply::Multiply;
