//! Numbers of one type with a shape: what every reader gives and every saver takes.
//!
//! An array's size is checked against the limits before its memory is reserved, and a lack of memory is a problem, not
//! an abort.

use tickgraph_shader::{Scalar, ScalarBytes, Value};

use crate::scenario::limits;
use crate::scenario::problem::{Problem, Result, refuse};

/// Row-major and little-endian. `bytes` always holds exactly the numbers that `shape` counts.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub scalar: Scalar,
    pub shape: Vec<u64>,
    pub bytes: Vec<u8>,
}

impl Array {
    /// Takes one value for each element of `shape`.
    pub fn collect(scalar: Scalar, shape: Vec<u64>, values: impl Iterator<Item = Value>) -> Result<Self> {
        let mut bytes = reserve(scalar.size(), &shape)?;
        for (index, value) in (0..count(&shape)?).zip(values) {
            let place = || format!("element {:?}", coordinates(index, &shape));
            bytes.extend(encode(scalar, &value).map_err(|problem| problem.about(place()))?);
        }
        Ok(Self { scalar, shape, bytes })
    }

    /// A copy, unless the host has no memory for it.
    pub fn try_clone(&self) -> Result<Self> {
        let mut bytes = reserve(self.scalar.size(), &self.shape)?;
        bytes.extend(&self.bytes);
        Ok(Self { scalar: self.scalar, shape: self.shape.clone(), bytes })
    }

    pub fn len(&self) -> u64 {
        self.bytes.len() as u64 / self.scalar.size()
    }

    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.bytes.chunks_exact(self.scalar.size() as usize).filter_map(|bytes| self.scalar.decode(bytes))
    }

    /// Turns big-endian bytes into little-endian ones, or back.
    pub fn swap_byte_order(&mut self) {
        for number in self.bytes.chunks_exact_mut(self.scalar.size() as usize) {
            number.reverse();
        }
    }

    /// Rounds floats, and refuses whatever would not keep its value otherwise.
    pub fn convert(self, scalar: Scalar) -> Result<Self> {
        if scalar == self.scalar { Ok(self) } else { Self::collect(scalar, self.shape.clone(), self.values()) }
    }
}

/// Refuses values that differ in count, or that would land in other rows, as those of a transpose would.
pub fn check_fits(found: &[u64], needed: &[u64]) -> Result<()> {
    let values = count(found)?;
    let room = count(needed)?;
    if values != room {
        refuse!("found {values} values, of shape {found:?}, where shape {needed:?} needs {room}");
    }
    // One shape must be the other with neighbouring axes merged, as [6, 4] is of [2, 3, 4]. Then each product of its
    // first axes is such a product of the other's too.
    let products = |shape: &[u64]| (0..=shape.len()).map(|axes| shape[..axes].iter().product()).collect::<Vec<u64>>();
    let merges = |fine, coarse| products(coarse).iter().all(|product| products(fine).contains(product));
    if values > 0 && !merges(found, needed) && !merges(needed, found) {
        refuse!("found values of shape {found:?}, where shape {needed:?} is needed");
    }
    Ok(())
}

/// The bytes of one number. A boolean counts as 0 or 1.
pub fn encode(scalar: Scalar, value: &Value) -> Result<Vec<u8>> {
    let number = if let Value::Bool(flag) = *value { &u8::from(flag).into() } else { value };
    scalar.encode(number).map_err(Problem::invalid)
}

/// The elements of a shape.
pub fn count(shape: &[u64]) -> Result<u64> {
    if shape.len() > limits::AXES {
        refuse!("a shape has {} axes; the limit is {}", shape.len(), limits::AXES);
    }
    // A zero must not hide sides whose product overflows, since strides are made of them.
    match shape.iter().try_fold(1_u64, |count, &side| count.checked_mul(side.max(1))) {
        Some(_) => Ok(shape.iter().product()),
        None => refuse!("shape {shape:?} has more elements than the limit of {}", u64::MAX),
    }
}

/// An empty buffer with room for `shape` elements of `size` bytes.
pub fn reserve(size: u64, shape: &[u64]) -> Result<Vec<u8>> {
    let needed = u128::from(count(shape)?) * u128::from(size);
    if needed > limits::DATA_BYTES.into() {
        refuse!("values of shape {shape:?} take {needed} bytes; the limit is {}", limits::DATA_BYTES);
    }
    let mut bytes = Vec::new();
    if usize::try_from(needed).is_ok_and(|needed| bytes.try_reserve_exact(needed).is_ok()) {
        return Ok(bytes);
    }
    Err(Problem::transient(format!("the host has no memory for {needed} bytes of shape {shape:?}")))
}

/// Adds a number to values whose count is not known beforehand.
pub fn append(bytes: &mut Vec<u8>, scalar: Scalar, value: &Value) -> Result<()> {
    let needed = bytes.len() as u64 + scalar.size();
    if needed > limits::DATA_BYTES {
        refuse!("the values take more bytes than the limit of {}", limits::DATA_BYTES);
    }
    if bytes.try_reserve(scalar.size() as usize).is_err() {
        return Err(Problem::transient(format!("the host has no memory for {needed} bytes of values")));
    }
    bytes.extend(encode(scalar, value)?);
    Ok(())
}

/// Where the element at a row-major `index` is.
pub fn coordinates(mut index: u64, shape: &[u64]) -> Vec<u64> {
    let mut coordinates = vec![0; shape.len()];
    for (coordinate, &side) in coordinates.iter_mut().zip(shape).rev() {
        *coordinate = index % side.max(1);
        index /= side.max(1);
    }
    coordinates
}

/// How far the element at a row-major `index` lies from the first, if neighbours along each axis are `strides` apart.
pub fn strided(mut index: u64, shape: &[u64], strides: &[u64]) -> u64 {
    let mut distance = 0;
    for (side, stride) in shape.iter().zip(strides).rev() {
        distance += index % side * stride;
        index /= side;
    }
    distance
}

/// NaN for what is not one number.
pub fn as_f64(value: &Value) -> f64 {
    match *value {
        Value::Float(number) => number,
        Value::Int(number) => number as f64,
        Value::Bool(flag) => flag.into(),
        _ => f64::NAN,
    }
}

/// The fewest digits that read back as the same `scalar`, so two different numbers never print alike.
pub fn digits(scalar: Scalar, value: &Value) -> String {
    match *value {
        Value::Float(number) if number.is_nan() => "nan".to_owned(),
        Value::Float(number) if scalar != Scalar::F64 && f64::from(number as f32) == number => {
            format!("{:?}", number as f32)
        }
        _ => value.to_string(),
    }
}
