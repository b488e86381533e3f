//! Writes structured code: integer arithmetic, conditions and loops.

use rspirv::spirv::{BuiltIn, Decoration, LoopControl, Op, StorageClass};
use rustc_hash::FxHashMap;

use super::linker::Linker;
use crate::spirv::additions::emit;
use crate::spirv::instruction::Id;

pub(super) struct Code<'a, 'b> {
    pub linker: &'a mut Linker<'b>,
    /// The block that is being written.
    block: Id,
    /// The variable of each built-in that the device sets, with its type.
    inputs: FxHashMap<u32, (Id, Id)>,
}

impl<'a, 'b> Code<'a, 'b> {
    /// Starts a function with no parameters and no result, and gives its id.
    pub fn function(linker: &'a mut Linker<'b>) -> (Self, Id) {
        let void = linker.additions.plain_type(Op::TypeVoid, &[]);
        let ty = linker.additions.plain_type(Op::TypeFunction, &[void]);
        let function = linker.additions.value(Op::Function, void, &[0, ty]);
        let first = linker.additions.id();
        let mut code = Self { linker, block: 0, inputs: FxHashMap::default() };
        code.label(first);
        (code, function)
    }

    pub fn finish(mut self) {
        self.emit(Op::Return, &[]);
        self.emit(Op::FunctionEnd, &[]);
    }

    pub fn emit(&mut self, op: Op, operands: &[u32]) {
        emit(&mut self.linker.additions.code, op, operands);
    }

    pub fn constant(&mut self, value: u32) -> Id {
        self.linker.additions.constant(value)
    }

    /// An instruction that gives a `uint`.
    pub fn uint(&mut self, op: Op, operands: &[Id]) -> Id {
        let uint = self.linker.additions.uint();
        self.linker.additions.value(op, uint, operands)
    }

    /// An instruction that gives a `bool`.
    pub fn bool(&mut self, op: Op, operands: &[Id]) -> Id {
        let bool = self.linker.bool();
        self.linker.additions.value(op, bool, operands)
    }

    /// A binary operation on `value` and the constant `by`.
    pub fn by(&mut self, op: Op, value: Id, by: u32) -> Id {
        let by = self.constant(by);
        self.uint(op, &[value, by])
    }

    /// `value` as a `ty`, which may be signed where its own type `found` is not.
    pub fn cast(&mut self, value: Id, found: Id, ty: Id) -> Id {
        if found == ty { value } else { self.linker.additions.value(Op::Bitcast, ty, &[value]) }
    }

    /// Loads the value that the device gives a built-in.
    pub fn input(&mut self, built_in: u32, ty: Id) -> Id {
        let additions = &mut self.linker.additions;
        let &mut (variable, found) = self.inputs.entry(built_in).or_insert_with(|| {
            let variable = additions.variable(StorageClass::Input, ty);
            additions.decorate(variable, Decoration::BuiltIn, &[built_in]);
            (variable, ty)
        });
        let value = additions.value(Op::Load, found, &[variable]);
        self.cast(value, found, ty)
    }

    /// The x of a built-in vector.
    pub fn input_x(&mut self, built_in: BuiltIn) -> Id {
        let uvec3 = self.linker.additions.uvec(3);
        let vector = self.input(built_in as u32, uvec3);
        self.uint(Op::CompositeExtract, &[vector, 0])
    }

    pub fn when(&mut self, condition: Id, then: impl FnOnce(&mut Self)) {
        let [taken, merge] = self.labels();
        self.emit(Op::SelectionMerge, &[merge, 0]);
        self.emit(Op::BranchConditional, &[condition, taken, merge]);
        self.label(taken);
        then(self);
        self.emit(Op::Branch, &[merge]);
        self.label(merge);
    }

    /// `for (i = start; i < end; i += step) body(i)`. If `body` gives a condition, the loop goes on only if that holds.
    pub fn count(&mut self, start: Id, end: Id, step: u32, body: impl FnOnce(&mut Self, Id) -> Option<Id>) {
        let [header, round, continues, merge, next] = self.labels();
        let before = self.block;
        self.emit(Op::Branch, &[header]);
        self.label(header);
        let counter = self.uint(Op::Phi, &[start, before, next, continues]);
        let goes_on = self.bool(Op::ULessThan, &[counter, end]);
        // Unrolled, a loop might be rounded differently, and would take long to compile.
        self.emit(Op::LoopMerge, &[merge, continues, LoopControl::DONT_UNROLL.bits()]);
        self.emit(Op::BranchConditional, &[goes_on, round, merge]);
        self.label(round);
        match body(self, counter) {
            Some(goes_on) => self.emit(Op::BranchConditional, &[goes_on, continues, merge]),
            None => self.emit(Op::Branch, &[continues]),
        }
        self.label(continues);
        let [uint, step] = [self.linker.additions.uint(), self.constant(step)];
        self.emit(Op::IAdd, &[uint, next, counter, step]);
        self.emit(Op::Branch, &[header]);
        self.label(merge);
    }

    fn labels<const N: usize>(&mut self) -> [Id; N] {
        std::array::from_fn(|_| self.linker.additions.id())
    }

    fn label(&mut self, label: Id) {
        self.emit(Op::Label, &[label]);
        self.block = label;
    }
}
