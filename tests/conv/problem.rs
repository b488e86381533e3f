//! A convolution with its operands, and the ways to compute it.

use rand::Rng;
use tickgraph::bytemuck::Pod;
use tickgraph::half::f16;
use tickgraph::ops::{Conv2d, cpu};
use tickgraph::testing::{SharedTile, matrix_shapes};
use tickgraph::{Algorithm, DeviceKind, Manager, Op, Options, Result, Tensor};

use crate::support::{Checked, manager_with};

/// Scratch memory starts each run as garbage, so that a read of what nothing wrote shows.
pub fn device() -> Checked<Manager> {
    manager_with(Options::default().poison_scratch(true))
}

pub fn device_with_matrices() -> Option<Checked<Manager>> {
    let gpu = device();
    (!matrix_shapes(gpu.device_info().unwrap()).is_empty()).then_some(gpu)
}

/// A software driver takes a second to compile each variant of the tiled kernel, so it is given fewer.
pub fn is_software(gpu: &Manager) -> bool {
    gpu.device_info().unwrap().kind == DeviceKind::Cpu
}

/// The smallest tile of its kind.
pub fn first_tile(matrices: bool) -> SharedTile {
    SharedTile::all().find(|tile| tile.matrices == matrices).unwrap()
}

pub fn device_without_matrices() -> Checked<Manager> {
    let options = Options::default().without_feature("VK_KHR_cooperative_matrix").without_feature("shaderFloat16");
    manager_with(options.poison_scratch(true))
}

pub trait Element: Pod + Into<f32> {
    /// The relative error of rounding to it in any direction.
    const ROUNDING: f32;

    fn round(value: f32) -> Self;
}

impl Element for f32 {
    const ROUNDING: f32 = f32::EPSILON;

    fn round(value: f32) -> Self {
        value
    }
}

impl Element for f16 {
    const ROUNDING: f32 = 1.0 / 1024.0;

    fn round(value: f32) -> Self {
        f16::from_f32(value)
    }
}

#[derive(Clone, serde::Deserialize)]
pub struct Array {
    pub shape: [u64; 4],
    pub data: Vec<f32>,
}

impl Array {
    pub fn new(shape: [u64; 4], data: &[f32]) -> Self {
        Self { shape, data: data.to_vec() }
    }

    /// Values in (-1, 1) that f16 holds exactly, so that both precisions see the same operands.
    pub fn random(shape: [u64; 4], rng: &mut impl Rng) -> Self {
        let values = (0..shape.iter().product()).map(|_: u64| f16::from_f32(rng.random_range(-1.0..1.0)).to_f32());
        Self { shape, data: values.collect() }
    }

    fn tensor<T: Element>(&self) -> Tensor {
        Tensor::new(&self.data.iter().copied().map(T::round).collect::<Vec<_>>()).with_shape(self.shape)
    }

    /// NaN is never close.
    #[track_caller]
    pub fn assert_close(&self, want: &Self, tolerance: f32, what: impl std::fmt::Display) {
        assert_eq!((self.shape, self.data.len()), (want.shape, want.data.len()), "{what}");
        for (index, (got, want)) in self.data.iter().zip(&want.data).enumerate() {
            assert!((got - want).abs() <= tolerance, "{what}: element {index} is {got}, not {want} ± {tolerance}");
        }
    }
}

#[derive(Clone)]
pub struct Problem {
    pub conv: Conv2d,
    pub x: Array,
    pub w: Array,
    pub bias: Option<Vec<f32>>,
    pub residual: Option<Array>,
}

impl Problem {
    pub fn new(conv: Conv2d, x: Array, w: Array) -> Self {
        Self { conv, x, w, bias: None, residual: None }
    }

    pub fn random(conv: Conv2d, x: [u64; 4], w: [u64; 4], rng: &mut impl Rng) -> Self {
        Self::new(conv, Array::random(x, rng), Array::random(w, rng))
    }

    /// Adds a random bias and residual.
    pub fn with_addends(self, rng: &mut impl Rng) -> Self {
        let bias = Array::random([self.w.shape[0], 1, 1, 1], rng).data;
        Self { bias: Some(bias), residual: Some(Array::random(self.on_cpu().unwrap().shape, rng)), ..self }
    }

    pub fn with(&self, change: impl FnOnce(Conv2d) -> Conv2d) -> Self {
        Self { conv: change(self.conv), ..self.clone() }
    }

    pub fn on_cpu(&self) -> Result<Array> {
        let [x, w] = [&self.x, &self.w].map(|array| cpu::Array::new(array.shape, array.data.clone()));
        let bias = self.bias.as_ref().map(|bias| cpu::Array::new([bias.len() as u64], bias.clone())).transpose()?;
        let residual = self.residual.as_ref().map(|it| cpu::Array::new(it.shape, it.data.clone())).transpose()?;
        let out = cpu::conv2d_with(&self.conv, &x?, &w?, bias.as_ref(), residual.as_ref())?;
        Ok(Array { shape: out.shape().try_into().unwrap(), data: out.into_data() })
    }

    /// The output starts as NaN, so that an element that is not written shows.
    pub fn on<T: Element>(&self, gpu: &Manager) -> Result<Array> {
        let (x, w) = (gpu.add_tensor::<T>(self.x.tensor::<T>())?, gpu.add_tensor::<T>(self.w.tensor::<T>())?);
        let mut conv = Algorithm::operator(self.conv).bind_all([&x, &w]);
        let bias = self.bias.as_ref().map(|bias| Tensor::new(&bias.iter().copied().map(T::round).collect::<Vec<_>>()));
        let mut addends = Vec::new();
        for (name, tensor) in [("bias", bias), ("residual", self.residual.as_ref().map(Array::tensor::<T>))] {
            if let Some(tensor) = tensor {
                let tensor = gpu.add_tensor::<T>(tensor)?;
                conv = conv.bind_to(name, &tensor);
                addends.push(tensor);
            }
        }
        let out = gpu.add_output::<T>(&mut conv, "out")?;
        out.write(&vec![T::round(f32::NAN); out.len() as usize])?;
        gpu.eval(Op::dispatch(&gpu.algorithm(conv)?))?;
        Ok(Array { shape: out.shape().try_into().unwrap(), data: out.read()?.into_iter().map(Into::into).collect() })
    }

    /// Holds the device against `want`, allowing for an f32 sum and for two roundings of the result to `T`.
    #[track_caller]
    pub fn check<T: Element>(&self, gpu: &Manager, want: &Array) {
        let largest = want.data.iter().fold(1.0_f32, |largest, value| largest.max(value.abs()));
        let terms = self.w.shape[1..].iter().product::<u64>() as f32;
        let tolerance = largest * (2.0 * T::ROUNDING + terms.sqrt() * f32::EPSILON);
        let what = format!("{} {:?} * {:?}, {:?}", std::any::type_name::<T>(), self.x.shape, self.w.shape, self.conv);
        self.on::<T>(gpu).unwrap_or_else(|error| panic!("{what}: {error}")).assert_close(want, tolerance, what);
    }
}
