//! What an algorithm's shader declares, for the checks that need more of the file than the engine is given.

use std::collections::BTreeMap;

use tickgraph_shader::{Binding, Interface};
use tickgraph_systems::internal::GpuInternals;

use super::describe::{bound, shader};
use super::diagnose::shader_problem;
use super::spawned::SpawnedScenario;
use crate::scenario::format::{Algorithm, Literal, Placed, ViewOrName, key};
use crate::scenario::problem::{Problem, Result, refuse};
use crate::{ErrorKind, Key};

/// `None` for an operator.
pub fn reflect(spawned: &SpawnedScenario, name: &str, algorithm: &Algorithm) -> Result<Option<Interface>> {
    let Some(shader) = shader(name, algorithm, spawned.job.folder())? else { return Ok(None) };
    let constants = algorithm.constants.iter().map(|(name, value)| Ok((key(name), value.to_value()?)));
    let constants = constants.collect::<Result<Vec<_>>>()?;
    spawned.gpu(|gpu| gpu.reflect(&shader, &constants)).map(Some).map_err(|error| match error.kind() {
        ErrorKind::Shader(error) => shader_problem(spawned.job.document, name, algorithm, error),
        _ => Problem::invalid(error),
    })
}

/// The binding that the engine picks for `key`, which is one of `given`.
pub fn find_binding<'a>(interface: &'a Interface, key: &Key, given: usize) -> Result<&'a Binding> {
    let all = &interface.bindings;
    match key {
        Key::Name(name) => {
            let found = all.iter().find(|binding| binding.names.iter().any(|known| known == name));
            found.ok_or_else(|| Problem::unknown("binding", name, all.iter().flat_map(|binding| &binding.names)))
        }
        Key::Position(position) => {
            // A list has either every binding, or only those that the shader uses.
            let skips_unused = given == all.iter().filter(|binding| binding.used).count();
            let found = all.iter().filter(|binding| binding.used || !skips_unused).nth(*position as usize);
            let Some(binding) = found else { refuse!("the shader has {} bindings, and {given} are bound", all.len()) };
            Ok(binding)
        }
    }
}

/// Refuses a `bind` table that gives two tensors to one binding, under two of its names. The engine would take the
/// second for a replacement of the first.
pub fn check_keys(spawned: &SpawnedScenario, name: &str, algorithm: &Algorithm) -> Result<()> {
    let bindings = bound(&algorithm.bind)?;
    let Some(interface) = reflect(spawned, name, algorithm)? else { return Ok(()) };
    let mut earlier = BTreeMap::new();
    for (key, value) in &bindings {
        // A table with a name in it skips no position.
        let Ok(binding) = find_binding(&interface, key, usize::MAX) else { continue };
        // The engine judges the variables that share a binding.
        let Some(view) = viewed(value).filter(|_| binding.variables.is_empty()) else { continue };
        if let Some((other_key, other)) = earlier.insert((binding.set, binding.binding), (key, view.clone()))
            && other != view
        {
            let both = format!("{other_key} and {key} are the same binding of `{name}`, {binding}");
            refuse!(at value.span(), "{both}, and are given `{}` and `{}`; leave one out", other.0, view.0);
        }
    }
    Ok(())
}

/// The tensor, offset and length of a view.
fn viewed(value: &Placed<Literal>) -> Option<(String, u64, Option<u64>)> {
    let ViewOrName(view) = value.parse().ok()?;
    Some((view.tensor, view.offset.unwrap_or(0), view.len))
}
