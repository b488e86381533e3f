//! Pins a shader's float arithmetic, so that it rounds the same in every pipeline that it is part of.
//!
//! Unless a float is `precise`, a driver may contract and reorder its arithmetic, and does so differently as the code
//! around it changes. Results would then depend on when a fused pipeline arrives. So every operation is made `precise`,
//! after the contraction that speed needs has been done here, by a fixed rule.

use rspirv::spirv::{Decoration, GlslStd450Op, Op};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Analysis;
use super::additions::{Additions, copy, emit, follows_names, string};
use super::instruction::{BOUND, HEADER_WORDS, Id, Instruction, instructions};

const STANDARD_SET: &str = "GLSL.std.450";

struct Pinner<'a> {
    analysis: &'a Analysis,
    additions: Additions<'a>,
    standard_set: Id,
    /// The instruction that gives each value, and those of them that were free to change.
    values: FxHashMap<Id, Instruction<'a>>,
    free: FxHashSet<Id>,
}

/// The pinned module; `None` if it has no float arithmetic that is not `precise`. Unless `contracts`, no product joins
/// a sum.
pub(crate) fn pin(analysis: &Analysis, contracts: bool) -> Option<Vec<u32>> {
    let all: Vec<_> = instructions(&analysis.words).collect();
    let (preamble, code) = all.split_at(all.iter().take_while(|each| each.op != Some(Op::Function)).count());
    let free: FxHashSet<_> = code.iter().filter(|each| is_free(analysis, each)).map(|each| each.result).collect();
    if free.is_empty() {
        return None;
    }

    let mut additions = Additions::new(&analysis.declarations, analysis.words[BOUND]);
    let import = preamble.iter().find(|each| each.op == Some(Op::ExtInstImport) && each.string(0) == STANDARD_SET);
    let standard_set = import.map_or_else(|| additions.id(), |import| import.result);
    let values = all.iter().filter(|each| each.ty != 0).map(|each| (each.result, *each)).collect();
    let mut pinner = Pinner { analysis, additions, standard_set, values, free };
    for each in code {
        let is_free = pinner.free.contains(&each.result);
        if is_free {
            pinner.additions.decorate(each.result, Decoration::NoContraction, &[]);
        }
        match (is_free && contracts).then(|| pinner.contracted(each)).flatten() {
            Some(factors_and_term) => pinner.multiply_add(each.ty, each.result, factors_and_term),
            None => copy(each, each.operands, &mut pinner.additions.code),
        }
    }

    let Additions { bound, mut decorations, mut code, .. } = pinner.additions;
    let mut module = analysis.words[..HEADER_WORDS].to_vec();
    module[BOUND] = bound;
    for each in preamble {
        if each.op == Some(Op::MemoryModel) && import.is_none() {
            emit(&mut module, Op::ExtInstImport, &[vec![standard_set], string(STANDARD_SET)].concat());
        }
        if each.op.is_some_and(follows_names) {
            module.append(&mut decorations);
        }
        copy(each, each.operands, &mut module);
    }
    module.append(&mut code);
    Some(module)
}

/// Whether it is float arithmetic that a driver may change.
fn is_free(Analysis { declarations, .. }: &Analysis, instruction: &Instruction) -> bool {
    use Op::*;
    let is_arithmetic = match instruction.op {
        Some(ExtInst) => !declarations.non_semantic_sets.contains(&instruction.operand(0)),
        Some(FNegate | FAdd | FSub | FMul | FDiv | FRem | FMod | FConvert) => true,
        op => op.is_some_and(|op| (VectorTimesScalar..=Dot).contains(&op)),
    };
    let column = declarations.get(instruction.ty).filter(|ty| ty.op == TypeMatrix).map(|matrix| matrix.operand(0));
    let scalar = declarations.scalar(declarations.component(column.unwrap_or(instruction.ty)));
    is_arithmetic
        && scalar.is_some_and(|scalar| scalar.is_float())
        && declarations.decoration(instruction.result, Decoration::NoContraction).is_none()
}

impl Pinner<'_> {
    /// The operands of a multiply-add that can stand for `instruction`, with the code that they need added.
    fn contracted(&mut self, instruction: &Instruction) -> Option<[Id; 3]> {
        let (ty, first, second) = (instruction.ty, instruction.operand(0), instruction.operand(1));
        match instruction.op? {
            Op::FAdd => match self.factors(second) {
                Some([a, b]) => Some([a, b, first]),
                None => self.factors(first).map(|[a, b]| [a, b, second]),
            },
            Op::FSub => match self.factors(second) {
                Some([a, b]) => Some([self.precise(Op::FNegate, ty, &[a]), b, first]),
                None => self.factors(first).map(|[a, b]| [a, b, self.precise(Op::FNegate, ty, &[second])]),
            },
            Op::Dot => {
                let last = self.len(self.values.get(&first)?.ty)?.checked_sub(1)?;
                let pair = |pinner: &mut Self, nth| {
                    [first, second].map(|vector| pinner.additions.value(Op::CompositeExtract, ty, &[vector, nth]))
                };
                let product = pair(self, 0);
                let mut sum = self.precise(Op::FMul, ty, &product);
                for nth in 1..last {
                    let [a, b] = pair(self, nth);
                    sum = self.precise(Op::ExtInst, ty, &[self.standard_set, GlslStd450Op::Fma as u32, a, b, sum]);
                }
                let [a, b] = pair(self, last);
                Some([a, b, sum])
            }
            _ => None,
        }
    }

    /// The factors of `value`, both of its own type, if it is a product that was free to change.
    fn factors(&mut self, value: Id) -> Option<[Id; 2]> {
        let product = *self.values.get(&value).filter(|_| self.free.contains(&value))?;
        let [first, second] = [0, 1].map(|index| product.operand(index));
        match product.op? {
            Op::FMul => Some([first, second]),
            Op::VectorTimesScalar => {
                let components = vec![second; self.len(product.ty)? as usize];
                Some([first, self.additions.value(Op::CompositeConstruct, product.ty, &components)])
            }
            _ => None,
        }
    }

    fn len(&self, vector: Id) -> Option<u32> {
        self.analysis.declarations.get(vector).filter(|ty| ty.op == Op::TypeVector).map(|ty| ty.operand(1))
    }

    fn precise(&mut self, op: Op, ty: Id, operands: &[u32]) -> Id {
        let value = self.additions.value(op, ty, operands);
        self.additions.decorate(value, Decoration::NoContraction, &[]);
        value
    }

    fn multiply_add(&mut self, ty: Id, result: Id, [a, b, term]: [Id; 3]) {
        let operands = [ty, result, self.standard_set, GlslStd450Op::Fma as u32, a, b, term];
        emit(&mut self.additions.code, Op::ExtInst, &operands);
    }
}
