//! Ranges and seeded random draws.
//!
//! Draws are the same on every machine: ChaCha8 is portable, and the arithmetic on its words is written out here
//! with `libm`, since `rand`'s own distributions may change between its versions and use the system's logarithm.

use std::f64::consts::TAU;
use std::iter::repeat_with;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use tickgraph_shader::{Scalar, Value};

use super::array::{Array, as_f64, check_fits, encode};
use crate::scenario::format::{Distribution, Number, Random, Range};
use crate::scenario::problem::{Problem, Result, refuse};

/// Without a `stop`, the range fills `shape`.
pub fn range(range: &Range, scalar: Scalar, shape: Option<&[u64]>) -> Result<Array> {
    let start = range.start.as_ref().map_or(&Value::Int(0), |number| &number.0);
    let step = range.step.as_ref().map_or(&Value::Int(1), |number| &number.0);
    let shape = match (&range.stop, shape) {
        (Some(Number(stop)), needed) => {
            let own = vec![range_len(start, stop, step)?];
            // Before the values are made, so that a wrong `stop` costs no memory.
            check_fits(&own, needed.unwrap_or(&own))?;
            own
        }
        (None, Some(shape)) => shape.to_vec(),
        (None, None) => refuse!("a range needs a `stop`, or a tensor with a `shape`"),
    };
    // Integers stay exact beyond what a float can hold.
    let nth = |index: u64| match (start, step) {
        (Value::Int(start), Value::Int(step)) => Value::Int(start.saturating_add(step.saturating_mul(index.into()))),
        _ => Value::Float(as_f64(start) + as_f64(step) * index as f64),
    };
    Array::collect(scalar, shape, (0..).map(nth))
}

fn range_len(start: &Value, stop: &Value, step: &Value) -> Result<u64> {
    let distance = match (stop, start) {
        (Value::Int(stop), Value::Int(start)) => stop.saturating_sub(*start) as f64,
        _ => as_f64(stop) - as_f64(start),
    };
    let steps = distance / as_f64(step);
    if !steps.is_finite() || steps < 0.0 {
        refuse!("steps of {step} from {start} never reach {stop}");
    }
    // Rounding must not let `stop` in, as it would from 1 to 1.3 by 0.1.
    Ok((steps * (1.0 - 1e-12)).ceil() as u64)
}

/// Fills `shape` with draws from the one distribution that `random` names.
pub fn random(random: &Random, scalar: Scalar, shape: &[u64]) -> Result<Array> {
    let mut seed = [0; 32];
    seed[..8].copy_from_slice(&random.seed.to_le_bytes());
    let mut words = ChaCha8Rng::from_seed(seed);
    match (&random.uniform, &random.normal, &random.integer) {
        (Some(bounds), None, None) => {
            let [low, high] = finite(bounds, scalar)?.map(|bound| rounded(scalar, bound));
            if low >= high || !(high - low).is_finite() {
                refuse!("uniform = [{low}, {high}] is not an interval of {scalar}, from low to high");
            }
            let draws = repeat_with(|| rounded(scalar, low + (high - low) * unit(&mut words)));
            // A draw that rounds up to `high` is drawn again.
            Array::collect(scalar, shape.to_vec(), draws.filter(|&number| number < high).map(Value::Float))
        }
        (None, Some(parameters), None) => {
            let [mean, deviation] = finite(parameters, scalar)?;
            if deviation < 0.0 {
                refuse!("the standard deviation is {deviation}; it must be 0 or more");
            }
            // The Box-Muller transform.
            let draws = repeat_with(|| {
                let radius = (-2.0 * libm::log(1.0 - unit(&mut words))).sqrt();
                mean + deviation * radius * libm::cos(TAU * unit(&mut words))
            });
            Array::collect(scalar, shape.to_vec(), draws.map(Value::Float))
        }
        (None, None, Some([Number(Value::Int(low)), Number(Value::Int(high))])) if low < high => {
            // Both ends must fit the type, whether or not they are drawn.
            encode(scalar, &Value::Int(*low))?;
            encode(scalar, &Value::Int(high - 1))?;
            let span = high.abs_diff(*low).min(1 << 64);
            // Words past the last whole multiple of the span would favour small numbers.
            let fair = (1 << 64) / span * span;
            let draws = repeat_with(|| u128::from(words.next_u64())).filter(|&word| word < fair);
            Array::collect(scalar, shape.to_vec(), draws.map(|word| Value::Int(low + (word % span) as i128)))
        }
        (None, None, Some([low, high])) => {
            refuse!("integer = [{}, {}] needs whole numbers, low to high", low.0, high.0)
        }
        _ => refuse!("`random` needs exactly one of `uniform`, `normal` and `integer`"),
    }
}

/// From 0 up to, but not including, 1.
fn unit(words: &mut ChaCha8Rng) -> f64 {
    (words.next_u64() >> 11) as f64 / (1_u64 << 53) as f64
}

/// A distribution's two numbers, which `scalar` must be able to hold as floats.
fn finite(pair: &Distribution, scalar: Scalar) -> Result<[f64; 2]> {
    if !scalar.is_float() {
        return Err(Problem::invalid(format!("{scalar} cannot hold fractions")).note("draw with `integer` instead"));
    }
    let pair = [as_f64(&pair[0].0), as_f64(&pair[1].0)];
    match pair.iter().find(|&&number| !rounded(scalar, number).is_finite()) {
        Some(number) => refuse!("{number} is not a finite {scalar}"),
        None => Ok(pair),
    }
}

/// The nearest number of a float type.
pub fn rounded(scalar: Scalar, number: f64) -> f64 {
    match scalar {
        Scalar::F16 => half::f16::from_f64(number).into(),
        Scalar::F32 => (number as f32).into(),
        _ => number,
    }
}
