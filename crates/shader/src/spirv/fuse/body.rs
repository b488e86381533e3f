//! Copies a shader's functions into the fused module, for one call of it.
//!
//! Its arithmetic stays as it was. A pointer into a buffer, the push constants or a built-in is made anew where it is
//! used, since what it points into has moved.

use rspirv::spirv::{ImageOperands, MemoryAccess, Op, Scope, StorageClass};
use tickgraph_plan::Role;
use tickgraph_plan::recipe::{Slot, Word};

use super::constants::GroupConstants;
use super::globals::{Globals, Root};
use super::linker::Linker;
use super::memory::Sharing;
use crate::spirv::additions::emit;
use crate::spirv::features::is_atomic;
use crate::spirv::functions::{Functions, is_chain};
use crate::spirv::instruction::{Id, Instruction};

/// Private variables that the entry point sets for the stage that it calls.
#[derive(Clone, Copy)]
pub(super) struct Context {
    /// The invocation's number.
    pub number: Id,
    /// The row of push constants.
    pub row: Id,
    /// It is 0, but the driver cannot know that.
    pub zero: Id,
}

pub(super) struct Copier<'a, 'b> {
    pub linker: &'a mut Linker<'b>,
    pub globals: &'a mut Globals,
    pub functions: &'a Functions<'a>,
    pub constants: &'a GroupConstants,
    pub context: Context,
    pub call: usize,
}

impl Copier<'_, '_> {
    /// Copies all the functions, and gives the id of the one that was the entry point.
    pub fn copy(&mut self) -> Id {
        for instruction in self.functions.instructions() {
            self.instruction(instruction);
        }
        self.id(self.functions.list.last().map_or(0, |main| main[0].result))
    }

    fn instruction(&mut self, instruction: &Instruction) {
        let mut op = instruction.op.unwrap_or(Op::Nop);
        let first = instruction.operand(0);
        let takes_pointer = matches!(op, Op::Load | Op::Store | Op::ArrayLength) || is_atomic(op);
        let root = self.root(first).filter(|_| takes_pointer || is_chain(instruction));
        if root.is_some() && is_chain(instruction) {
            return;
        }
        let mut operands = instruction.operands.to_vec();
        for position in instruction.id_positions() {
            operands[position] = match root {
                Some(root) if position == 0 => self.pointer(root, first),
                _ => self.id(operands[position]),
            };
        }
        match op {
            Op::Load | Op::Store => self.mark_shared(op, first, &mut operands),
            Op::ImageRead | Op::ImageWrite if self.linker.has_memory_model => {
                let mask = if op == Op::ImageRead { 2 } else { 3 };
                operands.resize(operands.len().max(mask + 1), 0);
                operands[mask] |= ImageOperands::NON_PRIVATE_TEXEL.bits();
            }
            // Two types that were alike have become one.
            Op::CopyLogical if self.id(self.functions.type_of(first)) == self.id(instruction.ty) => op = Op::CopyObject,
            _ => {}
        }
        if let Some(Root::Slot(slot, _)) = root {
            (op, operands) = self.of_slot(op, operands, instruction, slot);
        }
        let head = [instruction.ty, instruction.result].into_iter().filter(|&id| id != 0);
        let head: Vec<_> = head.map(|id| self.id(id)).collect();
        emit(&mut self.linker.additions.code, op, &[head, operands].concat());
    }

    fn id(&mut self, old: Id) -> Id {
        self.globals.id(self.linker, old)
    }

    fn root(&self, pointer: Id) -> Option<Root> {
        self.globals.roots.get(&self.functions.chain(pointer).root).copied()
    }

    /// Adds the code for the pointer that replaces `old`.
    fn pointer(&mut self, root: Root, old: Id) -> Id {
        let indices = self.functions.chain(old).indices;
        let (class, mut chain, indices) = match root {
            Root::BuiltIn(variable) => (StorageClass::Private, vec![variable], &indices[..]),
            Root::Slot(slot, variable) => match self.linker.class_of(slot) {
                // The first two indices chose the array and its element.
                class @ StorageClass::Private => (class, vec![variable], indices.get(2..).unwrap_or_default()),
                class => (class, vec![variable], &indices[..]),
            },
            Root::Push => {
                let row = self.load(self.context.row);
                (self.constants.class, self.constants.push(self.linker, self.call, row), &indices[..])
            }
        };
        chain.extend(indices.iter().map(|&index| self.id(index)));
        if let [variable] = chain[..] {
            return variable;
        }
        let pointee = self.id(self.functions.pointee(old));
        let ty = self.linker.additions.pointer(class, pointee);
        self.linker.additions.value(Op::AccessChain, ty, &chain)
    }

