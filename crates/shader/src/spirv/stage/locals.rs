//! What is stored in each local and private variable, anywhere in the code.
//!
//! A variable that is passed by pointer counts as one with the parameter, and so with all that are passed there.

use rspirv::spirv::{Op, StorageClass};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::spirv::constants::Constants;
use crate::spirv::functions::{Functions, is_chain};
use crate::spirv::instruction::{Id, Instruction};

/// A variable, or one component of it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Place {
    pub variable: Id,
    pub component: Option<u32>,
}

/// A value that is stored, and the block that stores it.
#[derive(Clone, Copy)]
pub(super) struct Store {
    pub component: Option<u32>,
    pub value: Id,
    pub block: Id,
}

pub(super) struct Locals<'a> {
    functions: &'a Functions<'a>,
    constants: &'a Constants<'a>,
    /// Leads from a variable or a parameter towards the one that stands for it.
    same_as: FxHashMap<Id, Id>,
    stores: FxHashMap<Id, Vec<Store>>,
    /// Variables that may change in other ways.
    lost: FxHashSet<Id>,
    /// The values that each parameter is given, and that each function returns.
    pub passed: FxHashMap<Id, Vec<Id>>,
}

impl<'a> Locals<'a> {
    pub fn new(functions: &'a Functions<'a>, constants: &'a Constants<'a>) -> Self {
        let (same_as, stores, lost, passed) = Default::default();
        let mut locals = Self { functions, constants, same_as, stores, lost, passed };
        let arguments = locals.arguments();
        for &(parameter, argument) in &arguments {
            locals.passed.entry(parameter).or_default().push(argument);
            let [from, to] = [functions.chain(argument).root, parameter].map(|id| locals.representative(id));
            if locals.is_local(parameter) && from != to {
                locals.same_as.insert(from, to);
            }
        }
        for (parameter, argument) in arguments {
            if !functions.chain(argument).indices.is_empty() {
                locals.lose(parameter);
            }
        }
        for variable in &functions.declarations.variables {
            locals.store(variable.id, variable.initializer.unwrap_or(0), 0);
        }
        for function in &functions.list {
            let mut block = 0;
            for instruction in function {
                match instruction.op {
                    Some(Op::Label) => block = instruction.result,
                    _ => locals.note(instruction, function[0].result, block),
                }
            }
        }
        locals
    }

    /// What a pointer points to, if that is a variable or a fixed component of one.
    pub fn place(&self, pointer: Id) -> Option<Place> {
        let chain = self.functions.chain(pointer);
        let component = match chain.indices[..] {
            [] => None,
            [index] => Some(self.constants.scalar(index)?.word()?),
            _ => return None,
        };
        self.is_local(pointer).then(|| Place { variable: self.representative(chain.root), component })
    }

    /// All that is stored in a variable; `None` if that is not known.
    pub fn stores(&self, variable: Id) -> Option<&[Store]> {
        self.stores.get(&variable).filter(|_| !self.lost.contains(&variable)).map(Vec::as_slice)
    }

    /// Each parameter with each of its arguments.
    fn arguments(&self) -> Vec<(Id, Id)> {
        let bodies: FxHashMap<_, _> = self.functions.list.iter().map(|body| (body[0].result, &body[1..])).collect();
        let calls = self.functions.instructions().filter(|each| each.op == Some(Op::FunctionCall));
        let pairs = calls.flat_map(|call| {
            let parameters = bodies.get(&call.operand(0)).copied().unwrap_or_default();
            parameters.iter().map(|parameter| parameter.result).zip(call.tail(1).iter().copied())
        });
        pairs.collect()
    }

    fn note(&mut self, instruction: &Instruction, function: Id, block: Id) {
        match instruction.op {
            Some(Op::Variable) => self.store(instruction.result, instruction.operand(1), block),
            Some(Op::Store) => self.store(instruction.operand(0), instruction.operand(1), block),
            Some(Op::ReturnValue) => self.passed.entry(function).or_default().push(instruction.operand(0)),
            Some(Op::Load | Op::FunctionCall) => {}
            _ if is_chain(instruction) => {}
            _ => {
                for operand in instruction.value_operands() {
                    self.lose(operand);
                }
            }
        }
    }

    /// A `value` of 0 stands for a variable's missing initializer.
    fn store(&mut self, pointer: Id, value: Id, block: Id) {
        match self.place(pointer) {
            Some(_) if value == 0 => {}
            Some(Place { variable, component }) => {
                self.stores.entry(variable).or_default().push(Store { component, value, block });
            }
            None => self.lose(pointer),
        }
    }

    fn lose(&mut self, pointer: Id) {
        if self.is_local(pointer) {
            self.lost.insert(self.representative(self.functions.chain(pointer).root));
        }
    }

    fn is_local(&self, pointer: Id) -> bool {
        matches!(self.functions.class_of(pointer), Some(StorageClass::Function | StorageClass::Private))
    }

    fn representative(&self, mut id: Id) -> Id {
        while let Some(&next) = self.same_as.get(&id) {
            id = next;
        }
        id
    }
}
