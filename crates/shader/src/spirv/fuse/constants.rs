//! The block that holds a group's constants: its words, and then the rows of push constants of each call.

use rspirv::spirv::{Capability, Decoration, Op, StorageClass};
use tickgraph_plan::recipe::Word;

use super::linker::Linker;
use crate::spirv::instruction::Id;

pub(super) struct GroupConstants {
    variable: Id,
    pub class: StorageClass,
    /// For each call, the member that has its rows, if it has any.
    members: Vec<u32>,
}

impl GroupConstants {
    /// `pushes` has the type of each call's push constants, if it uses them.
    pub fn declare(linker: &mut Linker, pushes: impl Iterator<Item = Option<Id>>) -> Self {
        let Linker { additions, recipe, .. } = linker;
        let mut parts = vec![(additions.uint(), recipe.words, 0, 4)];
        let mut members = Vec::new();
        for (call, push) in recipe.calls.iter().zip(pushes) {
            members.push(parts.len() as u32);
            parts.extend(push.map(|ty| (ty, call.push.count, call.push.offset, call.push.stride)));
        }
        let arrays: Vec<_> = parts.iter().map(|&(ty, len, ..)| additions.array(ty, len)).collect();
        let block = additions.new_type(Op::TypeStruct, &arrays);
        additions.decorate(block, Decoration::Block, &[]);
        for (member, (array, (.., offset, stride))) in (0..).zip(arrays.into_iter().zip(parts)) {
            additions.decorate(array, Decoration::ArrayStride, &[stride]);
            additions.decorate_member(block, member, Decoration::Offset, &[offset]);
        }

        let class = if recipe.has_table { StorageClass::StorageBuffer } else { StorageClass::PushConstant };
        let variable = additions.variable(class, block);
        if recipe.has_table {
            additions.decorate(variable, Decoration::NonWritable, &[]);
            additions.decorate(variable, Decoration::Restrict, &[]);
            linker.bind(variable, linker.recipe.table_binding());
            // In a buffer, narrow types need a capability of their own.
            for (pushed, stored) in [
                (Capability::StoragePushConstant8, Capability::StorageBuffer8BitAccess),
                (Capability::StoragePushConstant16, Capability::StorageBuffer16BitAccess),
            ] {
                if linker.capabilities.contains(&(pushed as u32)) {
                    linker.capabilities.insert(stored as u32);
                }
            }
        }
        Self { variable, class, members }
    }

    /// Adds the code that loads a word.
    pub fn word(&self, linker: &mut Linker, word: Word) -> Id {
        let additions = &mut linker.additions;
        let uint = additions.uint();
        let chain = [self.variable, additions.constant(0), additions.constant(word)];
        let pointer = additions.pointer(self.class, uint);
        let pointer = additions.value(Op::AccessChain, pointer, &chain);
        additions.value(Op::Load, uint, &[pointer])
    }

    /// The operands of an access chain to the push constants of `call` in `row`.
    pub fn push(&self, linker: &mut Linker, call: usize, row: Id) -> Vec<Id> {
        vec![self.variable, linker.additions.constant(self.members[call]), row]
    }
}
