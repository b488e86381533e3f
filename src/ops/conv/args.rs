//! The `args` of `conv2d`.

use serde::Deserialize;

use super::{Approximation, Conv2d, Knob};
use crate::ops::arg_types::Pair;
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConvArgs {
    pad: Option<Pair>,
    stride: Option<Pair>,
    groups: Option<u32>,
    perforate: Option<Perforate>,
    sample: Option<Sample>,
    knob: Option<u32>,
    #[serde(default)]
    simulate: bool,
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

impl ConvArgs {
    pub fn operator(self) -> Result<Conv2d> {
        let conv = Conv2d::new()
            .pad(self.pad.map_or([0; 2], Pair::values))
            .stride(self.stride.map_or([1; 2], Pair::values))
            .groups(self.groups.unwrap_or(1))
            .simulate(self.simulate);
        Ok(match (self.perforate, self.sample, self.knob) {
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
}
