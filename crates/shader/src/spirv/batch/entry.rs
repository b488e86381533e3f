//! The new entry point: it finds its instance, sets the built-ins as that would see them, and calls the old one.

use rspirv::spirv::{BuiltIn, Decoration, Op, StorageClass};
use rustc_hash::FxHashMap;

use super::additions::{Additions, emit};
use super::table::Table;
use crate::Arrangement;
use crate::spirv::instruction::Id;

/// A built-in variable of the shader, which has become a private one.
pub(super) struct Input {
    pub variable: Id,
    pub ty: Id,
    pub built_in: u32,
}

pub(super) struct Entry<'a, 'd> {
    pub additions: &'a mut Additions<'d>,
    pub table: &'a Table,
    /// The private variable that takes the instance's number.
    pub instance: Id,
    pub local_size: [u32; 3],
    pub arrangement: Arrangement,
}

/// Where a workgroup stands in its instance.
struct Place {
    instance: Id,
    workgroup: Id,
    counts: Id,
}

impl Entry<'_, '_> {
    /// The function `id`, which calls `old`. Both have the type `signature`, and return `void`.
    pub fn function(mut self, id: Id, old: Id, [void, signature]: [Id; 2], inputs: &[Input]) -> Vec<u32> {
        let mut code = Vec::new();
        let uvec3 = self.additions.uvec(3);
        emit(&mut code, Op::Function, &[void, id, 0, signature]);
        emit(&mut code, Op::Label, &[self.additions.id()]);
        let needed = [BuiltIn::WorkgroupId, BuiltIn::NumWorkgroups, BuiltIn::LocalInvocationId];
        let [workgroup, counts, local] = needed.map(|built_in| self.load_real(&mut code, built_in as u32, uvec3));
        let place = self.place(&mut code, workgroup, counts);
        emit(&mut code, Op::Store, &[self.instance, place.instance]);

        let local_size = self.local_size.map(|size| self.additions.constant(size));
        let local_size = self.additions.value(&mut code, Op::CompositeConstruct, uvec3, &local_size);
        let first = self.additions.value(&mut code, Op::IMul, uvec3, &[place.workgroup, local_size]);
        let global = self.additions.value(&mut code, Op::IAdd, uvec3, &[first, local]);
        let mut values = FxHashMap::from_iter([
            (BuiltIn::WorkgroupId as u32, (place.workgroup, uvec3)),
            (BuiltIn::NumWorkgroups as u32, (place.counts, uvec3)),
            (BuiltIn::LocalInvocationId as u32, (local, uvec3)),
            (BuiltIn::GlobalInvocationId as u32, (global, uvec3)),
        ]);
        for &Input { variable, ty, built_in } in inputs {
            let (value, found) =
                *values.entry(built_in).or_insert_with(|| (self.load_real(&mut code, built_in, ty), ty));
            // A shader may declare an id as signed.
            let value = if found == ty { value } else { self.additions.value(&mut code, Op::Bitcast, ty, &[value]) };
            emit(&mut code, Op::Store, &[variable, value]);
        }

        self.additions.value(&mut code, Op::FunctionCall, void, &[old]);
        emit(&mut code, Op::Return, &[]);
        emit(&mut code, Op::FunctionEnd, &[]);
        code
    }

    fn load_real(&mut self, code: &mut Vec<u32>, built_in: u32, ty: Id) -> Id {
        let variable = self.additions.variable(StorageClass::Input, ty);
        self.additions.decorate(variable, Decoration::BuiltIn, &[built_in]);
        self.additions.value(code, Op::Load, ty, &[variable])
    }

    fn place(&mut self, code: &mut Vec<u32>, workgroup: Id, counts: Id) -> Place {
        let additions = &mut *self.additions;
        let (uint, uvec3) = (additions.uint(), additions.uvec(3));
        if self.arrangement == Arrangement::Stacked {
            let [zero, one] = [0, 1].map(|value| additions.constant(value));
            return Place {
                instance: additions.value(code, Op::CompositeExtract, uint, &[workgroup, 2]),
                workgroup: additions.value(code, Op::CompositeInsert, uvec3, &[zero, workgroup, 2]),
                counts: additions.value(code, Op::CompositeInsert, uvec3, &[one, counts, 2]),
            };
        }
        let number = additions.value(code, Op::CompositeExtract, uint, &[workgroup, 0]);
        let entry = self.table.load_entry(additions, code, number);
        let instance = additions.value(code, Op::CompositeExtract, uint, &[entry, 3]);
        Place {
            instance,
            workgroup: additions.value(code, Op::VectorShuffle, uvec3, &[entry, entry, 0, 1, 2]),
            counts: self.table.load_counts(additions, code, instance),
        }
    }
}
