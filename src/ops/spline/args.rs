//! The `args` of the spline operators.

use serde::Deserialize;

use super::{Spline, SplineConv};
use crate::ops::arg_types::Flag;
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SplineArgs {
    kernel_size: Vec<u32>,
    is_open: Vec<Flag>,
    degree: Option<u32>,
    norm: Option<Flag>,
}

/// For the operators that take a spline and nothing else.
pub fn spline(args: SplineArgs) -> Result<Spline> {
    if args.norm.is_some() {
        return Err(Error::invalid("`norm` is for `spline_conv`"));
    }
    let [sizes, flags] = [args.kernel_size.len(), args.is_open.len()];
    if sizes != flags {
        return Err(Error::invalid(format!("`kernel_size` has {sizes} dimensions, and `is_open` has {flags}")));
    }
    let mut spline = Spline::new(args.degree.unwrap_or(1));
    for (size, flag) in args.kernel_size.into_iter().zip(args.is_open) {
        spline = spline.dimension(size, flag.is_set("is_open")?);
    }
    Ok(spline)
}

pub fn conv(mut args: SplineArgs) -> Result<SplineConv> {
    let norm = args.norm.take().unwrap_or(Flag::Bool(true)).is_set("norm")?;
    Ok(SplineConv::new(spline(args)?).norm(norm))
}
