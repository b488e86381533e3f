//! Tensors with no shape of their own, which get one from the operator that writes them.

use std::collections::{BTreeMap, VecDeque};

use super::spawned::{Entities, SpawnedScenario};
use crate::scenario::format::{Algorithm, Dtype, Literal, Name, Placed, Sides, Tensor, key};
use crate::scenario::problem::{At, Cause, Problem, Result};

pub fn is_unshaped(spec: &Tensor) -> bool {
    spec.shape.is_none() && matches!(spec.source(), Ok(None))
}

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
    let mut users = BTreeMap::<&str, Vec<&Name>>::new();
    let bound: BTreeMap<_, _> = scenario.algorithms.iter().map(|(name, spec)| (name, entries(spec))).collect();
    for (&name, entries) in &bound {
        for tensor in entries.iter().filter_map(|entry| waiting(entry, &unshaped)) {
            users.entry(tensor).or_default().push(name);
        }
    }
    let mut queue: VecDeque<&Name> = users.values().flatten().copied().collect();
    // For each tensor, why it has no shape yet, according to the operator that lacks the fewest others.
    let mut reasons = BTreeMap::<&str, (usize, Problem)>::new();
    while let Some(name) = queue.pop_front() {
        let spec = &scenario.algorithms[name];
        let (open, known): (Vec<_>, Vec<_>) = bound[name].iter().partition(|entry| waiting(entry, &unshaped).is_some());
        let bind = Placed { span: name.span(), value: Literal::Table(known.into_iter().cloned().collect()) };
        let partial = Algorithm { bind: Some(bind), ..spec.value.clone() };
        let algorithm = spawned.algorithm(name, &partial).at(name.span())?;
        for &entry in &open {
            let tensor = waiting(entry, &unshaped).and_then(|tensor| scenario.tensors.get_key_value(tensor));
            let Some((tensor, spec)) = tensor else { continue };
            match spawned.gpu(|gpu| gpu.describe_output(&algorithm, key(&entry.0))) {
                Ok(output) => {
                    let shape = Some(Placed { span: tensor.span(), value: Sides(output.shape().to_vec()) });
                    let dtype = spec.dtype.or(Dtype::of(output.dtype()));
                    spawned.declare(
                        tensor,
                        &Tensor { shape, dtype, ..spec.value.clone() },
                        unshaped[tensor.as_str()],
                        None,
                    )?;
                    unshaped.remove(tensor.as_str());
                    reasons.remove(tensor.as_str());
                    queue.extend(&users[tensor.as_str()]);
                }
                Err(error) if reasons.get(tensor.as_str()).is_none_or(|(others, _)| open.len() <= *others) => {
                    let reason =
                        spawned.problem(&error, Cause::Invalid).about(format!("algorithm `{name}`")).at(name.span());
                    reasons
                        .insert(tensor, (open.len(), reason.note(format!("so `{tensor}` needs a `shape` of its own"))));
                }
                Err(_) => {}
            }
        }
    }
    let unbound = unshaped.keys().find(|name| !users.contains_key(name.as_str()));
    if let Some((name, _)) = unbound.and_then(|name| scenario.tensors.get_key_value(name.as_str())) {
        let problem = Problem::invalid(format!("tensor `{name}` needs a `shape`, or values from `data` or `file`"));
        return Err(problem.note("only an operator's output may have neither").at(name.span()));
    }
    reasons.into_values().min_by_key(|(others, _)| *others).map_or(Ok(()), |(_, reason)| Err(reason))
}

/// The tensor that is bound, if it has no shape yet.
fn waiting<'a>((_, value): &'a Entry, unshaped: &Entities) -> Option<&'a str> {
    match &value.value {
        Literal::Text(tensor) if unshaped.contains_key(tensor) => Some(tensor),
        _ => None,
    }
}
