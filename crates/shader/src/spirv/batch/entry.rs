//! The new entry point: it finds its instance, sets the built-ins as that would see them, and calls the old one.

use rspirv::spirv::{BuiltIn, Decoration, Op, StorageClass};
use rustc_hash::FxHashMap;

use super::Rewriter;
use crate::Unbatchable;
use crate::spirv::additions::{Additions, emit};
use crate::spirv::declarations::Variable;
use crate::spirv::instruction::{Id, Instruction};

impl Rewriter<'_> {
    /// Adds a function of the same type as `old`, which it calls, and gives its id.
    pub(super) fn add_entry(&mut self, old: &Instruction, local_size: [u32; 3]) -> Result<Id, Unbatchable> {
        let Self { declarations, usage, additions, table, instance, .. } = self;
        let id = additions.value(Op::Function, old.ty, &[0, old.operand(1)]);
        let uvec3 = additions.uvec(3);
        let label = additions.id();
        emit(&mut additions.code, Op::Label, &[label]);
        let needed = [BuiltIn::WorkgroupId, BuiltIn::NumWorkgroups, BuiltIn::LocalInvocationId];
        let [workgroup, counts, local] = needed.map(|built_in| load_real(additions, built_in as u32, uvec3));
        let place = table.place(additions, workgroup, counts);
        emit(&mut additions.code, Op::Store, &[*instance, place.instance]);

        let local_size = local_size.map(|size| additions.constant(size));
        let local_size = additions.value(Op::CompositeConstruct, uvec3, &local_size);
        let first = additions.value(Op::IMul, uvec3, &[place.workgroup, local_size]);
        let global = additions.value(Op::IAdd, uvec3, &[first, local]);
        let mut values = FxHashMap::from_iter([
            (BuiltIn::WorkgroupId as u32, (place.workgroup, uvec3)),
            (BuiltIn::NumWorkgroups as u32, (place.counts, uvec3)),
            (BuiltIn::LocalInvocationId as u32, (local, uvec3)),
            (BuiltIn::GlobalInvocationId as u32, (global, uvec3)),
        ]);
        // The shader's own built-in variables have become private ones.
        let inputs = declarations.variables.iter().filter(|variable| variable.class == StorageClass::Input);
        for &Variable { id, ty, .. } in inputs.filter(|variable| usage.used(variable.id)) {
            let built_in =
                declarations.decoration(id, Decoration::BuiltIn).ok_or(Unbatchable::Has("an input block"))?;
            let (value, found) = *values.entry(built_in).or_insert_with(|| (load_real(additions, built_in, ty), ty));
            // A shader may declare an id as signed.
            let value = if found == ty { value } else { additions.value(Op::Bitcast, ty, &[value]) };
            emit(&mut additions.code, Op::Store, &[id, value]);
        }

        additions.value(Op::FunctionCall, old.ty, &[old.result]);
        emit(&mut additions.code, Op::Return, &[]);
        emit(&mut additions.code, Op::FunctionEnd, &[]);
        Ok(id)
    }
}

/// Loads the value that the device gives a built-in.
fn load_real(additions: &mut Additions, built_in: u32, ty: Id) -> Id {
    let variable = additions.variable(StorageClass::Input, ty);
    additions.decorate(variable, Decoration::BuiltIn, &[built_in]);
    additions.value(Op::Load, ty, &[variable])
}
