//! The `args` of `conv2d`.

use serde::Deserialize;

use super::problem::{Problem, Result};
use crate::ops::{Approximation, Conv2d, Knob};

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

/// A value for each axis of an image.
#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "expected a whole number from 0 up, or two of them as [vertical, horizontal]")]
pub enum Pair {
    Both(u32),
    Each([u32; 2]),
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

impl From<Pair> for [u32; 2] {
    fn from(pair: Pair) -> Self {
        match pair {
            Pair::Both(value) => [value; 2],
            Pair::Each(values) => values,
        }
    }
}

impl ConvArgs {
    pub fn operator(self) -> Result<Conv2d> {
        let conv = Conv2d::new()
            .pad(self.pad.map_or([0; 2], Into::into))
            .stride(self.stride.map_or([1; 2], Into::into))
            .groups(self.groups.unwrap_or(1))
            .simulate(self.simulate);
        Ok(match (self.perforate, self.sample, self.knob) {
            (None, None, None) => conv,
            (Some(Perforate { axis, rate, offset }), None, None) => conv.approximate(match axis {
                Axis::Row => Approximation::PerforateRows { rate, offset },
                Axis::Col => Approximation::PerforateColumns { rate, offset },
            }),
            (None, Some(Sample { rate, offset }), None) => conv.approximate(Approximation::Sample { rate, offset }),
            (None, None, Some(number)) => conv.knob(Knob::new(number).map_err(Problem::invalid)?),
            _ => return Err(Problem::invalid("`conv2d` takes at most one of `perforate`, `sample` and `knob`")),
        })
    }
}
