//! The fused module, as far as it is not code: its types and constants, its variables and its preamble.
//!
//! Types and constants that are alike in several shaders are declared once.

use std::collections::BTreeSet;

use rspirv::spirv::{
    AddressingModel, Capability, Decoration, ExecutionMode, ExecutionModel, MAGIC_NUMBER, MemoryModel, Op, StorageClass,
};
use rustc_hash::FxHashMap;
use tickgraph_plan::DescriptorKind;
use tickgraph_plan::recipe::Recipe;

use crate::spirv::additions::{Additions, emit, string};
use crate::spirv::instruction::Id;

/// The version of Vulkan 1.2, which every device has.
const SPIRV_1_5: u32 = 0x0001_0500;

/// A decoration without its target: its instruction, and the operands that follow the target.
pub(super) type Annotation = (Op, Vec<u32>);

pub(super) struct Linker<'a> {
    pub additions: Additions<'a>,
    pub recipe: &'a Recipe,
    /// Whether the module is on the Vulkan memory model.
    pub has_memory_model: bool,
    /// For each slot, whether its accesses must reach other workgroups.
    pub is_coherent: Vec<bool>,
    pub version: u32,
    pub capabilities: BTreeSet<u32>,
    pub extensions: BTreeSet<String>,
    instruction_sets: Vec<(String, Id)>,
    declared: FxHashMap<(Op, Id, Vec<u32>, Vec<Annotation>), Id>,
    /// The slot, the type and the id of each variable that stands for a slot.
    slot_variables: Vec<(u32, Id, Id)>,
    /// By slot, for those that are kept in shared memory.
    shared_variables: FxHashMap<u32, Id>,
}

impl<'a> Linker<'a> {
    pub fn new(additions: Additions<'a>, recipe: &'a Recipe, has_memory_model: bool, is_coherent: Vec<bool>) -> Self {
        let (capabilities, extensions, instruction_sets, declared, slot_variables, shared_variables) =
            Default::default();
        Self {
            additions,
            recipe,
            has_memory_model,
            is_coherent,
            version: SPIRV_1_5,
            capabilities,
            extensions,
            instruction_sets,
            declared,
            slot_variables,
            shared_variables,
        }
    }

    /// A type, or a constant of the type `ty`.
    pub fn declare(&mut self, op: Op, ty: Id, operands: &[u32], annotations: Vec<Annotation>) -> Id {
        if ty == 0 && annotations.is_empty() {
            return self.additions.plain_type(op, operands);
        }
        let key = (op, ty, operands.to_vec(), annotations);
        if let Some(&known) = self.declared.get(&key) {
            return known;
        }
        let id = self.additions.id();
        let head = if ty == 0 { &[id][..] } else { &[ty, id] };
        emit(&mut self.additions.globals, op, &[head, operands].concat());
        self.annotate(id, &key.3);
        self.declared.insert(key, id);
        id
    }

    pub fn annotate(&mut self, target: Id, annotations: &[Annotation]) {
        for (op, operands) in annotations {
            emit(&mut self.additions.decorations, *op, &[&[target], &operands[..]].concat());
        }
    }

    pub fn instruction_set(&mut self, name: String) -> Id {
        if let Some((_, known)) = self.instruction_sets.iter().find(|(other, _)| *other == name) {
            return *known;
        }
        let id = self.additions.id();
        self.instruction_sets.push((name, id));
        id
    }

    pub fn bool(&mut self) -> Id {
        self.additions.plain_type(Op::TypeBool, &[])
    }

    pub fn null(&mut self, ty: Id) -> Id {
        self.declare(Op::ConstantNull, ty, &[], Vec::new())
    }

    /// `uint`, or a vector of so many.
    pub fn words(&mut self, count: u32) -> Id {
        if count == 1 { self.additions.uint() } else { self.additions.uvec(count) }
    }

    /// The shared variable that holds the `words` of `slot`.
    pub fn shared_variable(&mut self, slot: u32, words: u32) -> Id {
        let ty = self.words(words);
        *self.shared_variables.entry(slot).or_insert_with(|| self.additions.variable(StorageClass::Workgroup, ty))
    }

