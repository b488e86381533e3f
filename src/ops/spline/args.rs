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

impl SplineArgs {
    /// For the operators that take a spline and nothing else.
    pub fn spline(self) -> Result<Spline> {
        if self.norm.is_some() {
            return Err(Error::invalid("`norm` is for `spline_conv`"));
        }
        let [sizes, flags] = [self.kernel_size.len(), self.is_open.len()];
        if sizes != flags {
            return Err(Error::invalid(format!("`kernel_size` has {sizes} dimensions, and `is_open` has {flags}")));
        }
        let mut spline = Spline::new(self.degree.unwrap_or(1));
        for (size, flag) in self.kernel_size.into_iter().zip(self.is_open) {
            spline = spline.dimension(size, flag.is_set("is_open")?);
        }
        Ok(spline)
    }

    pub fn conv(mut self) -> Result<SplineConv> {
        let norm = self.norm.take().unwrap_or(Flag::Bool(true)).is_set("norm")?;
        Ok(SplineConv::new(self.spline()?).norm(norm))
    }
}
