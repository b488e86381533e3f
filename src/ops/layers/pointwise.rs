//! The layers that map each element to one: addition, the activations and batch normalisation.

use super::{Channels, shaped_like_x};
use crate::ops::Activation;
use crate::ops::checks::Checks;
use crate::ops::kernel::{LOCAL_SIZE, embedded, for_floats, operands, raw, workgroup_grid};
use crate::ops::strides::Strides;
use crate::{Algorithm, Expansion, Operand, Operands, Operator, Result, Scalar, Shader, Tensor};

/// Elements for each invocation, so that enough loads are under way to fill the memory bus.
const EACH: u64 = 4;
/// Up to here an invocation has one element, as in most shaders, so that it can be fused with those too.
const MOST_SINGLY: u64 = 1 << 16;

/// `out = x + b`, where `b` has the shape of `x`, or one value for each channel of `x` `[N, C, ...]`.
///
/// If `x` has up to four axes, `b` may also have as many, some of length 1. It is repeated along those.
///
/// Like every layer it takes `f32` or `f16`, and computes in `f32`. `out` may be one of the inputs.
///
/// ```
/// use tickgraph::{Algorithm, Manager, Op, Tensor, ops::Add};
///
/// let gpu = Manager::new()?;
/// let x = gpu.add_tensor::<f32>(Tensor::new(&[1.0_f32, 2.0, 3.0, 4.0]).with_shape([1, 2, 2]))?;
/// let bias = gpu.tensor(&[10.0_f32, 20.0])?;
/// gpu.eval(Op::dispatch(&gpu.algorithm(Algorithm::operator(Add).bind_all([&x, &bias, &x]))?))?;
/// assert_eq!(x.read()?, [11.0, 12.0, 23.0, 24.0]);
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Add;

/// `out = max(x, 0)`. NaN stays NaN, and `out` may be `x`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Relu;

/// `out = min(max(x, lo), hi)`. NaN stays NaN, and `out` may be `x`.
#[derive(Clone, Copy, Debug)]
pub struct ClippedRelu {
    lo: f32,
    hi: f32,
}

/// `out = tanh(x)`. `out` may be `x`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tanh;

/// `out = gamma * (x - mean) / sqrt(variance + epsilon) + beta`, from stored statistics.
///
/// `x` is `[N, C, ...]`, and `gamma`, `beta`, `mean` and `variance` have one value for each channel.
/// `out` may be `x`.
#[derive(Clone, Copy, Debug)]
pub struct BatchNorm {
    pub(in crate::ops) epsilon: f32,
}

impl Add {
    /// The elements of `x` that each value of `b` goes to.
    pub(in crate::ops) fn spread(inputs: &impl Checks) -> Result<Channels> {
        let (scalar, shape) = (inputs.float_type("x")?, inputs.shape("x")?);
        if inputs.exactly("b", scalar, &shape).is_ok() {
            return Ok(Channels { count: shape.iter().product(), inner: 1 });
        }
        let per_channel = Channels::of_x(inputs).and_then(|it| it.check_one_each(inputs, "b").map(|()| it));
        per_channel.map_err(|_| inputs.misfit("b", format_args!("{scalar} {shape:?}, or one for each channel,")))
    }
}

impl ClippedRelu {
    /// It clips to `lo..=hi`. Either may be infinite.
    pub fn new(lo: f32, hi: f32) -> Self {
        Self { lo, hi }
    }

    pub(in crate::ops) fn bounds(self, inputs: &impl Checks) -> Result<[f32; 2]> {
        let Self { lo, hi } = self;
        Activation::ClippedRelu { lo, hi }.check(inputs).map(|()| [lo, hi])
    }
}

impl BatchNorm {
    /// It adds `epsilon` to each variance.
    pub fn new(epsilon: f32) -> Self {
        Self { epsilon }
    }

    pub(in crate::ops) fn channels(self, inputs: &impl Checks) -> Result<Channels> {
        if !(0.0..f32::INFINITY).contains(&self.epsilon) {
            return Err(inputs.refusal(format_args!("needs a finite epsilon of at least 0, not {}", self.epsilon)));
        }
        let channels = Channels::of_x(inputs)?;
        ["gamma", "beta", "mean", "variance"].iter().try_for_each(|name| channels.check_one_each(inputs, name))?;
        Ok(channels)
    }
}

