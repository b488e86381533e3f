//! Number types, and their bytes.

use std::{fmt, str::FromStr};

use half::f16;

use crate::{Value, ValueError};

/// A number type that tensors and shaders share.
///
/// ```
/// # use tickgraph_shader::Scalar;
/// let scalar: Scalar = "u16".parse()?;
/// assert_eq!((scalar, scalar.size()), (Scalar::U16, 2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scalar {
    /// `float16_t` in GLSL.
    F16,
    /// `float` in GLSL.
    F32,
    /// `double` in GLSL.
    F64,
    /// `int8_t` in GLSL.
    I8,
    /// `int16_t` in GLSL.
    I16,
    /// `int` in GLSL.
    I32,
    /// `int64_t` in GLSL.
    I64,
    /// `uint8_t` in GLSL.
    U8,
    /// `uint16_t` in GLSL.
    U16,
    /// `uint` in GLSL.
    U32,
    /// `uint64_t` in GLSL.
    U64,
}

/// The bytes of a [`Scalar`]. They are a trait's methods so that tickgraph can export the type without them.
pub trait ScalarBytes {
    /// The little-endian bytes of `value` as this type.
    ///
    /// A float type takes any number and rounds it. An integer type takes whole numbers, and bools if it is unsigned.
    /// A number that would wrap around, or round to infinity, is an error.
    fn encode(self, value: &Value) -> Result<Vec<u8>, ValueError>;

    /// The number at the start of `bytes`, or `None` if they are too few.
    fn decode(self, bytes: &[u8]) -> Option<Value>;
}

impl ScalarBytes for Scalar {
    fn encode(self, value: &Value) -> Result<Vec<u8>, ValueError> {
        Ok(self.bits(value)?.to_le_bytes()[..self.size() as usize].to_vec())
    }

    fn decode(self, bytes: &[u8]) -> Option<Value> {
        let size = self.size() as usize;
        let mut padded = [0; 8];
        padded[..size].copy_from_slice(bytes.get(..size)?);
        let bits = u64::from_le_bytes(padded);
        Some(match self {
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits).into(),
            _ if self.is_signed() => sign_extend(bits, size as u32 * 8).into(),
            _ => bits.into(),
        })
    }
}

impl Scalar {
    /// Every scalar type.
    pub const ALL: &'static [Self] = {
        use Scalar::*;
        &[F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64]
    };

    /// Its size in bytes.
    pub const fn size(self) -> u64 {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::F16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    /// Its name as Rust spells it, such as `f32`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::F16 => "f16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::U16 => "u16",
            Self::U32 => "u32",
            Self::U64 => "u64",
        }
    }

    /// Whether it is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    /// Whether it can hold negative numbers, as floats can.
    pub const fn is_signed(self) -> bool {
        !matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Like `encode`, in the low bytes of an integer.
    pub(crate) fn bits(self, value: &Value) -> Result<u64, ValueError> {
        match *value {
            Value::Float(number) if self.is_float() => self.float_bits(number, value),
            Value::Int(number) if self.is_float() => self.float_bits(number as f64, value),
            Value::Int(number) => self.integer_bits(number, value),
            Value::Float(number) if number.fract() == 0.0 => self.integer_bits(number as i128, value),
            Value::Bool(flag) if !self.is_signed() => Ok(flag.into()),
            _ => {
                let kind = if self.is_float() { "a number" } else { "a whole number" };
                Err(ValueError::Kind { expected: format!("{kind} ({self})"), found: value.summary() })
            }
        }
    }

    fn float_bits(self, number: f64, given: &Value) -> Result<u64, ValueError> {
        let (bits, stays_finite, max) = match self {
            Self::F16 => {
                let rounded = f16::from_f64(number);
                (rounded.to_bits().into(), rounded.is_finite(), f16::MAX.to_f32())
            }
            Self::F32 => ((number as f32).to_bits().into(), (number as f32).is_finite(), f32::MAX),
            _ => return Ok(number.to_bits()),
        };
        if number.is_finite() && !stays_finite {
            let limit = if number < 0.0 { -max } else { max };
            return Err(ValueError::Range { value: given.to_string(), scalar: self, limit: format!("{limit:?}") });
        }
        Ok(bits)
    }

    fn integer_bits(self, number: i128, given: &Value) -> Result<u64, ValueError> {
        let count = 1_i128 << (self.size() * 8);
        let min = if self.is_signed() { -count / 2 } else { 0 };
        let limit = number.clamp(min, min + count - 1);
        if limit != number {
            return Err(ValueError::Range { value: given.to_string(), scalar: self, limit: limit.to_string() });
        }
        Ok(number as u64)
    }
}

/// The low `width` bits, from 1 to 64, as a two's complement number.
pub(crate) fn sign_extend(bits: u64, width: u32) -> i64 {
    ((bits << (64 - width)) as i64) >> (64 - width)
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that is not one of [`Scalar::ALL`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown type `{0}`; the types are {all}", all = Scalar::ALL.iter().map(|s| s.name()).collect::<Vec<_>>().join(", "))]
pub struct ParseScalarError(String);

impl FromStr for Scalar {
    type Err = ParseScalarError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL.iter().copied().find(|scalar| scalar.name() == name).ok_or_else(|| ParseScalarError(name.to_owned()))
    }
}
