//! Copies a shader's functions into the fused module, for one call of it.
//!
//! Its arithmetic stays as it was. A pointer into a buffer, the push constants or a built-in is made anew where it is
//! used, since what it points into has moved.

use rspirv::spirv::{ImageOperands, MemoryAccess, Op, Scope, StorageClass};
use tickgraph_plan::Role;
use tickgraph_plan::recipe::Word;

use super::constants::GroupConstants;
use super::globals::{Globals, Root};
use super::linker::Linker;
use super::memory::Sharing;
use super::opaque;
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
    /// The zero that [hides](super::opaque) floats.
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
        if let Some(Root::Slot(slot, _)) = root
            && let Some(length) = self.linker.recipe.slots[slot as usize].variable.filter(|_| op != Op::Store)
        {
            (op, operands) = self.of_variable(op, &operands, instruction.ty, length);
        }
        if self.gives_new_floats(instruction, root) {
            let ty = self.id(instruction.ty);
            let value = (self.linker.additions.value(op, ty, &operands), instruction.ty);
            let zero = self.load(self.context.zero);
            (op, operands) = opaque::hide(self.linker, self.globals, self.functions.declarations, value, zero);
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

    /// Whether its result has floats that come from outside the stage, or from integers.
    fn gives_new_floats(&self, instruction: &Instruction, root: Option<Root>) -> bool {
        let declarations = self.functions.declarations;
        let is_integer = |id| {
            let scalar = declarations.scalar(declarations.component(self.functions.type_of(id)));
            scalar.is_some_and(|scalar| !scalar.is_float())
        };
        let is_source = match instruction.op {
            Some(Op::Load) => root.is_some(),
            Some(Op::ImageRead) => true,
            Some(Op::ConvertUToF | Op::ConvertSToF | Op::Bitcast) => is_integer(instruction.operand(0)),
            // Such as `unpackHalf2x16`.
            Some(Op::ExtInst) => is_integer(instruction.operand(2)),
            _ => false,
        };
        is_source && opaque::can_hide(declarations, instruction.ty)
    }

    fn load(&mut self, variable: Id) -> Id {
        let uint = self.linker.additions.uint();
        self.linker.additions.value(Op::Load, uint, &[variable])
    }
}
