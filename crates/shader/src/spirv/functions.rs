//! The code that an entry point can reach, with the type of each value and the origin of each pointer.

use rspirv::spirv::{Op, StorageClass};
use rustc_hash::{FxHashMap, FxHashSet};

use super::declarations::Variable;
use super::instruction::{Id, Instruction, instructions};
use super::{Analysis, Declarations};

pub(super) struct Functions<'a> {
    pub declarations: &'a Declarations,
    /// Each from its `OpFunction` to its end, with no debug instructions. One comes before all that call it, so the
    /// entry point is the last.
    pub list: Vec<Vec<Instruction<'a>>>,
    pub globals: FxHashMap<Id, &'a Variable>,
    results: FxHashMap<Id, Instruction<'a>>,
}

/// A pointer, as the variable or parameter that it points into, and the indices that lead there.
pub(super) struct Chain {
    pub root: Id,
    pub indices: Vec<Id>,
}

impl<'a> Functions<'a> {
    pub fn new(Analysis { words, declarations, entry_point, .. }: &'a Analysis) -> Self {
        let is_debug = |each: &Instruction| match each.op {
            Some(Op::ExtInst) => declarations.non_semantic_sets.contains(&each.operand(0)),
            op => matches!(op, Some(Op::Line | Op::NoLine | Op::Nop)),
        };
        let code = instructions(words).skip_while(|each| each.op != Some(Op::Function)).filter(|each| !is_debug(each));
        let code: Vec<_> = code.collect();
        let bodies = code.split_inclusive(|each| each.op == Some(Op::FunctionEnd));
        let bodies: FxHashMap<_, _> = bodies.map(|body| (body[0].result, body)).collect();

        // A function is listed when the search comes back to it, which is after its callees. Vulkan has no recursion.
        let mut list = Vec::new();
        let mut seen = FxHashSet::default();
        let mut pending = vec![(entry_point.function, false)];
        while let Some((id, is_back)) = pending.pop() {
            let Some(body) = bodies.get(&id) else { continue };
            if is_back {
                list.push(body.to_vec());
            } else if seen.insert(id) {
                pending.push((id, true));
                let calls = body.iter().filter(|each| each.op == Some(Op::FunctionCall));
                pending.extend(calls.map(|call| (call.operand(0), false)));
            }
        }
        let results = list.iter().flatten().filter(|each| each.result != 0).map(|each| (each.result, *each)).collect();
        let globals = declarations.variables.iter().map(|variable| (variable.id, variable)).collect();
        Self { declarations, list, globals, results }
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction<'a>> {
        self.list.iter().flatten()
    }

    /// The instruction in a function that gives `id`.
    pub fn get(&self, id: Id) -> Option<&Instruction<'a>> {
        self.results.get(&id)
    }

    /// The type of a value or a constant, or else 0.
    pub fn type_of(&self, id: Id) -> Id {
        self.get(id).map(|value| value.ty).or_else(|| Some(self.declarations.get(id)?.ty)).unwrap_or(0)
    }

    /// Where `id` points, if it is a pointer.
    pub fn class_of(&self, id: Id) -> Option<StorageClass> {
        self.globals.get(&id).map(|variable| variable.class).or(self.declarations.storage_class(self.type_of(id)))
    }

    /// The type that a pointer points to.
    pub fn pointee(&self, pointer: Id) -> Id {
        let of_type = || self.declarations.get(self.type_of(pointer)).map_or(0, |ty| ty.operand(1));
        self.globals.get(&pointer).map_or_else(of_type, |variable| variable.ty)
    }

    pub fn chain(&self, mut pointer: Id) -> Chain {
        let mut indices = Vec::new();
        while let Some(step) = self.get(pointer).filter(|step| is_chain(step)) {
            indices.extend(step.tail(1).iter().rev());
            pointer = step.operand(0);
        }
        indices.reverse();
        Chain { root: pointer, indices }
    }
}

/// Whether its result, if that is a pointer, points into its first operand.
pub(super) fn is_chain(instruction: &Instruction) -> bool {
    matches!(instruction.op, Some(Op::AccessChain | Op::InBoundsAccessChain | Op::CopyObject))
}