impl Default for BatchNorm {
    /// An epsilon of 10⁻⁵.
    fn default() -> Self {
        Self::new(1e-5)
    }
}

fn shader(scalar: Scalar) -> Shader {
    for_floats(embedded!("layers/pointwise.comp"), scalar).define("EACH", EACH)
}

/// Binds `x` and `out` to an algorithm of the [`shader`], and covers their elements.
fn from_to(algorithm: Algorithm, x: &Operand, out: &Operand) -> Algorithm {
    let each = if x.len() <= MOST_SINGLY { 1 } else { EACH };
    let workgroups = workgroup_grid(x.len().div_ceil(LOCAL_SIZE * each));
    algorithm.bind_all([raw(x), raw(out)]).push("count", x.len()).workgroups(workgroups)
}

/// The part `variant` of the shader, with `x` and `out` bound.
fn pointwise(ops: &Expansion, variant: &str) -> Result<Algorithm> {
    let shader = shader(ops.operands().float_type("x")?).define(variant, 1);
    Ok(from_to(Algorithm::new(shader), &ops.operand("x")?, &ops.operand("out")?))
}

/// Combines the operand `full` with a repeated `b`, by the GLSL operator `sign`.
pub(in crate::ops) fn broadcast(ops: &mut Expansion, full: &str, sign: char, strides: Strides) -> Result {
    let algorithm = strides.algorithm(shader(ops.operands().float_type(full)?).define("BROADCAST", sign));
    ops.dispatch(from_to(algorithm, &ops.operand(full)?, &ops.operand("out")?).bind(&ops.operand("b")?))
}

fn by_channel(ops: &Expansion, variant: &str, channels: Channels) -> Result<Algorithm> {
    Ok(pointwise(ops, variant)?.push("channels", channels.count).push("inner", channels.inner))
}

fn clip(ops: &mut Expansion, bounds: [f32; 2]) -> Result {
    ops.dispatch(pointwise(ops, "CLIP")?.push("bound_bits", bounds.map(f32::to_bits)))
}

shaped_like_x!(Add, "add", ["x", "b", "out"], |_, ops| {
    match (Add::spread(ops.operands()), Strides::broadcast(ops.operands(), "x")?) {
        (Err(_), Some(strides)) => broadcast(ops, "x", '+', strides),
        (spread, _) => ops.dispatch(by_channel(ops, "ADD", spread?)?.bind(&ops.operand("b")?)),
    }
});
shaped_like_x!(Relu, "relu", ["x", "out"], |_, ops| clip(ops, [0.0, f32::INFINITY]));
shaped_like_x!(ClippedRelu, "clipped_relu", ["x", "out"], |relu, ops| clip(ops, relu.bounds(ops.operands())?));
shaped_like_x!(Tanh, "tanh", ["x", "out"], |_, ops| Activation::Tanh.expand(ops));
shaped_like_x!(BatchNorm, "batch_norm", ["x", "gamma", "beta", "mean", "variance", "out"], |norm, ops| {
    let algorithm = by_channel(ops, "BATCH_NORM", norm.channels(ops.operands())?)?.push("epsilon", norm.epsilon);
    ops.dispatch(algorithm.bind_all(operands(ops, ["gamma", "beta", "mean", "variance"])?))
});

impl Operator for Activation {
    fn name(&self) -> &str {
        match self {
            Self::Identity => "identity",
            Self::Relu => "relu",
            Self::ClippedRelu { .. } => "clipped_relu",
            Self::Tanh => "tanh",
            Self::Sigmoid => "sigmoid",
            Self::HardSigmoid { .. } => "hard_sigmoid",
            Self::HardSwish => "hard_swish",
        }
    }

    fn operands(&self) -> &[&str] {
        &["x", "out"]
    }

    fn works_in_place(&self) -> bool {
        true
    }

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        self.check(inputs)?;
        Ok(vec![("out", Tensor::zeros_of(inputs.float_type("x")?, inputs.shape("x")?))])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let shader = self.set_up(shader(ops.operands().float_type("x")?));
        ops.dispatch(from_to(Algorithm::new(shader), &ops.operand("x")?, &ops.operand("out")?))
    }
}
