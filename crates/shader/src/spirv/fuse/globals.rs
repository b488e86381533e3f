//! Brings a shader's types, constants and variables into the fused module, for one call of it.
//!
//! Its specialization constants become constants. Its buffers become the group's slots, and its built-ins become private
//! variables. Its private and shared variables stay its own.

use rspirv::spirv::{Decoration, Op, StorageClass};
use rustc_hash::FxHashMap;
use tickgraph_plan::recipe::Call;

use super::linker::{Annotation, Linker};
use crate::Interface;
use crate::spirv::Analysis;
use crate::spirv::declarations::Variable;
use crate::spirv::instruction::{Id, Instruction, instructions};
use crate::spirv::stage::binding_of;

/// What stands for a variable through which the shader reaches the outside.
#[derive(Clone, Copy)]
pub(super) enum Root {
    /// This variable, for the buffer in this slot.
    Slot(u32, Id),
    /// A row of the group's constants.
    Push,
    /// This private variable, for a built-in.
    BuiltIn(Id),
}

#[derive(Default)]
pub(super) struct Globals {
    /// From the shader's ids to the fused module's.
    ids: FxHashMap<Id, Id>,
    annotations: FxHashMap<Id, Vec<Annotation>>,
    pub roots: FxHashMap<Id, Root>,
    /// The built-in, the type and the variable of each built-in that it uses.
    pub built_ins: Vec<(u32, Id, Id)>,
    /// Each private variable that has an initializer, with that.
    pub initializers: Vec<(Id, Id)>,
    /// The type of its push constants, if it uses them.
    pub push: Option<Id>,
}

impl Globals {
    pub fn import(linker: &mut Linker, analysis: &Analysis, interface: &Interface, call: &Call) -> Self {
        let Analysis { words, declarations, usage, .. } = analysis;
        let used = || declarations.variables.iter().filter(|variable| usage.used(variable.id));
        let push_block = used().find(|variable| variable.class == StorageClass::PushConstant).map(|push| push.ty);
        let mut globals = Self::default();
        linker.version = linker.version.max(words[1]);
        for each in instructions(words).take_while(|each| each.op != Some(Op::Function)) {
            match each.op.unwrap_or(Op::Nop) {
                Op::Capability => _ = linker.capabilities.insert(each.operand(0)),
                Op::Extension if is_needed(&each.string(0)) => _ = linker.extensions.insert(each.string(0)),
                Op::ExtInstImport if !declarations.non_semantic_sets.contains(&each.result) => {
                    globals.ids.insert(each.result, linker.instruction_set(each.string(0)));
                }
                op @ (Op::Decorate | Op::MemberDecorate) => {
                    let kept = annotation(op, &each, push_block == Some(each.operand(0)));
                    globals.annotations.entry(each.operand(0)).or_default().extend(kept);
                }
                op if op.is_type() || op.is_constant() || op == Op::Undef => {
                    let spec_id = declarations.decoration(each.result, Decoration::SpecId);
                    let given = interface.constants.iter().find(|(id, _)| Some(*id) == spec_id);
                    let is_signed = declarations.scalar(each.ty).is_some_and(|it| it.is_signed() && !it.is_float());
                    globals.declare(linker, op, &each, given.map(|(_, bytes)| literal(bytes, is_signed)));
                }
                _ => {}
            }
        }
        for variable in used() {
            let slot = binding_of(variable, analysis, interface).and_then(|binding| call.slots.get(binding));
            globals.add_variable(linker, analysis, variable, slot.copied());
        }
        globals
    }

    /// The fused module's id for one of the shader's. The first call for an id in a function makes it.
    pub fn id(&mut self, linker: &mut Linker, old: Id) -> Id {
        *self.ids.entry(old).or_insert_with(|| {
            let new = linker.additions.id();
            linker.annotate(new, self.annotations.get(&old).map_or(&[], Vec::as_slice));
            new
        })
    }

