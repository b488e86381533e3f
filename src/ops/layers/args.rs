//! The `args` of the layers.

use serde::Deserialize;

use super::{BatchNorm, ClippedRelu, Dense, Lrn, Pool};
use crate::ops::Activation;
use crate::ops::arg_types::{ActivationArg, ClipArgs, Flag, HardSigmoidArgs, LayoutArg, Padding, Pair};
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NormArgs {
    epsilon: Option<f32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PoolArgs {
    window: Option<Pair>,
    output_size: Option<Pair>,
    stride: Option<Pair>,
    pad: Option<Padding>,
    ceil_mode: Option<Flag>,
    count_include_pad: Option<Flag>,
    layout: Option<LayoutArg>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GemmArgs {
    transposed: Option<Flag>,
    flat: Option<Flag>,
    activation: Option<ActivationArg>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LrnArgs {
    size: u32,
    alpha: Option<f32>,
    beta: Option<f32>,
    bias: Option<f32>,
    layout: Option<LayoutArg>,
}

pub fn hard_sigmoid(args: HardSigmoidArgs) -> Result<Activation> {
    Ok(ActivationArg::HardSigmoid(args).into())
}

pub fn clipped_relu(args: ClipArgs) -> Result<ClippedRelu> {
    Ok(ClippedRelu::new(args.lo, args.hi))
}

pub fn batch_norm(args: NormArgs) -> Result<BatchNorm> {
    Ok(args.epsilon.map_or_else(BatchNorm::default, BatchNorm::new))
}

pub fn max_pool(args: PoolArgs) -> Result<Pool> {
    if args.count_include_pad.is_some() {
        return Err(Error::invalid("`count_include_pad` is for `mean_pool`"));
    }
    pool(args, Pool::max, Pool::adaptive_max)
}

pub fn mean_pool(args: PoolArgs) -> Result<Pool> {
    pool(args, Pool::mean, Pool::adaptive_mean)
}

fn pool(args: PoolArgs, of_window: fn([u32; 2]) -> Pool, of_output: fn([u32; 2]) -> Pool) -> Result<Pool> {
    let pool = match (args.window, args.output_size) {
        (Some(window), None) => of_window(window.values()),
        (None, Some(size)) => of_output(size.values()),
        _ => return Err(Error::invalid("a pool takes either `window` or `output_size`")),
    };
    let [before, after] = args.pad.map_or([[0; 2]; 2], Padding::sides);
    Ok((args.stride.map_or(pool, |stride| pool.stride(stride.values())))
        .pad_unevenly(before, after)
        .ceil_mode(is_set(args.ceil_mode, "ceil_mode")?)
        .count_include_pad(is_set(args.count_include_pad, "count_include_pad")?)
        .layout(args.layout.map(Into::into).unwrap_or_default()))
}

pub fn gemm(args: GemmArgs) -> Result<Dense> {
    let dense = if is_set(args.flat, "flat")? { Dense::new() } else { Dense::gemm() };
    Ok(dense
        .transposed(is_set(args.transposed, "transposed")?)
        .activation(args.activation.map(Into::into).unwrap_or_default()))
}

pub fn lrn(args: LrnArgs) -> Result<Lrn> {
    let lrn = Lrn::new(args.size).layout(args.layout.map(Into::into).unwrap_or_default());
    Ok(lrn
        .alpha(args.alpha.unwrap_or(lrn.alpha))
        .beta(args.beta.unwrap_or(lrn.beta))
        .bias(args.bias.unwrap_or(lrn.bias)))
}

fn is_set(flag: Option<Flag>, key: &str) -> Result<bool> {
    flag.map_or(Ok(false), |flag| flag.is_set(key))
}
