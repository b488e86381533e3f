//! The checks that the built-in operators make of their operands, on the device and on the CPU alike.

use std::fmt::Display;

use crate::{DType, Error, ErrorKind, Operands, Result, Scalar};

/// Kernels count elements and coordinates in 32 bits, some of them signed.
pub(crate) const MOST_ELEMENTS: u64 = i32::MAX as u64;

/// Each check fails if nothing is bound to `name`.
pub(crate) trait Checks {
    /// The operand's type and shape.
    fn form(&self, name: &str) -> Result<(DType, Vec<u64>)>;

    /// An error that names the operator, and goes on with `complaint`.
    fn refusal(&self, complaint: impl Display) -> Error;

    /// Whether an optional operand is given.
    fn has(&self, name: &str) -> bool {
        self.form(name).is_ok()
    }

    /// The error for an operand that is not the `wanted` one.
    fn misfit(&self, name: &str, wanted: impl Display) -> Error {
        match self.form(name) {
            Ok((dtype, shape)) => self.refusal(format_args!("needs {wanted} for `{name}`, not {dtype} {shape:?}")),
            Err(unbound) => unbound,
        }
    }

    /// The operand's type, which must be a number that `suits`. `wanted` says which those are.
    fn scalar_that(&self, name: &str, wanted: &str, suits: impl Fn(Scalar) -> bool) -> Result<Scalar> {
        match self.form(name)?.0 {
            DType::Scalar(scalar) if suits(scalar) => Ok(scalar),
            other => Err(self.refusal(format_args!("needs {wanted} in `{name}`, not {other}"))),
        }
    }

    /// The operand's type, which must be a number.
    fn number_type(&self, name: &str) -> Result<Scalar> {
        self.scalar_that(name, "numbers", |_| true)
    }

    /// The operand's type, which must be `f32` or `f16`.
    fn float_type(&self, name: &str) -> Result<Scalar> {
        self.scalar_that(name, "f32 or f16", |scalar| matches!(scalar, Scalar::F32 | Scalar::F16))
    }

    /// The operand's type, which must be an integer of 32 or 64 bits.
    fn index_type(&self, name: &str) -> Result<Scalar> {
        self.scalar_that(name, "i32, u32, i64 or u64", |scalar| !scalar.is_float() && scalar.size() >= 4)
    }

    /// The shape of an operand that may have any number of axes.
    fn shape(&self, name: &str) -> Result<Vec<u64>> {
        let (_, shape) = self.form(name)?;
        countable(name, &shape).map(|()| shape)
    }

    /// The lengths of an operand of type `scalar` that has the axes called `axes`.
    fn axes<const N: usize>(&self, name: &str, scalar: Scalar, axes: [&str; N]) -> Result<[u64; N]> {
        match self.shape(name)?.try_into() {
            Ok(lengths) if self.form(name)?.0 == scalar.into() => Ok(lengths),
            _ => Err(self.misfit(name, format_args!("{scalar} [{}]", axes.join(", ")))),
        }
    }

    /// Fails if an optional operand is given, and is not a single `u32`.
    fn optional_word(&self, name: &str) -> Result {
        if self.has(name) { self.word(name) } else { Ok(()) }
    }

    /// Fails unless the operand is a single `u32`.
    fn word(&self, name: &str) -> Result {
        let is_one = self.form(name)?.0 == Scalar::U32.into() && self.shape(name)?.iter().all(|&len| len == 1);
        if is_one { Ok(()) } else { Err(self.misfit(name, "one u32")) }
    }

    /// Fails unless the operand has just this type and shape.
    fn exactly(&self, name: &str, scalar: Scalar, shape: &[u64]) -> Result {
        let fits = self.form(name)? == (scalar.into(), shape.to_vec());
        if fits { Ok(()) } else { Err(self.misfit(name, format_args!("{scalar} {shape:?}"))) }
    }
}

impl Checks for Operands<'_> {
    fn form(&self, name: &str) -> Result<(DType, Vec<u64>)> {
        self.get(name).map(|operand| (operand.dtype(), operand.shape().to_vec()))
    }

    fn refusal(&self, complaint: impl Display) -> Error {
        self.invalid(complaint)
    }
}

/// Fails unless every product of some of the lengths in `shape` fits an `i32`, even if another is 0.
pub(crate) fn countable(name: &str, shape: &[u64]) -> Result {
    let elements = shape.iter().fold(1_u128, |elements, &len| elements.saturating_mul(len.max(1).into()));
    at_most(format_args!("the number of elements of `{name}`"), elements, MOST_ELEMENTS)
}

/// Fails if `value` is above `limit`.
pub(crate) fn at_most(what: impl Display, value: impl Into<u128>, limit: u64) -> Result {
    let value = value.into();
    if value > limit.into() { Err(ErrorKind::Limit { what: what.to_string(), value, limit }.into()) } else { Ok(()) }
}