    /// `given` is the literal of a specialization constant that has been set.
    fn declare(&mut self, linker: &mut Linker, op: Op, instruction: &Instruction, given: Option<Vec<u32>>) {
        let mut operands = instruction.operands.to_vec();
        for position in instruction.id_positions() {
            operands[position] = self.id(linker, operands[position]);
        }
        let (op, operands) = match op {
            Op::SpecConstant => (Op::Constant, given.unwrap_or(operands)),
            Op::SpecConstantTrue | Op::SpecConstantFalse => {
                let is_true = given.map_or(op == Op::SpecConstantTrue, |words| words != [0]);
                (if is_true { Op::ConstantTrue } else { Op::ConstantFalse }, operands)
            }
            _ => (op, operands),
        };
        let ty = if instruction.ty == 0 { 0 } else { self.id(linker, instruction.ty) };
        let mut annotations = self.annotations.remove(&instruction.result).unwrap_or_default();
        annotations.sort_unstable_by(|a, b| (a.0 as u32, &a.1).cmp(&(b.0 as u32, &b.1)));
        self.ids.insert(instruction.result, linker.declare(op, ty, &operands, annotations));
    }

    fn add_variable(&mut self, linker: &mut Linker, analysis: &Analysis, variable: &Variable, slot: Option<u32>) {
        let declarations = &analysis.declarations;
        let ty = self.id(linker, variable.ty);
        match (variable.class, slot) {
            (StorageClass::UniformConstant, Some(slot)) => {
                _ = self.ids.insert(variable.id, linker.slot_variable(slot, ty))
            }
            (_, Some(slot)) => {
                // Scratch memory that became a variable holds one element of the block's one array.
                let first_part = |ty| declarations.get(ty).map_or(0, |ty| ty.operand(0));
                let is_variable = linker.class_of(slot) == StorageClass::Private;
                let ty = if is_variable { self.id(linker, first_part(first_part(variable.ty))) } else { ty };
                self.roots.insert(variable.id, Root::Slot(slot, linker.slot_variable(slot, ty)));
            }
            (StorageClass::PushConstant, _) => {
                self.push = Some(ty);
                self.roots.insert(variable.id, Root::Push);
            }
            (StorageClass::Input, _) => {
                let new = linker.additions.variable(StorageClass::Private, ty);
                let built_in = declarations.decoration(variable.id, Decoration::BuiltIn).unwrap_or_default();
                self.built_ins.push((built_in, ty, new));
                self.roots.insert(variable.id, Root::BuiltIn(new));
            }
            (class, _) => {
                let new = linker.additions.variable(class, ty);
                linker.annotate(new, self.annotations.get(&variable.id).map_or(&[], Vec::as_slice));
                self.ids.insert(variable.id, new);
                let initializer = variable.initializer.map(|initializer| (new, self.id(linker, initializer)));
                self.initializers.extend(initializer);
            }
        }
    }
}

/// The extensions for debug information and for strings as decorations go with those.
fn is_needed(extension: &str) -> bool {
    !["SPV_GOOGLE_", "SPV_KHR_non_semantic_info", "SPV_KHR_relaxed_ext"].iter().any(|name| extension.starts_with(name))
}

/// A decoration as the fused module needs it, if at all.
fn annotation(op: Op, instruction: &Instruction, is_of_push_block: bool) -> Option<Annotation> {
    use Decoration::*;
    match Decoration::from_u32(instruction.operand(if op == Op::Decorate { 1 } else { 2 }))? {
        // The push constants become a member of another block.
        Block if is_of_push_block => None,
        BufferBlock => Some((op, vec![Block as u32])),
        BuiltIn | SpecId | Aliased | Coherent | NonReadable | NonWritable | Restrict => None,
        _ => Some((op, instruction.tail(1).to_vec())),
    }
}

/// The words of a constant. A narrow signed integer fills its word with its sign.
fn literal(bytes: &[u8], is_signed: bool) -> Vec<u32> {
    let is_negative = is_signed && bytes.last().is_some_and(|last| last & 0x80 != 0);
    let mut bytes = bytes.to_vec();
    bytes.resize(bytes.len().next_multiple_of(4), if is_negative { 0xff } else { 0 });
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}
