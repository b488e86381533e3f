//! Ranges and seeded random draws.
//!
//! Draws are the same on every machine: ChaCha8 is portable, and the arithmetic on its words is written out here
//! with `libm`, since `rand`'s own distributions may change between its versions and use the system's logarithm.

use std::f64::consts::TAU;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use tickgraph_shader::{Scalar, Value};

use super::array::{Array, as_f64, check_fits, encode};
use crate::scenario::format::{Distribution, Number, Random, Range};
use crate::scenario::problem::{Problem, Result, refuse};

/// Without a `stop`, the range fills `shape`.
pub fn range(range: &Range, scalar: Scalar, shape: Option<&[u64]>) -> Result<Array> {
    let or = |number: &Option<Number>, default| number.as_ref().map_or(Value::Int(default), |number| number.0.clone());
    let (start, step) = (or(&range.start, 0), or(&range.step, 1));
    let nth = |index: u64| match (&start, &step) {
        (Value::Int(start), Value::Int(step)) => Value::Int(start.saturating_add(step.saturating_mul(index.into()))),
        _ => Value::Float(as_f64(&start) + as_f64(&step) * index as f64),
    };
    let shape = match (&range.stop, shape) {
        (Some(Number(stop)), _) => {
            let steps = match (stop, &start) {
                (Value::Int(stop), Value::Int(start)) => stop.saturating_sub(*start) as f64,
                _ => as_f64(stop) - as_f64(&start),
            } / as_f64(&step);
            if !steps.is_finite() || steps < 0.0 {
                refuse!("steps of {step} from {start} never reach {stop}");
            }
            // Rounding must not let `stop` in, as it would from 1 to 1.3 by 0.1.
            let own = vec![(steps * (1.0 - 1e-12)).ceil() as u64];
            shape.iter().try_for_each(|needed| check_fits(&own, needed))?;
            own
        }
        (None, Some(shape)) => shape.to_vec(),
        (None, None) => refuse!("a range needs a `stop`, or a tensor with a `shape`"),
    };
    Array::collect(scalar, shape, (0..).map(nth))
}

pub fn random(random: &Random, scalar: Scalar, shape: &[u64]) -> Result<Array> {
    let mut seed = [0; 32];
    seed[..8].copy_from_slice(&random.seed.to_le_bytes());
    let mut words = ChaCha8Rng::from_seed(seed);
    let mut draw: Box<dyn FnMut() -> Value> = match (&random.uniform, &random.normal, &random.integer) {
        (Some(bounds), None, None) => {
            let [low, high] = finite(bounds, scalar)?.map(|bound| rounded(scalar, bound));
            if low >= high || !(high - low).is_finite() {
                refuse!("uniform = [{low}, {high}] is not an interval of {scalar}, from low to high");
            }
            // A draw that rounds up to `high` is drawn again.
            Box::new(move || {
                loop {
                    let number = rounded(scalar, low + (high - low) * unit(&mut words));
                    if number < high {
                        break number.into();
                    }
                }
            })
        }
        (None, Some(parameters), None) => {
            let [mean, deviation] = finite(parameters, scalar)?;
            if deviation < 0.0 {
                refuse!("the standard deviation is {deviation}; it must be 0 or more");
            }
            Box::new(move || {
                let radius = (-2.0 * libm::log(1.0 - unit(&mut words))).sqrt();
                (mean + deviation * radius * libm::cos(TAU * unit(&mut words))).into()
            })
        }
        (None, None, Some([Number(Value::Int(low)), Number(Value::Int(high))])) if low < high => {
            [*low, high - 1].iter().try_for_each(|&bound| encode(scalar, &bound.into()).map(drop))?;
            let (low, span) = (*low, high.abs_diff(*low).min(1 << 64));
            // Words past the last whole multiple of the span would favour small numbers.
            let fair = (1 << 64) / span * span;
            Box::new(move || {
                loop {
                    let word = u128::from(words.next_u64());
                    if word < fair {
                        break Value::Int(low + (word % span) as i128);
                    }
                }
            })
        }
        (None, None, Some([low, high])) => {
            refuse!("integer = [{}, {}] needs whole numbers, low to high", low.0, high.0)
        }
        _ => refuse!("`random` needs exactly one of `uniform`, `normal` and `integer`"),
    };
    Array::collect(scalar, shape.to_vec(), std::iter::repeat_with(&mut draw))
}

/// From 0 up to, but not including, 1.
fn unit(words: &mut ChaCha8Rng) -> f64 {
    (words.next_u64() >> 11) as f64 / (1_u64 << 53) as f64
}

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
