//! The built-in operators by their `op` name. To add one, add a row, and a row to the manual's table.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::conv_args::ConvArgs;
use super::format::{Literal, Name, Placed};
use super::problem::{Problem, Result};
use crate::Algorithm;

type Build = fn(&Args) -> Result<Algorithm>;

const OPERATORS: &[(&str, Build)] = &[
    ("conv2d", |args| args.parse::<ConvArgs>()?.operator().map(Algorithm::operator).map_err(|it| it.at(args.0.span()))),
    ("multiply", |args| args.parse().map(|NoArgs {}| Algorithm::operator(crate::ops::Multiply))),
];

/// An algorithm's `args`, which is an empty table if it has none.
struct Args(Placed<Literal>);

impl Args {
    /// Give `T` `#[serde(deny_unknown_fields)]`, so that a misspelt argument gets a suggestion.
    fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        self.0.parse()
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
