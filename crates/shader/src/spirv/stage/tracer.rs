//! Traces a shader's integers back to its built-ins, its constants and its push constants.
//!
//! It does not follow the order of the code: a variable may hold any value that is stored in it anywhere. Whatever has
//! no rule here is unknown.

use rspirv::spirv::{BuiltIn, Decoration, Op, StorageClass};
use rustc_hash::FxHashMap;

use super::affine::{Expression, Value};
use super::blocks::Blocks;
use super::locals::{Locals, Place};
use crate::spirv::constants::Constants;
use crate::spirv::functions::Functions;
use crate::spirv::instruction::{Id, Instruction};

/// Far deeper than an index is worked out, and safe for any thread's stack.
const DEEPEST: usize = 96;
/// In GLSL.std.450, the only set of instructions that a fusable shader has.
const UNSIGNED_MIN: u32 = 38;
/// The first expression.
const UNKNOWN: Value = 0;

/// The test with which each round of a loop begins: `counter < bound`, or `<=`.
#[derive(Clone, Copy)]
pub(super) struct LoopTest {
    pub counter: Id,
    bound: Id,
    is_inclusive: bool,
}

pub(super) struct Tracer<'a> {
    functions: &'a Functions<'a>,
    constants: &'a Constants<'a>,
    blocks: &'a Blocks<'a>,
    locals: Locals<'a>,
    /// By the block that continues the loop, which runs at most once after each test that passes.
    pub tests: FxHashMap<Id, LoopTest>,
    pub expressions: Vec<Expression>,
    /// By id and component. A value is unknown while it is being traced, which ends every circle.
    traced: FxHashMap<(Id, u32), Value>,
    depth: usize,
}

impl<'a> Tracer<'a> {
    pub fn new(functions: &'a Functions<'a>, constants: &'a Constants<'a>, blocks: &'a Blocks<'a>) -> Self {
        let locals = Locals::new(functions, constants);
        let tests =
            functions.list.iter().flat_map(|code| (0..code.len()).filter_map(|at| loop_test(code, at, functions)));
        let expressions = vec![Expression::Unknown];
        let traced = FxHashMap::default();
        Self { functions, constants, blocks, locals, tests: tests.collect(), expressions, traced, depth: 0 }
    }

    /// A component of the vector `id`, or the number `id` itself.
    pub fn trace(&mut self, id: Id, component: u32) -> Value {
        self.once((id, component), |tracer| tracer.expression(id, component))
    }

    fn once(&mut self, key: (Id, u32), trace: impl FnOnce(&mut Self) -> Option<Expression>) -> Value {
        if let Some(&known) = self.traced.get(&key) {
            return known;
        }
        self.traced.insert(key, UNKNOWN);
        self.depth += 1;
        let expression = if self.depth < DEEPEST { trace(self) } else { None };
        self.depth -= 1;
        let value = expression.map_or(UNKNOWN, |expression| self.add(expression));
        self.traced.insert(key, value);
        value
    }

    fn add(&mut self, expression: Expression) -> Value {
        if let Expression::Any(choices) = &expression
            && let [only] = choices[..]
        {
            return only;
        }
        self.expressions.push(expression);
        self.expressions.len() - 1
    }

    fn expression(&mut self, id: Id, component: u32) -> Option<Expression> {
        if let Some(number) = self.constants.components(id).get(component as usize)? {
            return number.word().map(Expression::Constant);
        }
        let instruction = *self.functions.get(id)?;
        let declarations = self.functions.declarations;
        declarations.scalar(declarations.component(instruction.ty)).filter(|it| it.size() == 4 && !it.is_float())?;
        let [first, second, third] = std::array::from_fn(|index| instruction.operand(index));
        let mut binary = |make: fn(Value, Value) -> Expression| {
            Some(make(self.trace(first, component), self.trace(second, component)))
        };
        let choices = match instruction.op? {
            Op::IAdd => return binary(Expression::Add),
            Op::ISub => return binary(Expression::Subtract),
            Op::IMul => return binary(Expression::Multiply),
            Op::ShiftLeftLogical => return binary(Expression::ShiftLeft),
            Op::UDiv => return binary(Expression::Divide),
            Op::ArrayLength => return self.blocks.length(self.functions.chain(first).root),
            Op::Load => return self.load(first, component),
            Op::Phi => {
                let incoming =
                    instruction.operands.as_chunks().0.iter().map(|&[value, block]| (value, component, block));
                return self.assigned(incoming.collect(), |_, other| other == id);
            }
            Op::Bitcast | Op::CopyObject => vec![(first, component)],
            Op::Select => vec![(second, component), (third, component)],
            Op::CompositeExtract if instruction.operands.len() == 2 => vec![(first, second)],
            Op::CompositeConstruct => vec![self.nth_component(instruction.operands, component)?],
            Op::VectorShuffle => {
                vec![self.nth_component(&[first, second], *instruction.tail(2).get(component as usize)?)?]
            }
            Op::FunctionCall => self.locals.passed.get(&first)?.iter().map(|&value| (value, component)).collect(),
            Op::FunctionParameter => self.locals.passed.get(&id)?.iter().map(|&value| (value, component)).collect(),
            _ => return None,
        };
        Some(Expression::Any(choices.into_iter().map(|(id, component)| self.trace(id, component)).collect()))
    }

    /// The part of `parts`, and the component of it, that is the `nth` of all their components.
    fn nth_component(&self, parts: &[Id], mut nth: u32) -> Option<(Id, u32)> {
        for &part in parts {
            let ty = self.functions.declarations.get(self.functions.type_of(part))?;
            let len = if ty.op == Op::TypeVector { ty.operand(1) } else { 1 };
            if nth < len {
                return Some((part, nth));
            }
            nth -= len;
        }
        None
    }

