//! Finds how each tensor of structs is laid out, from the shaders that bind it.

use std::collections::BTreeMap;

use tickgraph_shader::{Binding, BindingKind, Interface};

use super::describe::{bound, shader};
use super::diagnose::shader_problem;
use super::spawned::SpawnedScenario;
use super::tensors::holds_structs;
use crate::scenario::format::{Algorithm, Literal, Name, OrName, Placed, View, key};
use crate::scenario::problem::{At, Problem, Result, Span, refuse};
use crate::scenario::values::Layout;
use crate::{ErrorKind, Key};

pub fn struct_layouts(spawned: &mut SpawnedScenario) -> Result<BTreeMap<String, Layout>> {
    let scenario = &spawned.job.scenario;
    let structs: Vec<_> =
        scenario.tensors.iter().filter(|(_, spec)| holds_structs(spec)).map(|(name, _)| name).collect();
    let mut layouts = BTreeMap::<String, (Layout, &Name)>::new();
    for (name, algorithm) in scenario.algorithms.iter().filter(|_| !structs.is_empty()) {
        let bindings = algorithm.bind.as_ref().map(bound).transpose()?.unwrap_or_default();
        let tensors =
            bindings.iter().flat_map(|(key, value)| plainly_bound(value).into_iter().map(move |view| (key, view)));
        for (key, (span, tensor)) in
            tensors.filter(|(_, (_, tensor))| structs.binary_search_by(|name| name.value.cmp(tensor)).is_ok())
        {
            let Some(interface) = reflect(spawned, name, algorithm).at(name.span())? else { continue };
            let (BindingKind::Storage(block) | BindingKind::Uniform(block)) =
                &find(&interface, key, bindings.len()).at(span.clone())?.kind
            else {
                refuse!(at span, "`{tensor}` holds structs, and the shader has no buffer at {key}")
            };
            let layout = Layout::of_block(block).at(span.clone())?;
            let (first, other) = layouts.entry(tensor.clone()).or_insert((layout.clone(), name));
            if !first.is_like(&layout) {
                let problem =
                    Problem::invalid(format!("`{other}` and `{name}` lay out the structs of `{tensor}` differently"));
                return Err(problem.note("if that is meant, bind a view with reinterpret = true").at(span));
            }
        }
    }
    if let Some(name) = structs.iter().find(|name| !layouts.contains_key(name.as_str())) {
        refuse!(at name.span(), "`{name}` holds structs, and no shader binds it to say how they are laid out");
    }
    Ok(layouts.into_iter().map(|(name, (layout, _))| (name, layout)).collect())
}

/// `None` for an operator.
fn reflect(spawned: &mut SpawnedScenario, name: &str, algorithm: &Algorithm) -> Result<Option<Interface>> {
    let Some(shader) = shader(name, algorithm, spawned.job.folder())? else { return Ok(None) };
    let constants = algorithm.constants.iter().map(|(name, value)| Ok((key(name), value.to_value()?)));
    let constants = constants.collect::<Result<Vec<_>>>()?;
    spawned.gpu(|gpu| gpu.reflect(&shader, &constants)).map(Some).map_err(|error| match error.kind() {
        ErrorKind::Shader(error) => shader_problem(spawned.job.document, name, algorithm, error),
        _ => Problem::invalid(error),
    })
}

/// The binding that the engine picks for `key`, which is one of `given`.
fn find<'a>(interface: &'a Interface, key: &Key, given: usize) -> Result<&'a Binding> {
    let all = &interface.bindings;
    match key {
        Key::Name(name) => (all.iter().find(|binding| binding.names.iter().any(|known| known == name)))
            .ok_or_else(|| Problem::unknown("binding", name, all.iter().flat_map(|binding| &binding.names))),
        Key::Position(position) => {
            let skips_unused = given == all.iter().filter(|binding| binding.used).count();
            let found = all.iter().filter(|binding| binding.used || !skips_unused).nth(*position as usize);
            found.ok_or_else(|| {
                Problem::invalid(format!("the shader has {} bindings, and {given} are bound", all.len()))
            })
        }
    }
}

/// The tensors of one binding, less those whose bytes it sees as another type.
fn plainly_bound(value: &Placed<Literal>) -> Vec<(Span, String)> {
    match &value.value {
        Literal::List(items) => items.iter().flat_map(plainly_bound).collect(),
        _ => {
            let view = value.parse::<OrName<View>>().ok().filter(|view| !view.0.reinterpret);
            view.map(|view| (value.span(), view.0.tensor)).into_iter().collect()
        }
    }
}
