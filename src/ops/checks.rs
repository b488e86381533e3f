//! The checks that the built-in operators make of their operands.

use crate::{DType, ErrorKind, Operand, Operands, Result, Scalar};

/// Kernels count elements and coordinates in 32 bits, some of them signed.
const MOST_ELEMENTS: u64 = i32::MAX as u64;

/// Each check fails if nothing is bound to `name`.
pub(crate) trait Checks {
    /// The operand's type, which must be a number.
    fn number_type(&self, name: &str) -> Result<Scalar>;

    /// The operand's type, which must be `f32` or `f16`.
    fn float_type(&self, name: &str) -> Result<Scalar>;

    /// The lengths of an operand of type `scalar` that has the axes called `axes`.
    fn axes<const N: usize>(&self, name: &str, scalar: Scalar, axes: [&str; N]) -> Result<[u64; N]>;

    /// An operand of just this type and shape.
    fn exactly(&self, name: &str, scalar: Scalar, shape: &[u64]) -> Result<Operand>;
}

impl Checks for Operands<'_> {
    fn number_type(&self, name: &str) -> Result<Scalar> {
        match self.get(name)?.dtype() {
            DType::Scalar(scalar) => Ok(scalar),
            other => Err(self.invalid(format_args!("needs numbers in `{name}`, not {other}"))),
        }
    }

    fn float_type(&self, name: &str) -> Result<Scalar> {
        match self.get(name)?.dtype() {
            DType::Scalar(scalar @ (Scalar::F32 | Scalar::F16)) => Ok(scalar),
            other => Err(self.invalid(format_args!("needs f32 or f16 in `{name}`, not {other}"))),
        }
    }

    fn axes<const N: usize>(&self, name: &str, scalar: Scalar, axes: [&str; N]) -> Result<[u64; N]> {
        let operand = self.get(name)?;
        match operand.shape().try_into() {
            Ok(lengths) if operand.dtype() == scalar.into() => countable(name, operand.shape()).map(|()| lengths),
            _ => Err(self.invalid(format_args!("needs {scalar} [{}] for `{name}`, not {operand}", axes.join(", ")))),
        }
    }

    fn exactly(&self, name: &str, scalar: Scalar, shape: &[u64]) -> Result<Operand> {
        let operand = self.get(name)?;
        if operand.dtype() != scalar.into() || operand.shape() != shape {
            return Err(self.invalid(format_args!("needs {scalar} {shape:?} for `{name}`, not {operand}")));
        }
        Ok(operand)
    }
}

/// Fails unless every product of some of the lengths in `shape` fits an `i32`, even if another is 0.
pub(crate) fn countable(name: &str, shape: &[u64]) -> Result {
    let elements = shape.iter().fold(1_u128, |elements, &len| elements.saturating_mul(len.max(1).into()));
    at_most(format_args!("the number of elements of `{name}`"), elements, MOST_ELEMENTS)
}

/// Fails if `value` is above `limit`.
pub(crate) fn at_most(what: impl std::fmt::Display, value: impl Into<u128>, limit: u64) -> Result {
    let value = value.into();
    if value > limit.into() { Err(ErrorKind::Limit { what: what.to_string(), value, limit }.into()) } else { Ok(()) }
}
