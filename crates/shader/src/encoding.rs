//! Turns values into the bytes of a number type, and back. A number that does not fit is an error, and never wraps.

use half::f16;

use crate::{Scalar, Value, ValueError};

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
