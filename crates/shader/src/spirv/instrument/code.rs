//! Writes the arithmetic, branches and functions that checks are made of. All numbers are 32-bit and unsigned.

use rspirv::spirv::{Op, StorageClass};

use crate::spirv::additions::{Additions, emit};
use crate::spirv::instruction::Id;

pub(super) struct Code<'a> {
    pub additions: Additions<'a>,
    pub uint: Id,
    pub bool: Id,
    void: Id,
    /// The finished new functions.
    pub functions: Vec<u32>,
}

impl<'a> Code<'a> {
    pub fn new(mut additions: Additions<'a>) -> Self {
        let uint = additions.uint();
        let bool = additions.plain_type(Op::TypeBool, &[]);
        let void = additions.plain_type(Op::TypeVoid, &[]);
        Self { additions, uint, bool, void, functions: Vec::new() }
    }

    pub fn number(&mut self, value: u32) -> Id {
        self.additions.constant(value)
    }

    /// An operation that gives a number.
    pub fn compute(&mut self, op: Op, operands: &[Id]) -> Id {
        self.additions.value(op, self.uint, operands)
    }

    /// An operation on a value and a literal that gives a number.
    pub fn compute_with(&mut self, op: Op, value: Id, literal: u32) -> Id {
        let literal = self.number(literal);
        self.compute(op, &[value, literal])
    }

    /// `base + index * stride`.
    pub fn step(&mut self, base: Id, index: Id, stride: u32) -> Id {
        let distance = self.compute_with(Op::IMul, index, stride);
        self.compute(Op::IAdd, &[base, distance])
    }

    /// An operation that gives a bool.
    pub fn test(&mut self, op: Op, operands: &[Id]) -> Id {
        self.additions.value(op, self.bool, operands)
    }

    pub fn test_with(&mut self, op: Op, value: Id, literal: u32) -> Id {
        let literal = self.number(literal);
        self.test(op, &[value, literal])
    }

    pub fn and(&mut self, first: Id, second: Id) -> Id {
        self.test(Op::LogicalAnd, &[first, second])
    }

    pub fn not(&mut self, condition: Id) -> Id {
        self.test(Op::LogicalNot, &[condition])
    }

    /// Whether `value` is one of the `len` numbers from `start`.
    pub fn is_within(&mut self, value: Id, start: Id, len: Id) -> Id {
        let distance = self.compute(Op::ISub, &[value, start]);
        self.test(Op::ULessThan, &[distance, len])
    }

    pub fn select(&mut self, condition: Id, then: Id, otherwise: Id) -> Id {
        self.compute(Op::Select, &[condition, then, otherwise])
    }

    /// A number that each invocation has for itself.
    pub fn private(&mut self) -> Id {
        self.additions.variable(StorageClass::Private, self.uint)
    }

    pub fn load(&mut self, pointer: Id) -> Id {
        self.compute(Op::Load, &[pointer])
    }

    pub fn store(&mut self, pointer: Id, value: Id) {
        self.statement(Op::Store, &[pointer, value]);
    }

    pub fn statement(&mut self, op: Op, operands: &[u32]) {
        emit(&mut self.additions.code, op, operands);
    }

    pub fn call(&mut self, function: Id, arguments: &[Id]) {
        self.additions.value(Op::FunctionCall, self.void, &[&[function], arguments].concat());
    }

    /// Only for new functions: a branch in one of the shader's own would change the labels that its phis name.
    pub fn when(&mut self, condition: Id, body: impl FnOnce(&mut Self)) {
        let [then, merge] = [(); 2].map(|()| self.additions.id());
        self.statement(Op::SelectionMerge, &[merge, 0]);
        self.statement(Op::BranchConditional, &[condition, then, merge]);
        self.statement(Op::Label, &[then]);
        body(self);
        self.statement(Op::Branch, &[merge]);
        self.statement(Op::Label, &[merge]);
    }

    /// A new function that takes `N` numbers and returns nothing. It may be made in the middle of another.
    pub fn function<const N: usize>(&mut self, body: impl FnOnce(&mut Self, [Id; N])) -> Id {
        let outer = std::mem::take(&mut self.additions.code);
        let ty = self.additions.plain_type(Op::TypeFunction, &[&[self.void][..], &[self.uint; N]].concat());
        let function = self.additions.value(Op::Function, self.void, &[0, ty]);
        let parameters = [(); N].map(|()| self.compute(Op::FunctionParameter, &[]));
        let label = self.additions.id();
        self.statement(Op::Label, &[label]);
        body(self, parameters);
        self.statement(Op::Return, &[]);
        self.statement(Op::FunctionEnd, &[]);
        self.functions.extend(std::mem::replace(&mut self.additions.code, outer));
        function
    }
}
