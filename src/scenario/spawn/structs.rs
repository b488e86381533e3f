//! Finds how each tensor of structs is laid out, from the shaders that bind it.
//!
//! Every such tensor needs at least one shader, and all its shaders must agree. A view that is reinterpreted has no
//! say.

use std::collections::{BTreeMap, BTreeSet};

use tickgraph_shader::{Binding, BindingKind, Interface};

use tickgraph_systems::internal::GpuInternals;

use super::describe::{bound, shader};
use super::diagnose::shader_problem;
use super::spawned::SpawnedScenario;
use super::tensors::holds_structs;
use crate::scenario::format::{Algorithm, Literal, Name, Placed, ViewOrName, key};
use crate::scenario::problem::{At, Problem, Result, refuse};
use crate::scenario::values::Layout;
use crate::{ErrorKind, Key};

/// The layout of each tensor of structs, by name.
pub fn struct_layouts(spawned: &SpawnedScenario) -> Result<BTreeMap<String, Layout>> {
    let scenario = &spawned.job.scenario;
    let structs: BTreeSet<_> =
        scenario.tensors.iter().filter(|(_, spec)| holds_structs(spec)).map(|(name, _)| name.as_str()).collect();
    if structs.is_empty() {
        return Ok(BTreeMap::new());
    }
    // Each layout with the first algorithm that gave it.
    let mut layouts = BTreeMap::<String, (Layout, &Name)>::new();
    for (name, algorithm) in &scenario.algorithms {
        let bindings = bound(&algorithm.bind)?;
        for (key, value) in &bindings {
            for tensor in plainly_bound(value).iter().filter(|tensor| structs.contains(tensor.as_str())) {
                let Some(interface) = reflect(spawned, name, algorithm).at(name.span())? else { continue };
                let binding = find_binding(&interface, key, bindings.len()).at(tensor.span())?;
                let (BindingKind::Storage(block) | BindingKind::Uniform(block)) = &binding.kind else {
                    refuse!(at tensor.span(), "`{tensor}` holds structs, and the shader has no buffer at {key}")
                };
                let layout = Layout::of_block(block).at(tensor.span())?;
                let (first, other) = layouts.entry(tensor.to_string()).or_insert((layout.clone(), name));
                if !first.is_like(&layout) {
                    let message = format!("`{other}` and `{name}` lay out the structs of `{tensor}` differently");
                    let hint = "if that is meant, bind a view with reinterpret = true";
                    return Err(Problem::invalid(message).note(hint).at(tensor.span()));
                }
            }
        }
    }
    let is_unbound = |name: &&Name| structs.contains(name.as_str()) && !layouts.contains_key(name.as_str());
    if let Some(name) = scenario.tensors.keys().find(is_unbound) {
        refuse!(at name.span(), "`{name}` holds structs, and no shader binds it to say how they are laid out");
    }
    Ok(layouts.into_iter().map(|(name, (layout, _))| (name, layout)).collect())
}

/// `None` for an operator.
fn reflect(spawned: &SpawnedScenario, name: &str, algorithm: &Algorithm) -> Result<Option<Interface>> {
    let Some(shader) = shader(name, algorithm, spawned.job.folder())? else { return Ok(None) };
    let constants = algorithm.constants.iter().map(|(name, value)| Ok((key(name), value.to_value()?)));
    let constants = constants.collect::<Result<Vec<_>>>()?;
    spawned.gpu(|gpu| gpu.reflect(&shader, &constants)).map(Some).map_err(|error| match error.kind() {
        ErrorKind::Shader(error) => shader_problem(spawned.job.document, name, algorithm, error),
        _ => Problem::invalid(error),
    })
}

/// The binding that the engine picks for `key`, which is one of `given`.
fn find_binding<'a>(interface: &'a Interface, key: &Key, given: usize) -> Result<&'a Binding> {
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

/// The tensors of one binding, less those whose bytes it sees as another type.
fn plainly_bound(value: &Placed<Literal>) -> Vec<Name> {
    if let Literal::List(items) = &value.value {
        return items.iter().flat_map(plainly_bound).collect();
    }
    match value.parse() {
        Ok(ViewOrName(view)) if !view.reinterpret => vec![Name { span: value.span(), value: view.tensor }],
        _ => Vec::new(),
    }
}
