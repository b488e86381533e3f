//! Joins shaders into one, as a [`Recipe`] says.
//!
//! Each call gets its own copy of its shader's functions, and a new entry point calls them in turn. The shaders have
//! passed the checks of [`stage`](super::stage). What this does not foresee makes the result invalid, and the caller
//! validates it.

mod body;
mod built_ins;
mod code;
mod constants;
mod entry;
mod globals;
mod linker;
mod memory;

use body::{Context, Copier};
use constants::GroupConstants;
use entry::Callee;
use globals::Globals;
use linker::Linker;
use rspirv::spirv::{Decoration, StorageClass};
use tickgraph_plan::recipe::Recipe;

use super::additions::Additions;
use super::functions::Functions;
use super::stage::binding_of;
use super::{Analysis, Declarations};
use crate::Interface;

/// The words of the fused module. `shaders` has one entry for each call.
pub(crate) fn fuse(recipe: &Recipe, shaders: &[(&Analysis, &Interface)], has_memory_model: bool) -> Vec<u32> {
    let is_on_model = |(analysis, _): &(&Analysis, _)| analysis.features.contains(&"vulkanMemoryModel");
    let uses_model = (has_memory_model && recipe.has_barriers()) || shaders.iter().any(is_on_model);
    let nothing = Declarations::default();
    let mut linker = Linker::new(Additions::new(&nothing, 1), recipe, uses_model, coherent_slots(recipe, shaders));

    let import = |(&(analysis, interface), call)| Globals::import(&mut linker, analysis, interface, call);
    let all_globals: Vec<_> = shaders.iter().zip(&recipe.calls).map(import).collect();
    let constants = GroupConstants::declare(&mut linker, all_globals.iter().map(|globals| globals.push));
    let uint = linker.additions.uint();
    let [number, row, zero] = [(); 3].map(|()| linker.additions.variable(StorageClass::Private, uint));
    let context = Context { number, row, zero };

    let mut callees = Vec::new();
    for (call, (&(analysis, interface), mut globals)) in shaders.iter().zip(all_globals).enumerate() {
        let functions = &Functions::new(analysis);
        let linker = &mut linker;
        let function = Copier { linker, globals: &mut globals, functions, constants: &constants, context, call }.copy();
        callees.push(Callee { function, globals, local_size: interface.local_size });
    }
    let main = entry::add(&mut linker, &callees, &constants, context);
    linker.finish(main)
}

/// For each slot, whether workgroups share it, because the recipe or some shader says so.
fn coherent_slots(recipe: &Recipe, shaders: &[(&Analysis, &Interface)]) -> Vec<bool> {
    let mut is_coherent: Vec<_> = recipe.slots.iter().map(|slot| slot.crosses_workgroups).collect();
    for (&(analysis, interface), call) in shaders.iter().zip(&recipe.calls) {
        let declarations = &analysis.declarations;
        let coherent = declarations.variables.iter().filter(|it| declarations.is_qualified(it, Decoration::Coherent));
        for slot in coherent.filter_map(|variable| call.slots.get(binding_of(variable, analysis, interface)?)) {
            is_coherent[*slot as usize] = true;
        }
    }
    is_coherent
}
