//! The `args` of `conv2d`.

use serde::Deserialize;

use super::{Approximation, Conv2d, Knob};
use crate::ops::arg_types::{ActivationArg, LayoutArg, Padding, Pair};
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConvArgs {
    pad: Option<Padding>,
    stride: Option<Pair>,
    groups: Option<u32>,
    perforate: Option<Perforate>,
    sample: Option<Sample>,
    knob: Option<u32>,
    #[serde(default)]
    simulate: bool,
    dilation: Option<Pair>,
    activation: Option<ActivationArg>,
    layout: Option<LayoutArg>,
    output_layout: Option<LayoutArg>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Perforate {
    axis: Axis,
    rate: u32,
    #[serde(default)]
    offset: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Axis {
    Row,
    Col,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sample {
    rate: u32,
    #[serde(default)]
    offset: u32,
}

pub fn conv2d(args: ConvArgs) -> Result<Conv2d> {
    let [before, after] = args.pad.map_or([[0; 2]; 2], Padding::sides);
    let stride = args.stride.map_or([1; 2], Pair::values);
    let mut conv = Conv2d::new()
        .pad_unevenly(before, after)
        .stride(stride)
        .dilation(args.dilation.map_or([1; 2], Pair::values))
        .groups(args.groups.unwrap_or(1))
        .activation(args.activation.map(Into::into).unwrap_or_default())
        .layout(args.layout.map(Into::into).unwrap_or_default())
        .simulate(args.simulate);
    if let Some(layout) = args.output_layout {
        conv = conv.output_layout(layout.into());
    }
    Ok(match (args.perforate, args.sample, args.knob) {
        (None, None, None) => conv,
        (Some(Perforate { axis, rate, offset }), None, None) => conv.approximate(match axis {
            Axis::Row => Approximation::PerforateRows { rate, offset },
            Axis::Col => Approximation::PerforateColumns { rate, offset },
        }),
        (None, Some(Sample { rate, offset }), None) => conv.approximate(Approximation::Sample { rate, offset }),
        (None, None, Some(number)) => conv.knob(Knob::new(number)?),
        _ => return Err(Error::invalid("`conv2d` takes at most one of `perforate`, `sample` and `knob`")),
    })
}
