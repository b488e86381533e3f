//! The one table of built-in operators, by the name that a scenario's `op` gives.
//!
//! An operator's arguments are a struct in the `args.rs` of its folder, with a function that makes the operator from
//! it. They are read from any serde deserializer, so nothing here knows about scenario files. A new operator needs a
//! row here, and one in the manual's table.

use serde::de::{Deserialize, Deserializer, Error};

use super::{agents, blocks, conv, layers, shapes, spline};
use crate::{Algorithm, Operator, Result, ops};

/// Makes an operator's algorithm from its `args`.
type Build<D, E> = fn(D) -> Result<Algorithm, E>;

/// Every operator, in order of name.
pub fn operators<'de, D: Deserializer<'de>>() -> Vec<(&'static str, Build<D, D::Error>)> {
    vec![
        ("add", |args| no_args(args, ops::Add)),
        ("append", |args| no_args(args, ops::Append)),
        ("batch_norm", |args| build(args, layers::args::batch_norm)),
        ("clipped_relu", |args| build(args, layers::args::clipped_relu)),
        ("compact", |args| no_args(args, ops::Compact)),
        ("concat", |args| build(args, shapes::args::concat)),
        ("conv2d", |args| build(args, conv::args::conv2d)),
        ("flatten", |args| build(args, shapes::args::flatten)),
        ("gemm", |args| build(args, layers::args::gemm)),
        ("hard_sigmoid", |args| build(args, layers::args::hard_sigmoid)),
        ("hard_swish", |args| no_args(args, ops::Activation::HardSwish)),
        ("lrn", |args| build(args, layers::args::lrn)),
        ("max", |args| no_args(args, ops::Reduce::max())),
        ("max_pool", |args| build(args, layers::args::max_pool)),
        ("mean_pool", |args| build(args, layers::args::mean_pool)),
        ("min", |args| no_args(args, ops::Reduce::min())),
        ("multiply", |args| no_args(args, ops::Multiply)),
        ("neighbour_grid", |args| build(args, agents::args::neighbour_grid)),
        ("random", |args| build(args, agents::args::random)),
        ("relu", |args| no_args(args, ops::Relu)),
        ("scan", |args| build(args, blocks::args::scan)),
        ("sigmoid", |args| no_args(args, ops::Activation::Sigmoid)),
        ("softmax", |args| no_args(args, ops::Softmax)),
        ("sort", |args| build(args, blocks::args::sort)),
        ("spline_basis", |args| build(args, |it| spline::args::spline(it).map(ops::SplineBasis::new))),
        ("spline_basis_backward", |args| build(args, |it| spline::args::spline(it).map(ops::SplineBasisBackward::new))),
        ("spline_conv", |args| build(args, spline::args::conv)),
        ("spline_weighting", |args| no_args(args, ops::SplineWeighting)),
        ("spline_weighting_backward", |args| no_args(args, ops::SplineWeightingBackward)),
        ("sum", |args| no_args(args, ops::Reduce::sum())),
        ("tanh", |args| no_args(args, ops::Tanh)),
        ("transpose", |args| build(args, shapes::args::transpose)),
    ]
}

/// Reads `args` as an `A`. Give `A` `#[serde(deny_unknown_fields)]`, so that a misspelt argument gets a suggestion.
fn build<'de, D: Deserializer<'de>, A: Deserialize<'de>, O: Operator>(
    args: D,
    operator: impl FnOnce(A) -> Result<O>,
) -> Result<Algorithm, D::Error> {
    operator(A::deserialize(args)?).map(Algorithm::operator).map_err(Error::custom)
}

fn no_args<'de, D: Deserializer<'de>>(args: D, operator: impl Operator) -> Result<Algorithm, D::Error> {
    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct NoArgs {}
    build(args, |NoArgs {}| Ok(operator))
}
