//! The `args` of the layers that move elements.

use serde::Deserialize;

use super::{Concat, Flatten, Transpose};
use crate::Result;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConcatArgs {
    inputs: Option<usize>,
    axis: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FlattenArgs {
    axis: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TransposeArgs {
    axes: Vec<usize>,
}

pub fn concat(args: ConcatArgs) -> Result<Concat> {
    Ok(Concat::new(args.inputs.unwrap_or(2))?.axis(args.axis.unwrap_or(1)))
}

pub fn flatten(args: FlattenArgs) -> Result<Flatten> {
    Ok(args.axis.map_or_else(Flatten::default, Flatten::new))
}

pub fn transpose(args: TransposeArgs) -> Result<Transpose> {
    Ok(Transpose::new(args.axes))
}
