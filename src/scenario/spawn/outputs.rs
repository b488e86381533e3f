//! Tensors with no shape of their own, which get one from the operator that writes them.
//!
//! One operator's output may be another's input, in any order in the file. So the operators wait in a queue, and each
//! is asked again whenever a tensor that it binds gets its shape.

use std::collections::{BTreeMap, VecDeque};

use super::describe::bound;
use super::spawned::{Entities, SpawnedScenario};
use crate::scenario::format::{Dtype, Literal, Name, Placed, Sides};
use crate::scenario::problem::{At, Cause, Problem, Result};

/// Declares the `unshaped` tensors, each as soon as its operator's inputs are.
pub fn infer(spawned: &mut SpawnedScenario, mut unshaped: Entities) -> Result<()> {
    let scenario = &spawned.job.scenario;
    let operators = scenario.algorithms.iter().filter(|(_, spec)| spec.op.is_some());
    // A `bind` that is wrong is reported later, with the rest of its algorithm.
    let binds: BTreeMap<_, _> = operators.map(|(name, spec)| (name, bound(&spec.bind).unwrap_or_default())).collect();
    // The operators that bind each unshaped tensor.
    let mut users = BTreeMap::<&str, Vec<&Name>>::new();
    for (&name, bind) in &binds {
        for tensor in bind.iter().filter_map(|(_, value)| unshaped_tensor(value, &unshaped)) {
            users.entry(tensor).or_default().push(name);
        }
    }
    let mut queue: VecDeque<&Name> = users.values().flatten().copied().collect();
    // For each tensor, why it has no shape yet, according to the operator that lacks the fewest others.
    let mut reasons = BTreeMap::<&str, (usize, Problem)>::new();
    while let Some(name) = queue.pop_front() {
        // The operator is asked with only the tensors that have shapes bound.
        let mut algorithm = spawned.unbound_algorithm(name, &scenario.algorithms[name]).at(name.span())?;
        let mut lacking = Vec::new();
        for (key, value) in &binds[name] {
            match unshaped_tensor(value, &unshaped) {
                Some(tensor) => lacking.push((key, tensor)),
                None => algorithm = algorithm.bind_to(key.clone(), spawned.binding(value).at(name.span())?),
            }
        }
        for &(key, tensor) in &lacking {
            // A tensor that is bound twice may have got its shape by now.
            let Some(&entity) = unshaped.get(tensor) else { continue };
            let Some((declaration, spec)) = scenario.tensors.get_key_value(tensor) else { continue };
            match spawned.gpu(|gpu| gpu.describe_output(&algorithm, key.clone())) {
                Ok(output) => {
                    let mut spec = spec.value.clone();
                    spec.shape = Some(Placed { span: declaration.span(), value: Sides(output.shape().to_vec()) });
                    spec.dtype = spec.dtype.or(Dtype::of(output.dtype()));
                    spawned.declare(declaration, &spec, entity, None).at(declaration.span())?;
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
fn unshaped_tensor<'a>(value: &'a Literal, unshaped: &Entities) -> Option<&'a str> {
    match value {
        Literal::Text(tensor) if unshaped.contains_key(tensor) => Some(tensor),
        _ => None,
    }
}