    /// `buffer { uint words[]; }`, as a shader would declare it.
    pub fn block_of_words(&mut self) -> Id {
        let uint = self.additions.uint();
        let stride = (Op::Decorate, vec![Decoration::ArrayStride as u32, 4]);
        let words = self.declare(Op::TypeRuntimeArray, 0, &[uint], vec![stride]);
        let block = (Op::Decorate, vec![Decoration::Block as u32]);
        let offset = (Op::MemberDecorate, vec![0, Decoration::Offset as u32, 0]);
        self.declare(Op::TypeStruct, 0, &[words], vec![block, offset])
    }

    pub fn class_of(&self, slot: u32) -> StorageClass {
        let slot = &self.recipe.slots[slot as usize];
        match slot.kind {
            _ if slot.variable.is_some() => StorageClass::Private,
            DescriptorKind::Storage => StorageClass::StorageBuffer,
            DescriptorKind::Uniform => StorageClass::Uniform,
            _ => StorageClass::UniformConstant,
        }
    }

    /// The one variable through which all stages see `slot` as `ty`.
    pub fn slot_variable(&mut self, slot: u32, ty: Id) -> Id {
        if let Some(&(.., known)) = self.slot_variables.iter().find(|known| (known.0, known.1) == (slot, ty)) {
            return known;
        }
        let variable = self.additions.variable(self.class_of(slot), ty);
        self.slot_variables.push((slot, ty, variable));
        variable
    }

    pub fn bind(&mut self, variable: Id, binding: u32) {
        self.additions.decorate(variable, Decoration::DescriptorSet, &[0]);
        self.additions.decorate(variable, Decoration::Binding, &[binding]);
    }

    /// The whole module, whose entry point is `main`.
    pub fn finish(mut self, main: Id) -> Vec<u32> {
        self.decorate_slots();
        if self.has_memory_model {
            self.capabilities.insert(Capability::VulkanMemoryModel as u32);
            self.capabilities.insert(Capability::VulkanMemoryModelDeviceScope as u32);
        }
        let Additions { bound, decorations, globals, code, variables, .. } = self.additions;
        let mut module = vec![MAGIC_NUMBER, self.version, 0, bound, 0];
        for capability in self.capabilities {
            emit(&mut module, Op::Capability, &[capability]);
        }
        for extension in self.extensions {
            emit(&mut module, Op::Extension, &string(&extension));
        }
        for (name, id) in self.instruction_sets {
            emit(&mut module, Op::ExtInstImport, &[vec![id], string(&name)].concat());
        }
        let model = if self.has_memory_model { MemoryModel::Vulkan } else { MemoryModel::GLSL450 };
        emit(&mut module, Op::MemoryModel, &[AddressingModel::Logical as u32, model as u32]);
        let listed = variables.into_iter().map(|(id, _)| id).collect();
        emit(
            &mut module,
            Op::EntryPoint,
            &[vec![ExecutionModel::GLCompute as u32, main], string("main"), listed].concat(),
        );
        emit(&mut module, Op::ExecutionMode, &[main, ExecutionMode::LocalSize as u32, self.recipe.local_size, 1, 1]);
        [module, decorations, globals, code].concat()
    }

    /// The shaders' own qualifiers were dropped, since they held for one stage only.
    fn decorate_slots(&mut self) {
        for (number, _, variable) in self.slot_variables.clone() {
            let slot = self.recipe.slots[number as usize];
            if slot.variable.is_some() {
                continue;
            }
            self.bind(variable, number);
            let may_change = slot.writes || slot.overlaps;
            let has_twin = self.slot_variables.iter().filter(|other| other.0 == number).count() > 1;
            let is_aliased = slot.overlaps || (slot.writes && has_twin);
            let is_coherent = self.is_coherent[number as usize] || (may_change && self.recipe.has_barriers());
            let decorations = [
                (Decoration::Aliased, is_aliased),
                (Decoration::Restrict, !is_aliased),
                (Decoration::NonWritable, !slot.writes && (!may_change || slot.kind == DescriptorKind::Image)),
                (Decoration::NonReadable, !slot.reads && slot.kind == DescriptorKind::Image),
                (Decoration::Coherent, is_coherent && !self.has_memory_model),
            ];
            for (decoration, applies) in decorations {
                if applies && slot.kind != DescriptorKind::Uniform {
                    self.additions.decorate(variable, decoration, &[]);
                }
            }
        }
    }
}
