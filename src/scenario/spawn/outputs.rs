//! Tensors with no shape of their own, which get one from the operator that writes them.
//!
//! One operator's output may be another's input, in any order in the file. So the operators wait in a queue, and each
//! is asked again whenever a tensor that it binds gets its shape.

use std::collections::{BTreeMap, VecDeque};

use super::spawned::{Entities, SpawnedScenario};
use crate::scenario::format::{Algorithm, Dtype, Literal, Name, Placed, Sides, key};
use crate::scenario::problem::{At, Cause, Problem, Result};

/// A key of a `bind`, and what is bound to it.
type Entry = (Name, Placed<Literal>);

/// What an operator binds. A list's items get their positions as keys.
fn entries(algorithm: &Algorithm) -> Vec<Entry> {
    let numbered = |(position, item): (usize, &Placed<Literal>)| {
        (Name { span: item.span(), value: position.to_string() }, item.clone())
    };
    match (&algorithm.op, algorithm.bind.as_deref()) {
        (Some(_), Some(Literal::Table(entries))) => entries.clone(),
        (Some(_), Some(Literal::List(items))) => items.iter().enumerate().map(numbered).collect(),
        (Some(_), Some(Literal::Text(_))) => algorithm.bind.iter().enumerate().map(numbered).collect(),
        _ => Vec::new(),
    }
}

/// Declares the `unshaped` tensors, each as soon as its operator's inputs are.
pub fn infer(spawned: &mut SpawnedScenario, mut unshaped: Entities) -> Result<()> {
    let scenario = &spawned.job.scenario;
    let bound: BTreeMap<_, _> = scenario.algorithms.iter().map(|(name, spec)| (name, entries(spec))).collect();
    // The operators that bind each unshaped tensor.
    let mut users = BTreeMap::<&str, Vec<&Name>>::new();
    for (&name, entries) in &bound {
        for tensor in entries.iter().filter_map(|entry| unshaped_tensor(entry, &unshaped)) {
            users.entry(tensor).or_default().push(name);
        }
    }
    let mut queue: VecDeque<&Name> = users.values().flatten().copied().collect();
    // For each tensor, why it has no shape yet, according to the operator that lacks the fewest others.
    let mut reasons = BTreeMap::<&str, (usize, Problem)>::new();
    while let Some(name) = queue.pop_front() {
        // The operator is asked with only the tensors that have shapes bound.
        let (lacking, known): (Vec<_>, Vec<_>) =
            bound[name].iter().partition(|it| unshaped_tensor(it, &unshaped).is_some());
        let bind = Placed { span: name.span(), value: Literal::Table(known.into_iter().cloned().collect()) };
        let partial = Algorithm { bind: Some(bind), ..scenario.algorithms[name].value.clone() };
        let algorithm = spawned.algorithm(name, &partial).at(name.span())?;
        for &entry in &lacking {
            let Some(tensor) = unshaped_tensor(entry, &unshaped) else { continue };
            let Some((declaration, spec)) = scenario.tensors.get_key_value(tensor) else { continue };
            match spawned.gpu(|gpu| gpu.describe_output(&algorithm, key(&entry.0))) {
                Ok(output) => {
                    let mut spec = spec.value.clone();
                    spec.shape = Some(Placed { span: declaration.span(), value: Sides(output.shape().to_vec()) });
                    spec.dtype = spec.dtype.or(Dtype::of(output.dtype()));
                    spawned.declare(declaration, &spec, unshaped[tensor], None)?;
                    unshaped.remove(tensor);
                    reasons.remove(tensor);
                    queue.extend(&users[tensor]);
                }
                Err(error) if reasons.get(tensor).is_none_or(|(fewest, _)| lacking.len() <= *fewest) => {
                    let reason = spawned.problem(&error, Cause::Invalid).about(format!("algorithm `{name}`"));
                    let reason = reason.at(name.span()).note(format!("so `{tensor}` needs a `shape` of its own"));
                    reasons.insert(tensor, (lacking.len(), reason));
                }
                Err(_) => {}
            }
        }
    }
    let is_unbound = |name: &&Name| unshaped.contains_key(name.as_str()) && !users.contains_key(name.as_str());
    if let Some(name) = scenario.tensors.keys().find(is_unbound) {
        let problem = Problem::invalid(format!("tensor `{name}` needs a `shape`, or values from `data` or `file`"));
        return Err(problem.note("only an operator's output may have neither").at(name.span()));
    }
    reasons.into_values().min_by_key(|(lacking, _)| *lacking).map_or(Ok(()), |(_, reason)| Err(reason))
}

/// The tensor that is bound, if it has no shape yet.
fn unshaped_tensor<'a>((_, value): &'a Entry, unshaped: &Entities) -> Option<&'a str> {
    match &value.value {
        Literal::Text(tensor) if unshaped.contains_key(tensor) => Some(tensor),
        _ => None,
    }
}
