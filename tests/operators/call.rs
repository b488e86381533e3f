//! Runs an operator on host arrays in either precision, and compares what comes back.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph::bytemuck::Pod;
use tickgraph::half::f16;
use tickgraph::ops::cpu::Array;
use tickgraph::testing::{NO_LIMITS, Testing};
use tickgraph::{Algorithm, DType, GpuWorld, Manager, Op, Operator, Options, Result, Scalar, Tensor};

use crate::support::{Checked, weakened_manager};

pub const PRECISIONS: [Scalar; 2] = [Scalar::F32, Scalar::F16];

/// A device with low limits, and none of the features that the operators promise to do without.
pub fn plain_device() -> Checked<Manager> {
    let optional = ["VK_EXT_shader_atomic_float", "VK_EXT_shader_atomic_float2", "shaderFloat16", "shaderInt64"];
    let mut limits = NO_LIMITS;
    (limits.workgroups, limits.invocations, limits.shared_bytes, limits.push_bytes) = ([65_535; 3], 256, 16 << 10, 128);
    let options = optional.into_iter().fold(Options::default().poison_scratch(true), Options::without_feature);
    weakened_manager(options, Testing { limits: Some(limits), ..Testing::default() })
}

pub fn array<T: Pod>(shape: &[u64], data: &[T]) -> Array<T> {
    Array::new(shape, data).unwrap()
}

pub struct Random(pub ChaCha8Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    /// Values that `scalar` holds exactly.
    pub fn within(&mut self, scalar: Scalar, shape: &[u64], low: f32, high: f32) -> Array {
        let values = (0..shape.iter().product()).map(|_: u64| self.0.random_range(low..=high));
        let values = values.map(|value| if scalar == Scalar::F16 { f16::from_f32(value).to_f32() } else { value });
        Array::new(shape, values.collect::<Vec<_>>()).unwrap()
    }

    pub fn floats(&mut self, scalar: Scalar, shape: &[u64]) -> Array {
        self.within(scalar, shape, -1.0, 1.0)
    }

    pub fn indices(&mut self, shape: &[u64], below: u64) -> Array<i32> {
        let indices = (0..shape.iter().product()).map(|_: u64| self.0.random_range(0..below as i32));
        Array::new(shape, indices.collect::<Vec<_>>()).unwrap()
    }
}

/// An operator with some of its inputs bound.
pub struct Call<'a> {
    gpu: &'a Manager,
    scalar: Scalar,
    pub algorithm: Algorithm,
    /// Keeps the tensors alive.
    held: Vec<Box<dyn std::any::Any>>,
}

impl<'a> Call<'a> {
    pub fn new(gpu: &'a Manager, scalar: Scalar, operator: impl Operator) -> Self {
        Self::of(gpu, scalar, Algorithm::operator(operator))
    }

    pub fn of(gpu: &'a Manager, scalar: Scalar, algorithm: Algorithm) -> Self {
        Self { gpu, scalar, algorithm, held: Vec::new() }
    }

    /// Binds floats in the call's precision.
    pub fn floats<'b>(self, inputs: impl IntoIterator<Item = (&'b str, &'b Array)>) -> Self {
        inputs.into_iter().fold(self, |call, (name, values)| match call.scalar {
            Scalar::F16 => {
                let halves: Vec<_> = values.data().iter().copied().map(f16::from_f32).collect();
                call.with(name, &array(values.shape(), &halves))
            }
            _ => call.with(name, values),
        })
    }

    pub fn with<T: Pod>(mut self, name: &str, values: &Array<T>) -> Self {
        let tensor = self.gpu.add_tensor::<T>(values.into()).unwrap();
        self.algorithm = self.algorithm.bind_to(name, &tensor);
        self.held.push(Box::new(tensor));
        self
    }

    pub fn run<const N: usize>(self, outputs: [&str; N]) -> Result<[Array<f64>; N]> {
        Ok(self.run_all(&outputs)?.try_into().unwrap())
    }

    /// Outputs start with every bit set, so that one that is not written shows.
    pub fn run_all(mut self, outputs: &[&str]) -> Result<Vec<Array<f64>>> {
        let mut readers = Vec::new();
        for name in outputs {
            let described = self.gpu.with_world(|world| world.gpu()?.describe_output(&self.algorithm, *name))??;
            readers.push(match described.dtype() {
                DType::Scalar(Scalar::I32) => self.output::<i32>(name, &described)?,
                dtype if dtype != self.scalar.into() => panic!("`{name}` is {dtype}"),
                DType::Scalar(Scalar::F16) => self.output::<f16>(name, &described)?,
                _ => self.output::<f32>(name, &described)?,
            });
        }
        self.gpu.eval(Op::dispatch(&self.gpu.algorithm(self.algorithm)?))?;
        Ok(readers.iter().map(|read| read()).collect())
    }

    fn output<T>(&mut self, name: &str, like: &Tensor) -> Result<Box<dyn Fn() -> Array<f64>>>
    where
        T: Pod + Into<f64>,
    {
        let bytes = vec![0xff; like.len() as usize * size_of::<T>()];
        let tensor = self.gpu.add_tensor::<T>(Tensor::from_bytes(like.dtype(), like.shape(), bytes))?;
        self.algorithm = self.algorithm.clone().bind_to(name, &tensor);
        let widened = |values: Vec<T>| values.into_iter().map(Into::into).collect::<Vec<f64>>();
        Ok(Box::new(move || Array::new(tensor.shape(), widened(tensor.read().unwrap())).unwrap()))
    }
}

/// A value passes within the larger of the two errors.
#[derive(Clone, Copy)]
pub struct Tolerance {
    pub rtol: f64,
    pub atol: f64,
}

impl Tolerance {
    pub const EXACT: Self = Self { rtol: 0.0, atol: 0.0 };

    /// For a sum in f32 of terms around 1, which is then stored as `scalar`.
    pub fn of_sums(scalar: Scalar) -> Self {
        Self { rtol: if scalar == Scalar::F16 { 1.1e-3 } else { 1e-4 }, atol: 2e-5 }
    }

    /// For a few operations in f32. Rounding to f16 may go either way, and flush what is not normal.
    pub fn of_roundings(scalar: Scalar) -> Self {
        if scalar == Scalar::F16 { Self { rtol: 1.1e-3, atol: 6.2e-5 } } else { Self { rtol: 1e-5, atol: 1e-6 } }
    }

    /// NaN passes only where NaN is wanted.
    #[track_caller]
    pub fn check<G, W>(self, what: &str, got: &Array<G>, wanted: &Array<W>)
    where
        G: Pod + Into<f64>,
        W: Pod + Into<f64>,
    {
        assert_eq!(got.shape(), wanted.shape(), "the shape of {what}");
        for (position, (&got, &wanted)) in got.data().iter().zip(wanted.data()).enumerate() {
            let (got, wanted): (f64, f64) = (got.into(), wanted.into());
            let is_near = wanted.is_finite() && (got - wanted).abs() <= self.atol.max(self.rtol * wanted.abs());
            let is_same = got == wanted || (got.is_nan() && wanted.is_nan());
            assert!(is_near || is_same, "element {position} of {what} is {got}, not {wanted}");
        }
    }
}