    fn load(&mut self, pointer: Id, component: u32) -> Option<Expression> {
        let chain = self.functions.chain(pointer);
        match self.functions.class_of(pointer)? {
            StorageClass::Input => {
                let built_in =
                    BuiltIn::from_u32(self.functions.declarations.decoration(chain.root, Decoration::BuiltIn)?)?;
                let axis = chain.indices.first().map_or(Some(component), |&it| self.constants.scalar(it)?.word())?;
                Some(Expression::BuiltIn(built_in, axis as usize))
            }
            StorageClass::PushConstant => {
                Some(Expression::Push(self.blocks.fixed_offset(&chain)? + 4 * u64::from(component)))
            }
            _ => {
                // Of a part that is a vector itself, only the first component is followed.
                let place = self.locals.place(pointer).filter(|place| place.component.is_none() || component == 0)?;
                let component = place.component.unwrap_or(component);
                let value = self.once((place.variable, component), |tracer| tracer.variable(place.variable, component));
                Some(Expression::Any(vec![value]))
            }
        }
    }

    fn variable(&mut self, variable: Id, component: u32) -> Option<Expression> {
        let stores = self.locals.stores(variable)?.iter().filter_map(|store| match store.component {
            None => Some((store.value, component, store.block)),
            Some(own) => (own == component).then_some((store.value, 0, store.block)),
        });
        // Only a whole variable is followed as a counter. One that stands for several might be tested for another.
        let is_load = |tracer: &Self, id: Id| {
            tracer.functions.get(id).is_some_and(|load| {
                load.op == Some(Op::Load)
                    && load.operand(0) == variable
                    && tracer.locals.place(variable) == Some(Place { variable, component: None })
            })
        };
        self.assigned(stores.collect(), is_load)
    }

    /// What a variable or a phi can be, given each value, component and block that it is assigned. `is_itself` tells
    /// the ids that are readings of it.
    fn assigned(&mut self, assigned: Vec<(Id, u32, Id)>, is_itself: impl Fn(&Self, Id) -> bool) -> Option<Expression> {
        let mut starts = Vec::new();
        let mut increment = None;
        for (value, component, block) in assigned {
            let sum = self.functions.get(value).filter(|sum| sum.op == Some(Op::IAdd)).map(|sum| sum.operands);
            let step = match sum {
                Some(&[own, step] | &[step, own]) if is_itself(self, own) => Some(step),
                _ => None,
            };
            match (step, self.tests.get(&block).filter(|test| is_itself(self, test.counter))) {
                (Some(step), Some(&test)) if increment.is_none() => increment = Some((step, test)),
                _ => starts.push(self.trace(value, component)),
            }
        }
        let Some((step, LoopTest { bound, is_inclusive, .. })) = increment else {
            return Some(Expression::Any(starts));
        };
        let start = self.add(Expression::Any(starts));
        let (step, limit) = self.clamped(step, is_itself).map_or((step, None), |(stride, limit)| (stride, Some(limit)));
        let limit = limit.map(|limit| self.trace(limit, 0));
        let [step, bound] = [step, bound].map(|id| self.trace(id, 0));
        Some(Expression::Counter { start, step, bound, is_inclusive, limit })
    }

    /// The `stride` and the `limit` of a step of `min(stride, limit - counter)`.
    fn clamped(&self, step: Id, is_counter: impl Fn(&Self, Id) -> bool) -> Option<(Id, Id)> {
        let least = self.functions.get(step).filter(|it| it.op == Some(Op::ExtInst))?;
        let &[_, UNSIGNED_MIN, first, second] = least.operands else { return None };
        [[first, second], [second, first]].into_iter().find_map(|[stride, rest]| {
            let rest = *self.functions.get(rest).filter(|it| it.op == Some(Op::ISub))?;
            is_counter(self, rest.operand(1)).then_some((stride, rest.operand(0)))
        })
    }
}

/// If a loop starts at `code[at]` with a test that leaves it, the block that continues the loop, and the test.
fn loop_test(code: &[Instruction], at: usize, functions: &Functions) -> Option<(Id, LoopTest)> {
    let (Some(Op::LoopMerge), &[merge, continues, ..]) = (code[at].op, code[at].operands) else { return None };
    // The test is in the header, or in the block that the header leads to and that follows it.
    let skipped = match &code[at + 1..] {
        [branch, label, ..] if branch.op == Some(Op::Branch) && branch.operand(0) == label.result => 2,
        _ => 0,
    };
    let branch = code[at + 1 + skipped..]
        .iter()
        .find(|each| each.op.is_some_and(rspirv::grammar::reflect::is_block_terminator))?;
    let (Some(Op::BranchConditional), &[condition, _, otherwise, ..]) = (branch.op, branch.operands) else {
        return None;
    };
    let comparison = functions.get(condition).filter(|_| otherwise == merge)?;
    let is_inclusive = match comparison.op? {
        Op::ULessThan | Op::SLessThan => false,
        Op::ULessThanEqual | Op::SLessThanEqual => true,
        _ => return None,
    };
    let mut counter = comparison.operand(0);
    while let Some(cast) = functions.get(counter).filter(|cast| cast.op == Some(Op::Bitcast)) {
        counter = cast.operand(0);
    }
    Some((continues, LoopTest { counter, bound: comparison.operand(1), is_inclusive }))
}
