//! Finds how each tensor of structs is laid out, from the shaders that bind it.
//!
//! Every such tensor needs at least one shader, and all its shaders must agree: on where the numbers lie, and on where
//! a member of a given name does. A view that is reinterpreted has no say.

use std::collections::{BTreeMap, BTreeSet};

use tickgraph_shader::{BindingKind, Type};

use super::describe::bound;
use super::headers::layout_of;
use super::interfaces::{find_binding, reflect};
use super::spawned::SpawnedScenario;
use super::tensors::holds_structs;
use crate::scenario::format::{Literal, Name, Placed, Step, ViewOrName};
use crate::scenario::problem::{At, Problem, Result, refuse};
use crate::scenario::values::Layout;

const HINT: &str = "if that is meant, bind a view with reinterpret = true";
/// Less any digits and underscores. Such a member holds nothing, so it may lie anywhere.
const NAMES_OF_PADDING: [&str; 5] = ["", "pad", "padding", "unused", "reserved"];

/// By tensor and path, where each member lies and the first algorithm that said so.
#[derive(Default)]
struct Offsets<'a>(BTreeMap<(String, String), (u64, &'a str)>);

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
    let mut offsets = Offsets::default();
    for (name, algorithm) in &scenario.algorithms {
        let bindings = bound(&algorithm.bind)?;
        for (key, value) in &bindings {
            for tensor in plainly_bound(value).iter().filter(|tensor| structs.contains(tensor.as_str())) {
                let Some(interface) = reflect(spawned, name, algorithm).at(name.span())? else { continue };
                let binding = find_binding(&interface, key, bindings.len()).at(tensor.span())?;
                let (BindingKind::Storage(block) | BindingKind::Uniform(block)) = &binding.kind else {
                    refuse!(at tensor.span(), "`{tensor}` holds structs, and the shader has no buffer at {key}")
                };
                let layout = layout_of(block, &scenario.tensors[tensor.as_str()]).at(tensor.span())?;
                let (first, other) = layouts.entry(tensor.to_string()).or_insert((layout.clone(), name));
                if !first.is_like(&layout) {
                    let message = format!("`{other}` and `{name}` lay out the structs of `{tensor}` differently");
                    return Err(Problem::invalid(message).note(HINT).at(tensor.span()));
                }
                offsets.add(tensor, name, block)?;
            }
        }
    }
    add_changes(spawned, &structs, &mut offsets)?;
    let is_unbound = |name: &&Name| structs.contains(name.as_str()) && !layouts.contains_key(name.as_str());
    if let Some(name) = scenario.tensors.keys().find(is_unbound) {
        refuse!(at name.span(), "`{name}` holds structs, and no shader binds it to say how they are laid out");
    }
    Ok(layouts.into_iter().map(|(name, (layout, _))| (name, layout)).collect())
}

/// Adds the shaders to which a `change` step binds one of `structs`. The step itself reports its other mistakes.
fn add_changes<'a>(spawned: &SpawnedScenario<'a>, structs: &BTreeSet<&str>, offsets: &mut Offsets<'a>) -> Result<()> {
    let job = spawned.job;
    for step in job.all_steps() {
        let Step::Change(change) = step else { continue };
        let Some((name, algorithm)) = job.scenario.algorithms.get_key_value(change.change.as_str()) else { continue };
        let bindings = bound(&change.bind).unwrap_or_default();
        let given = bindings.len().max(bound(&algorithm.bind)?.len());
        for (key, value) in &bindings {
            for tensor in plainly_bound(value).iter().filter(|tensor| structs.contains(tensor.as_str())) {
                let Ok(Some(interface)) = reflect(spawned, name, algorithm) else { continue };
                let kind = find_binding(&interface, key, given).map(|binding| &binding.kind);
                if let Ok(BindingKind::Storage(block) | BindingKind::Uniform(block)) = kind {
                    offsets.add(tensor, name, block)?;
                }
            }
        }
    }
    Ok(())
}

impl<'a> Offsets<'a> {
    /// Notes the members of `tensor` as `algorithm` declares them, and refuses one that lay elsewhere before.
    fn add(&mut self, tensor: &Name, algorithm: &'a str, block: &Type) -> Result<()> {
        let mut members = Vec::new();
        push_members(block.element().map_or(block, |(element, _)| element), "", 0, &mut members);
        for (path, offset) in members {
            let (first, other) = *self.0.entry((tensor.to_string(), path.clone())).or_insert((offset, algorithm));
            if first != offset {
                let message = format!(
                    "`{other}` and `{algorithm}` lay out the structs of `{tensor}` differently: \
                     `{path}` is at byte {first} in `{other}`, and at byte {offset} in `{algorithm}`"
                );
                let advice = format!("declare the members in the same order; or, {HINT}");
                return Err(Problem::invalid(message).note(advice).at(tensor.span()));
            }
        }
        Ok(())
    }
}

/// Lists the path and offset of each named member at any depth. An array's first element stands for all.
fn push_members(ty: &Type, path: &str, offset: u64, list: &mut Vec<(String, u64)>) {
    match ty {
        Type::Array { element, .. } => push_members(element, &format!("{path}[0]"), offset, list),
        Type::Struct { members, .. } => {
            for member in members {
                let stem = member.name.trim_matches(|c: char| c == '_' || c.is_ascii_digit()).to_lowercase();
                if !NAMES_OF_PADDING.contains(&stem.as_str()) {
                    let path = if path.is_empty() { member.name.clone() } else { format!("{path}.{}", member.name) };
                    let offset = offset.saturating_add(member.offset);
                    list.push((path.clone(), offset));
                    push_members(&member.ty, &path, offset, list);
                }
            }
        }
        _ => {}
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
