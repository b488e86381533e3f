//! The parameter `NAME.knob`, which every convolution has without declaring it.
//!
//! It lets a tuned choice travel as ordinary settings, to every command and worker. A declared parameter of the same
//! name comes first, and the convolution then has no such parameter.

use std::collections::BTreeSet;

use tickgraph_shader::Value;
use toml::de::DeTable;

use crate::ops::Knob;
use crate::scenario::console::{printable, warn};
use crate::scenario::format::{Literal, Placed, Scenario};
use crate::scenario::problem::{Problem, Result, refuse};

/// The keys of `args` that a knob replaces.
const APPROXIMATIONS: [&str; 3] = ["knob", "perforate", "sample"];

/// The name of a convolution's parameter.
pub fn knob_parameter(convolution: &str) -> String {
    format!("{convolution}.knob")
}

/// The convolution that a parameter of this name would belong to.
pub fn convolution_of(parameter: &str) -> Option<&str> {
    parameter.strip_suffix(".knob")
}

/// The parameters of the algorithms that are convolutions, or may be once their `op` is filled in.
pub fn knob_parameters(root: &DeTable) -> BTreeSet<String> {
    let algorithms = root.get("algorithms").and_then(|algorithms| algorithms.get_ref().as_table());
    let convolutions = algorithms.into_iter().flatten().filter(|(_, algorithm)| {
        let op = algorithm.get_ref().get("op").and_then(|op| op.get_ref().as_str());
        op.is_some_and(|op| op == "conv2d" || op.contains('$'))
    });
    convolutions.map(|(name, _)| knob_parameter(name.get_ref())).collect()
}

/// Warns that a `declared` parameter hides the one that a convolution would have.
pub fn warn_of_hidden_knob(declared: &str) {
    let convolution = convolution_of(declared).unwrap_or(declared);
    warn(printable(&format!(
        "`{declared}` is declared, so neither it nor --tuned sets the knob of `{convolution}`; \
         give it another name, and use that for `knob` in the `args`"
    )));
}

pub fn parse_knob(text: &str) -> Result<Knob> {
    let Ok(number) = text.parse() else { refuse!("expected the number of a knob, found {text:?}") };
    Knob::new(number).map_err(Problem::invalid)
}

/// Gives a convolution this knob, in place of the approximation in its `args`.
pub fn set_knob(scenario: &mut Scenario, convolution: &str, knob: Knob) -> Result<()> {
    let Some(Placed { span, value: algorithm }) = scenario.algorithms.get_mut(convolution) else {
        refuse!("the scenario has no algorithm `{convolution}` to take knob {}", knob.number());
    };
    if algorithm.op.as_ref().is_none_or(|op| op.as_str() != "conv2d") {
        refuse!(at span.clone(), "`{convolution}` is no `conv2d`, so it cannot take knob {}", knob.number());
    }
    let args = algorithm.args.get_or_insert_with(|| Placed { span: span.clone(), value: Literal::Table(Vec::new()) });
    // Any other `args` are refused when the algorithm is spawned.
    if let Literal::Table(entries) = &mut args.value {
        entries.retain(|(key, _)| !APPROXIMATIONS.contains(&key.as_str()));
        let key = Placed { span: args.span.clone(), value: "knob".to_owned() };
        let number = Literal::Single(Value::Int(knob.number().into()));
        entries.push((key, Placed { span: args.span.clone(), value: number }));
    }
    Ok(())
}
