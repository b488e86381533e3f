//! The table as the rewritten shader declares and reads it.

use rspirv::spirv::{Decoration, Op, StorageClass};

use super::additions::Additions;
use crate::BatchTable;
use crate::batched::ENTRY_BYTES;
use crate::spirv::instruction::Id;

const ROWS: u32 = 0;
const ENTRIES: u32 = 1;

pub(super) struct Table {
    variable: Id,
    has_push: bool,
}

impl Table {
    /// `push` is the type of the push constant block, if the shader uses it.
    pub fn declare(additions: &mut Additions<'_>, layout: &BatchTable, push: Option<Id>) -> Self {
        let (counts, entry) = (additions.uvec(3), additions.uvec(4));
        let members: Vec<_> =
            push.map(|push| (push, 0)).into_iter().chain([(counts, layout.counts_offset())]).collect();
        let row = laid_out(additions, &members);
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
        Self { variable, has_push: push.is_some() }
    }

    /// The operands of an access chain to an instance's push constants.
    pub fn push(&self, additions: &mut Additions<'_>, instance: Id) -> Vec<Id> {
        vec![self.variable, additions.constant(ROWS), instance, additions.constant(0)]
    }

    pub fn load_counts(&self, additions: &mut Additions<'_>, code: &mut Vec<u32>, instance: Id) -> Id {
        let chain = [self.variable, additions.constant(ROWS), instance, additions.constant(self.has_push.into())];
        load_vector(additions, code, 3, &chain)
    }

    pub fn load_entry(&self, additions: &mut Additions<'_>, code: &mut Vec<u32>, workgroup: Id) -> Id {
        let chain = [self.variable, additions.constant(ENTRIES), workgroup];
        load_vector(additions, code, 4, &chain)
    }
}

/// A struct of these types at these offsets.
fn laid_out(additions: &mut Additions<'_>, members: &[(Id, u32)]) -> Id {
    let ty = additions.new_type(Op::TypeStruct, &members.iter().map(|(ty, _)| *ty).collect::<Vec<_>>());
    for (member, (_, offset)) in (0..).zip(members) {
        additions.decorate_member(ty, member, Decoration::Offset, &[*offset]);
    }
    ty
}

fn load_vector(additions: &mut Additions<'_>, code: &mut Vec<u32>, components: u32, chain: &[Id]) -> Id {
    let vector = additions.uvec(components);
    let pointer = additions.pointer(StorageClass::StorageBuffer, vector);
    let pointer = additions.value(code, Op::AccessChain, pointer, chain);
    additions.value(code, Op::Load, vector, &[pointer])
}