    /// Gives a load or a store through `pointer` the memory operands that it needs.
    fn mark_shared(&mut self, op: Op, pointer: Id, operands: &mut Vec<u32>) {
        let mut old = operands.split_off(operands.len().min(if op == Op::Load { 1 } else { 2 }));
        let scoped = MemoryAccess::MAKE_POINTER_AVAILABLE | MemoryAccess::MAKE_POINTER_VISIBLE;
        if let [mask, .., scope] = &mut old[..]
            && *mask & scoped.bits() != 0
        {
            *scope = self.id(*scope);
        }
        let sharing = match (self.root(pointer), self.functions.class_of(pointer)) {
            (Some(Root::Slot(slot, _)), _) => {
                self.linker.sharing(slot, self.linker.recipe.calls[self.call].role == Role::Cooperative)
            }
            (_, Some(StorageClass::Workgroup)) => Sharing::Within(Scope::Workgroup),
            _ => Sharing::Private,
        };
        operands.extend(self.linker.memory_operands(op, &old, sharing));
    }

    /// The instruction that stands for `old`, which is on `slot` and would otherwise be `op` with `operands`.
    fn of_slot(&mut self, op: Op, operands: Vec<u32>, old: &Instruction, slot: u32) -> (Op, Vec<u32>) {
        let Slot { variable, shared_words, writes, overlaps, .. } = self.linker.recipe.slots[slot as usize];
        if let (Some(words), Op::Load | Op::Store) = (shared_words, op) {
            return self.of_shared(old, slot, words);
        }
        let (op, operands) = match variable {
            Some(length) if op != Op::Store => self.of_variable(op, &operands, old.ty, length),
            _ => (op, operands),
        };
        match self.float_words(old.ty).filter(|_| old.op == Some(Op::Load) && (writes || overlaps)) {
            Some(words) => {
                let ty = self.id(old.ty);
                let value = self.linker.additions.value(op, ty, &operands);
                (Op::Bitcast, vec![self.hidden_bits(value, words)])
            }
            None => (op, operands),
        }
    }

    /// The size in words of a float of 32 bits or more, or of a vector of them that has at most four words.
    fn float_words(&self, ty: Id) -> Option<u32> {
        let declarations = self.functions.declarations;
        let scalar = declarations.scalar(declarations.component(ty)).filter(|scalar| scalar.is_float())?;
        let len = declarations.get(ty).filter(|ty| ty.op == Op::TypeVector).map_or(1, |vector| vector.operand(1));
        Some(scalar.size() as u32 / 4 * len).filter(|words| (1..=4).contains(words))
    }

    /// The bits of `value`, XORed with a zero that the driver cannot know.
    ///
    /// It could otherwise see that a stage loads a constant which another has stored. It would then work out a division
    /// or a sine of that while it compiles, and round it differently than the device does.
    fn hidden_bits(&mut self, value: Id, words: u32) -> Id {
        let [ty, mut zero] = [self.linker.words(words), self.load(self.context.zero)];
        let additions = &mut self.linker.additions;
        if words > 1 {
            zero = additions.value(Op::CompositeConstruct, ty, &vec![zero; words as usize]);
        }
        let bits = additions.value(Op::Bitcast, ty, &[value]);
        additions.value(Op::BitwiseXor, ty, &[bits, zero])
    }

    /// The instruction that replaces a load or a store of the one number that each workgroup keeps in shared memory.
    fn of_shared(&mut self, old: &Instruction, slot: u32, words: u32) -> (Op, Vec<u32>) {
        let [variable, bits_type] = [self.linker.shared_variable(slot, words), self.linker.words(words)];
        let op = old.op.unwrap_or(Op::Nop);
        let memory = self.linker.memory_operands(op, &[], Sharing::Within(Scope::Workgroup));
        let ty = self.id(self.functions.pointee(old.operand(0)));
        let cast = if ty == bits_type { Op::CopyObject } else { Op::Bitcast };
        if op == Op::Load {
            return (cast, vec![self.linker.additions.value(op, bits_type, &[vec![variable], memory].concat())]);
        }
        let value = self.id(old.operand(1));
        (op, [vec![variable, self.linker.additions.value(cast, bits_type, &[value])], memory].concat())
    }

    /// The instruction that replaces a load from scratch memory that became a variable, or a question for its length.
    fn of_variable(&mut self, op: Op, operands: &[u32], ty: Id, length: Word) -> (Op, Vec<u32>) {
        let length = self.constants.word(self.linker, length);
        if op == Op::ArrayLength {
            return (Op::CopyObject, vec![length]);
        }
        // Past the end of the tensor, a variable reads as zero too.
        let [number, bool, ty] = [self.load(self.context.number), self.linker.bool(), self.id(ty)];
        let is_within = self.linker.additions.value(Op::ULessThan, bool, &[number, length]);
        let loaded = self.linker.additions.value(Op::Load, ty, operands);
        (Op::Select, vec![is_within, loaded, self.linker.null(ty)])
    }

    fn load(&mut self, variable: Id) -> Id {
        let uint = self.linker.additions.uint();
        self.linker.additions.value(Op::Load, uint, &[variable])
    }
}
