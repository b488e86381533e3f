//! The table as the rewritten shader declares and reads it.

use rspirv::spirv::{Decoration, Op, StorageClass};

use crate::batched::{Arrangement, BatchTable, ENTRY_BYTES};
use crate::spirv::additions::Additions;
use crate::spirv::instruction::Id;

const ROWS: u32 = 0;
const ENTRIES: u32 = 1;

pub(super) struct Table {
    variable: Id,
    has_push: bool,
    arrangement: Arrangement,
}

/// Where a workgroup stands in its instance.
pub(super) struct Place {
    pub instance: Id,
    pub workgroup: Id,
    pub counts: Id,
}

impl Table {
    /// `push` is the type of the push constant block, if the shader uses it.
    pub fn declare(additions: &mut Additions, layout: &BatchTable, push: Option<Id>) -> Self {
        let (counts, entry) = (additions.uvec(3), additions.uvec(4));
        let counts = (counts, layout.counts_offset());
        let row = laid_out(additions, &push.map_or(vec![counts], |push| vec![(push, 0), counts]));
        let rows = additions.array(row, layout.capacity);
        additions.decorate(rows, Decoration::ArrayStride, &[layout.row_bytes()]);
        let entries = additions.new_type(Op::TypeRuntimeArray, &[entry]);
        additions.decorate(entries, Decoration::ArrayStride, &[ENTRY_BYTES]);

        let block = laid_out(additions, &[(rows, 0), (entries, layout.capacity * layout.row_bytes())]);
        additions.decorate(block, Decoration::Block, &[]);
        for member in [ROWS, ENTRIES] {
            additions.decorate_member(block, member, Decoration::NonWritable, &[]);
        }
        let variable = additions.variable(StorageClass::StorageBuffer, block);
        additions.decorate(variable, Decoration::DescriptorSet, &[0]);
        additions.decorate(variable, Decoration::Binding, &[layout.binding]);
        Self { variable, has_push: push.is_some(), arrangement: layout.arrangement }
    }

    /// The operands of an access chain to an instance's push constants.
    pub fn push(&self, additions: &mut Additions, instance: Id) -> Vec<Id> {
        vec![self.variable, additions.constant(ROWS), instance, additions.constant(0)]
    }

    /// Adds the code that finds a workgroup's place, from its id and the workgroup counts in the whole batch.
    pub fn place(&self, additions: &mut Additions, workgroup: Id, counts: Id) -> Place {
        let (uint, uvec3) = (additions.uint(), additions.uvec(3));
        if self.arrangement == Arrangement::Stacked {
            let [zero, one] = [0, 1].map(|value| additions.constant(value));
            return Place {
                instance: additions.value(Op::CompositeExtract, uint, &[workgroup, 2]),
                workgroup: additions.value(Op::CompositeInsert, uvec3, &[zero, workgroup, 2]),
                counts: additions.value(Op::CompositeInsert, uvec3, &[one, counts, 2]),
            };
        }
        let number = additions.value(Op::CompositeExtract, uint, &[workgroup, 0]);
        let to_entry = [self.variable, additions.constant(ENTRIES), number];
        let entry = load_vector(additions, 4, &to_entry);
        let instance = additions.value(Op::CompositeExtract, uint, &[entry, 3]);
        let workgroup = additions.value(Op::VectorShuffle, uvec3, &[entry, entry, 0, 1, 2]);
        let to_counts = [self.variable, additions.constant(ROWS), instance, additions.constant(self.has_push.into())];
        Place { instance, workgroup, counts: load_vector(additions, 3, &to_counts) }
    }
}

/// A struct of these types at these offsets.
fn laid_out(additions: &mut Additions, members: &[(Id, u32)]) -> Id {
    let ty = additions.new_type(Op::TypeStruct, &members.iter().map(|(ty, _)| *ty).collect::<Vec<_>>());
    for (member, (_, offset)) in (0..).zip(members) {
        additions.decorate_member(ty, member, Decoration::Offset, &[*offset]);
    }
    ty
}

fn load_vector(additions: &mut Additions, components: u32, chain: &[Id]) -> Id {
    let vector = additions.uvec(components);
    let pointer = additions.pointer(StorageClass::StorageBuffer, vector);
    let pointer = additions.value(Op::AccessChain, pointer, chain);
    additions.value(Op::Load, vector, &[pointer])
}
