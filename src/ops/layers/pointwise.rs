//! The layers that map each element to one: addition, the activations and batch normalisation.

use super::{Channels, shaped_like_x};
use crate::ops::checks::Checks;
use crate::ops::kernel::{LOCAL_SIZE, embedded, for_floats, operands, workgroup_grid};
use crate::{Algorithm, Expansion, Result};

/// `out = x + b`, where `b` has the shape of `x`, or one value for each channel of `x` `[N, C, ...]`.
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
        if lo <= hi { Ok([lo, hi]) } else { Err(inputs.refusal(format_args!("needs lo ≤ hi, not {lo} and {hi}"))) }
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

/// The part `variant` of the shader, with `x` and `out` bound.
fn pointwise(ops: &Expansion, variant: &str) -> Result<Algorithm> {
    /// Elements for each invocation, so that enough loads are under way to fill the memory bus.
    const EACH: u64 = 4;
    /// Up to here an invocation has one element, as in most shaders, so that it can be fused with those too.
    const MOST_SINGLY: u64 = 1 << 16;
    let (scalar, count) = (ops.operands().float_type("x")?, ops.operand("x")?.len());
    let shader = for_floats(embedded!("layers/pointwise.comp"), scalar).define(variant, 1).define("EACH", EACH);
    let algorithm = Algorithm::new(shader).bind_all(operands(ops, ["x", "out"])?).push("count", count);
    let each = if count <= MOST_SINGLY { 1 } else { EACH };
    Ok(algorithm.workgroups(workgroup_grid(count.div_ceil(LOCAL_SIZE * each))))
}

fn by_channel(ops: &Expansion, variant: &str, channels: Channels) -> Result<Algorithm> {
    Ok(pointwise(ops, variant)?.push("channels", channels.count).push("inner", channels.inner))
}

fn clip(ops: &mut Expansion, bounds: [f32; 2]) -> Result {
    ops.dispatch(pointwise(ops, "CLIP")?.push("bound_bits", bounds.map(f32::to_bits)))
}

shaped_like_x!(Add, "add", ["x", "b", "out"], |_, ops| {
    ops.dispatch(by_channel(ops, "ADD", Add::spread(ops.operands())?)?.bind(&ops.operand("b")?))
});
shaped_like_x!(Relu, "relu", ["x", "out"], |_, ops| clip(ops, [0.0, f32::INFINITY]));
shaped_like_x!(ClippedRelu, "clipped_relu", ["x", "out"], |relu, ops| clip(ops, relu.bounds(ops.operands())?));
shaped_like_x!(Tanh, "tanh", ["x", "out"], |_, ops| ops.dispatch(pointwise(ops, "TANH")?));
shaped_like_x!(BatchNorm, "batch_norm", ["x", "gamma", "beta", "mean", "variance", "out"], |norm, ops| {
    let algorithm = by_channel(ops, "BATCH_NORM", norm.channels(ops.operands())?)?.push("epsilon", norm.epsilon);
    ops.dispatch(algorithm.bind_all(operands(ops, ["gamma", "beta", "mean", "variance"])?))
});
