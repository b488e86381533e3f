//! The building blocks. They take no count: give them the live elements alone.

use std::cmp::Ordering;

use bytemuck::{Pod, bytes_of, pod_read_unaligned};

use super::array::{Arguments, Array};
use crate::ops::blocks::{Combine, wide_number};
use crate::ops::{Append, Compact, Reduce, Scan, Sort};
use crate::{Operator, Result, Scalar};

/// What [`Reduce`] gives.
pub fn reduce<T: Pod>(operator: &Reduce, x: &Array<T>) -> Result<T> {
    let scalar = wide_number(&Arguments::new(operator.name(), []).and("x", Some(x)), "x")?;
    let numbers = x.data.iter().map(|element| Number::of(scalar, element));
    let identity = Number::identity(scalar, operator.combine);
    Ok(numbers.fold(identity, |all, number| all.combine(operator.combine, number)).narrowed(scalar))
}

/// What [`Scan`] gives.
pub fn scan<T: Pod>(operator: &Scan, x: &Array<T>) -> Result<Array<T>> {
    let scalar = wide_number(&Arguments::new(operator.name(), []).and("x", Some(x)), "x")?;
    let sums = x.data.iter().scan(Number::identity(scalar, Combine::Sum), |sum, element| {
        let before = std::mem::replace(sum, sum.combine(Combine::Sum, Number::of(scalar, element)));
        Some(if operator.is_inclusive { *sum } else { before }.narrowed(scalar))
    });
    Ok(Array { shape: x.shape.clone(), data: sums.collect() })
}

/// The keys and the values as [`Sort`] leaves them. For keys alone, give them twice.
pub fn sort<K: Pod, V: Pod>(operator: &Sort, keys: &Array<K>, values: &Array<V>) -> Result<(Array<K>, Array<V>)> {
    let arguments = Arguments::new(operator.name(), []).and("keys", Some(keys)).and("values", Some(values));
    let (scalar, _) = operator.check(&arguments)?;
    let rank = |key| match (Number::of(scalar, key), operator.key_bits) {
        (Number::Integer(whole), Some(bits)) => Number::Integer(whole % (1 << bits)),
        (number, _) => number,
    };
    let mut ranked: Vec<_> = keys.data.iter().map(rank).enumerate().collect();
    ranked.sort_by(|(_, a), (_, b)| a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan())));
    let order: Vec<_> = ranked.into_iter().map(|(position, _)| position).collect();
    Ok((rows_at(keys, &order), rows_at(values, &order)))
}

/// The rows that [`Compact`] keeps.
pub fn compact<T: Pod>(x: &Array<T>, keep: &Array<u32>) -> Result<Array<T>> {
    Compact::check(&Arguments::new(Compact.name(), []).and("x", Some(x)).and("keep", Some(keep)))?;
    let kept: Vec<_> = (0..keep.data.len()).filter(|&row| keep.data[row] != 0).collect();
    Ok(rows_at(x, &kept))
}

/// The live rows of a pool with room for `capacity` after [`Append`], and the number that were dropped.
///
/// `pool` has the live rows before. To choose among the rows of `x`, [`compact`] them first.
pub fn append<T: Pod>(x: &Array<T>, pool: &Array<T>, capacity: u64) -> Result<(Array<T>, u64)> {
    let (rows, held) = Append::check(&Arguments::new(Append.name(), []).and("x", Some(x)).and("pool", Some(pool)))?;
    let wanted = held.min(capacity) + rows.len;
    let shape = with_rows(&pool.shape, wanted.min(capacity));
    let data = pool.data.iter().chain(&x.data).copied().take(shape.iter().product::<u64>() as usize).collect();
    Ok((Array { shape, data }, wanted.saturating_sub(capacity)))
}

fn with_rows(shape: &[u64], rows: u64) -> Vec<u64> {
    std::iter::once(rows).chain(shape.iter().skip(1).copied()).collect()
}

fn rows_at<T: Pod>(array: &Array<T>, rows: &[usize]) -> Array<T> {
    let len = array.shape.iter().skip(1).product::<u64>() as usize;
    let data = rows.iter().flat_map(|row| &array.data[row * len..][..len]).copied().collect();
    Array { shape: with_rows(&array.shape, rows.len() as u64), data }
}

/// A number of 32 or 64 bits, widened so that no sum of an array's integers overflows.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    fn of<T: Pod>(scalar: Scalar, element: &T) -> Self {
        let bytes = bytes_of(element);
        match scalar {
            Scalar::U32 => Self::Integer(pod_read_unaligned::<u32>(bytes).into()),
            Scalar::I32 => Self::Integer(pod_read_unaligned::<i32>(bytes).into()),
            Scalar::U64 => Self::Integer(pod_read_unaligned::<u64>(bytes).into()),
            Scalar::I64 => Self::Integer(pod_read_unaligned::<i64>(bytes).into()),
            Scalar::F32 => Self::Float(pod_read_unaligned::<f32>(bytes).into()),
            _ => Self::Float(pod_read_unaligned(bytes)),
        }
    }

    /// Integers wrap, and floats round.
    fn narrowed<T: Pod>(self, scalar: Scalar) -> T {
        match (self, scalar.size()) {
            (Self::Integer(whole), 4) => pod_read_unaligned(bytes_of(&(whole as u32))),
            (Self::Integer(whole), _) => pod_read_unaligned(bytes_of(&(whole as u64))),
            (Self::Float(float), 4) => pod_read_unaligned(bytes_of(&(float as f32))),
            (Self::Float(float), _) => pod_read_unaligned(bytes_of(&float)),
        }
    }

    fn identity(scalar: Scalar, combine: Combine) -> Self {
        let values = 1_i128 << (8 * scalar.size());
        let least = if scalar.is_signed() { -values / 2 } else { 0 };
        let (whole, float) = match combine {
            Combine::Sum => (0, 0.0),
            Combine::Min => (least + values - 1, f64::INFINITY),
            Combine::Max => (least, f64::NEG_INFINITY),
        };
        if scalar.is_float() { Self::Float(float) } else { Self::Integer(whole) }
    }

    fn is_nan(self) -> bool {
        matches!(self, Self::Float(float) if float.is_nan())
    }

    fn combine(self, combine: Combine, other: Self) -> Self {
        match (combine, self, other) {
            (Combine::Sum, Self::Integer(a), Self::Integer(b)) => Self::Integer(a + b),
            (Combine::Sum, Self::Float(a), Self::Float(b)) => Self::Float(a + b),
            _ => {
                let better = if combine == Combine::Min { Ordering::Less } else { Ordering::Greater };
                if other.is_nan() || other.partial_cmp(&self) == Some(better) { other } else { self }
            }
        }
    }
}
