//! What must be known of a whole shader before any of its accesses is checked.
//!
//! Wherever a shader does something that the checks cannot follow, they are weakened, so that they raise no false alarm.

use rspirv::spirv::{Decoration, Op, Scope, StorageClass};
use rustc_hash::{FxHashMap, FxHashSet};

use super::places::{Places, SHARED_SCALAR_BYTES};
use crate::sites::Action;
use crate::spirv::functions::is_chain;
use crate::spirv::instruction::{Id, Instruction};
use crate::{BindingKind, Interface};

/// A variable that is bound to descriptors.
#[derive(Clone, Copy)]
pub(super) struct Bound {
    /// Its descriptors among all of the pipeline's.
    pub first: u32,
    pub count: u32,
    pub is_storage: bool,
    /// How many coordinates a texel has, or 0 if it has no texels.
    pub axes: u32,
    pub is_written: bool,
    /// Whether atomics may order its accesses, which stamps cannot show.
    pub is_ordered_by_atomics: bool,
}

#[derive(Default)]
pub(super) struct Survey {
    pub bound: FxHashMap<Id, Bound>,
    /// The first cell of each shared variable that is accessed, and the cells of all.
    pub shared: FxHashMap<Id, u32>,
    pub shared_cells: u32,
    /// The variables that may be written in a way that is not checked.
    pub written_unseen: FxHashSet<Id>,
    /// The size of the smallest number in a buffer that is accessed, up to 4.
    pub cell_bytes: u32,
    pub has_subgroup_barriers: bool,
    pub has_atomics: bool,
    /// How many descriptors there are.
    pub descriptors: u32,
}

impl Survey {
    /// `counts` has the number of descriptors of each binding that is used.
    pub fn new(places: &Places, interface: &Interface, counts: &[u32], has_memory_model: bool) -> Self {
        let mut survey = Self { cell_bytes: 4, ..Self::default() };
        let functions = places.functions;
        survey.has_atomics = functions.instructions().any(|it| action(places, it).is_some_and(Action::is_atomic));
        survey.find_bindings(places, interface, counts, has_memory_model);
        for each in functions.instructions().filter(|each| !is_chain(each) && each.op != Some(Op::ArrayLength)) {
            survey.has_subgroup_barriers |= is_barrier(places, each, Scope::Subgroup);
            let place = action(places, each).and_then(|_| places.locate(each.operand(0)));
            let unfollowed = each.value_operands().skip(place.is_some().into());
            let pointers = unfollowed.filter(|id| functions.class_of(*id).is_some());
            survey.written_unseen.extend(pointers.map(|pointer| functions.chain(pointer).root));

            let Some(place) = place else { continue };
            if places.is_address(place.root) || survey.bound.get(&place.root).is_some_and(|bound| bound.is_storage) {
                let sizes = place.parts.iter().map(|part| part.scalar_bytes.max(1));
                survey.cell_bytes = sizes.fold(survey.cell_bytes, u32::min);
            } else {
                survey.add_if_shared(places, place.root);
            }
        }
        survey
    }

    fn find_bindings(&mut self, places: &Places, interface: &Interface, counts: &[u32], has_memory_model: bool) {
        let declarations = places.functions.declarations;
        for (binding, &count) in interface.bindings.iter().filter(|binding| binding.used).zip(counts) {
            for variable in &declarations.variables {
                let decoration = |decoration| declarations.decoration(variable.id, decoration);
                let set = decoration(Decoration::DescriptorSet).unwrap_or(0);
                if (set, decoration(Decoration::Binding)) != (binding.set, Some(binding.binding)) {
                    continue;
                }
                let is_coherent = has_memory_model
                    || declarations.is_qualified(variable, Decoration::Coherent)
                    || declarations.is_qualified(variable, Decoration::Volatile);
                let bound = Bound {
                    first: self.descriptors,
                    count,
                    is_storage: matches!(binding.kind, BindingKind::Storage(_)),
                    axes: binding.kind.image().map_or(0, |image| image.dimensions + u32::from(image.arrayed)),
                    is_written: binding.writes,
                    is_ordered_by_atomics: self.has_atomics && is_coherent,
                };
                self.bound.insert(variable.id, bound);
            }
            self.descriptors += count;
        }
    }

    fn add_if_shared(&mut self, places: &Places, id: Id) {
        let Some(variable) = places.functions.globals.get(&id) else { return };
        // Shared blocks overlap each other.
        let is_block = places.functions.declarations.decoration(variable.ty, Decoration::Block).is_some();
        if variable.class != StorageClass::Workgroup || is_block || self.shared.contains_key(&id) {
            return;
        }
        self.shared.insert(id, self.shared_cells);
        self.shared_cells = self.shared_cells.saturating_add(places.shared_size(variable.ty) / SHARED_SCALAR_BYTES);
        if variable.initializer.is_some() {
            self.written_unseen.insert(id);
        }
    }
}

pub(super) fn is_barrier(places: &Places, instruction: &Instruction, scope: Scope) -> bool {
    instruction.op == Some(Op::ControlBarrier) && places.constant(instruction.operand(0)) == Some(scope as u32)
}

/// What `instruction` does to the memory at its first operand, if it is a load, a store or an atomic.
pub(super) fn action(places: &Places, instruction: &Instruction) -> Option<Action> {
    use Op::*;
    Some(match instruction.op? {
        Load => Action::Read,
        Store => Action::Write,
        AtomicLoad => Action::AtomicRead,
        AtomicStore | AtomicExchange => Action::AtomicWrite,
        AtomicAnd if places.constant(instruction.operand(3)) == Some(0) => Action::AtomicWrite,
        AtomicFAddEXT | AtomicFMinEXT | AtomicFMaxEXT => Action::AtomicUpdate,
        op if (AtomicCompareExchange..=AtomicXor).contains(&op) => Action::AtomicUpdate,
        _ => return None,
    })
}
