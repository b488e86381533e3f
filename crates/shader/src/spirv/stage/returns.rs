//! Finds out whether some invocations of a workgroup may return while others have a barrier ahead.
//!
//! Devices put up with that at the end of a shader, but in a fused one the first would go on to the next stage's barrier.
//! A return is harmless behind a function's last barrier, and where the whole workgroup has taken the same branches.

use rspirv::spirv::{BuiltIn, Decoration, Op, StorageClass};
use rustc_hash::FxHashSet;

use crate::spirv::Analysis;
use crate::spirv::declarations::Variable;
use crate::spirv::functions::{Functions, is_chain};
use crate::spirv::instruction::{Id, Instruction};

pub(super) fn before_barrier(analysis: &Analysis, functions: &Functions) -> bool {
    let variables = analysis.declarations.variables.iter().filter(|variable| is_uniform(variable, analysis));
    let mut uniform = Uniform { functions, ids: variables.map(|variable| variable.id).collect() };
    let mut waiting = FxHashSet::default();
    for code in &functions.list {
        let is_in_order = is_in_order(code);
        let together = if is_in_order { uniform.follow(code) } else { 0 };
        let waits = |each: &Instruction| match each.op {
            Some(Op::FunctionCall) => waiting.contains(&each.operand(0)),
            op => op == Some(Op::ControlBarrier),
        };
        let Some(last_barrier) = code.iter().rposition(waits) else { continue };
        let behind_barriers = if is_in_order { end_of_loops_around(code, last_barrier) } else { code.len() };
        let is_return = |each: &&Instruction| matches!(each.op, Some(Op::Return | Op::ReturnValue));
        let has_several = code.iter().filter(is_return).count() > 1;
        if has_several && code[..behind_barriers].iter().skip(together).any(|each| is_return(&each)) {
            return true;
        }
        waiting.insert(code[0].result);
    }
    false
}

/// Whether a global variable holds the same for the whole workgroup.
fn is_uniform(variable: &Variable, Analysis { declarations, usage, .. }: &Analysis) -> bool {
    let built_in = declarations.decoration(variable.id, Decoration::BuiltIn).and_then(BuiltIn::from_u32);
    match variable.class {
        StorageClass::Input => matches!(built_in, Some(BuiltIn::WorkgroupId | BuiltIn::NumWorkgroups)),
        StorageClass::PushConstant | StorageClass::Uniform | StorageClass::StorageBuffer => !usage.writes(variable.id),
        _ => false,
    }
}

/// Whether every branch leads forwards, or else to the start of a loop, as compilers write them.
fn is_in_order(code: &[Instruction]) -> bool {
    let mut behind = FxHashSet::default();
    let mut block = 0;
    code.iter().all(|each| {
        match each.op {
            Some(Op::Label) => {
                block = each.result;
                behind.insert(block);
            }
            Some(Op::LoopMerge) => _ = behind.remove(&block),
            Some(Op::Branch | Op::BranchConditional | Op::Switch) => {
                return !each.id_positions().any(|position| behind.contains(&each.operands[position]));
            }
            _ => {}
        }
        true
    })
}

/// Where the outermost loop around `position` ends, or else that position.
fn end_of_loops_around(code: &[Instruction], position: usize) -> usize {
    let loops = code[..position].iter().filter(|each| each.op == Some(Op::LoopMerge));
    let merges: FxHashSet<_> = loops.map(|each| each.operand(0)).collect();
    code.iter().rposition(|each| merges.contains(&each.result)).map_or(position, |end| end.max(position))
}

/// The values, variables and functions that are known to give the same for the whole workgroup.
struct Uniform<'a> {
    functions: &'a Functions<'a>,
    ids: FxHashSet<Id>,
}

impl Uniform<'_> {
    /// Goes through a function up to its first loop, or its first branch that may split the workgroup, and says where.
    fn follow(&mut self, code: &[Instruction]) -> usize {
        let mut returns_uniform = true;
        for (position, each) in code.iter().enumerate() {
            let are_uniform = each.value_operands().all(|id| self.has(id));
            let is_uniform = match each.op.unwrap_or(Op::Nop) {
                Op::LoopMerge => return position,
                Op::BranchConditional | Op::Switch if !self.has(each.operand(0)) => return position,
                Op::ReturnValue => {
                    returns_uniform &= are_uniform;
                    continue;
                }
                Op::Store if are_uniform => continue,
                Op::Variable | Op::ArrayLength => true,
                Op::Load => are_uniform && self.has(self.functions.chain(each.operand(0)).root),
                Op::Phi | Op::CompositeExtract | Op::CompositeConstruct | Op::VectorShuffle => are_uniform,
                op if is_chain(each) || (Op::ConvertFToU..=Op::BitCount).contains(&op) => are_uniform,
                op => {
                    // It may change what it has a pointer to.
                    let pointers = each.value_operands().filter(|&id| self.functions.class_of(id).is_some());
                    for pointer in pointers {
                        self.ids.remove(&self.functions.chain(pointer).root);
                    }
                    // A function is known by its id, which is the first operand of a call.
                    matches!(op, Op::FunctionCall | Op::ExtInst) && are_uniform
                }
            };
            self.ids.extend(is_uniform.then_some(each.result));
        }
        self.ids.extend(returns_uniform.then_some(code[0].result));
        code.len()
    }

    fn has(&self, id: Id) -> bool {
        match self.functions.get(id) {
            Some(label) if label.op == Some(Op::Label) => true,
            None if !self.functions.globals.contains_key(&id) => true,
            _ => self.ids.contains(&id),
        }
    }
}
