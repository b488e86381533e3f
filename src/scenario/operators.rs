//! The built-in operators by their `op` name. To add one, add a row, and a row to the manual's table.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::agent_args::{GridArgs, RandomArgs};
use super::conv_args::ConvArgs;
use super::format::{Literal, Name, Placed};
use super::operator_args::{ClipArgs, NormArgs, PoolArgs, ScanArgs, SortArgs, SplineArgs};
use super::problem::{At, Problem, Result};
use crate::{Algorithm, Operator, ops};

type Build = fn(&Args) -> Result<Algorithm>;

const OPERATORS: &[(&str, Build)] = &[
    ("add", |args| args.none(ops::Add)),
    ("append", |args| args.none(ops::Append)),
    ("batch_norm", |args| args.make(NormArgs::operator)),
    ("clipped_relu", |args| args.make(ClipArgs::operator)),
    ("compact", |args| args.none(ops::Compact)),
    ("conv2d", |args| args.make(ConvArgs::operator)),
    ("gemm", |args| args.none(ops::Gemm)),
    ("max", |args| args.none(ops::Reduce::max())),
    ("max_pool", |args| args.make(|pool: PoolArgs| pool.operator(ops::Pool::max))),
    ("mean_pool", |args| args.make(|pool: PoolArgs| pool.operator(ops::Pool::mean))),
    ("min", |args| args.none(ops::Reduce::min())),
    ("multiply", |args| args.none(ops::Multiply)),
    ("neighbour_grid", |args| args.make(GridArgs::operator)),
    ("random", |args| args.make(RandomArgs::operator)),
    ("relu", |args| args.none(ops::Relu)),
    ("scan", |args| args.make(ScanArgs::operator)),
    ("softmax", |args| args.none(ops::Softmax)),
    ("sort", |args| args.make(SortArgs::operator)),
    ("spline_basis", |args| args.make(|it: SplineArgs| it.spline().map(ops::SplineBasis::new))),
    ("spline_basis_backward", |args| args.make(|it: SplineArgs| it.spline().map(ops::SplineBasisBackward::new))),
    ("spline_conv", |args| args.make(SplineArgs::conv)),
    ("spline_weighting", |args| args.none(ops::SplineWeighting)),
    ("spline_weighting_backward", |args| args.none(ops::SplineWeightingBackward)),
    ("sum", |args| args.none(ops::Reduce::sum())),
    ("tanh", |args| args.none(ops::Tanh)),
];

/// An algorithm's `args`, which is an empty table if it has none.
struct Args(Placed<Literal>);

impl Args {
    /// Give `T` `#[serde(deny_unknown_fields)]`, so that a misspelt argument gets a suggestion.
    fn make<T: DeserializeOwned, O: Operator>(&self, operator: impl FnOnce(T) -> Result<O>) -> Result<Algorithm> {
        operator(self.0.parse()?).map(Algorithm::operator).at(self.0.span())
    }

    fn none(&self, operator: impl Operator) -> Result<Algorithm> {
        self.make(|NoArgs {}| Ok(operator))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoArgs {}

pub fn build(op: &Name, args: Option<&Placed<Literal>>) -> Result<Algorithm> {
    let Some((_, build)) = OPERATORS.iter().find(|(name, _)| *name == op.value) else {
        return Err(Problem::unknown("operator", op, OPERATORS.iter().map(|(name, _)| name)).at(op.span()));
    };
    build(&Args(args.cloned().unwrap_or(Placed { span: op.span(), value: Literal::Table(Vec::new()) })))
}
