//! Gives shared, private and local variables types with no offsets or strides, as Vulkan demands.
//!
//! naga lays out every array and struct, wherever it is used. Each such type gets a *plain* twin, to which the pointers
//! of those classes then point. Values keep their types, and are converted where they are loaded and stored.
//!
//! The input need not be valid. The output goes through the validator like any other module.

use rspirv::spirv::{Decoration, Op, StorageClass};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Declarations;
use super::additions::{copy, emit};
use super::instruction::{BOUND, HEADER_WORDS, Id, Instruction, instructions};

/// The first version with `OpCopyLogical`, and in which an entry point lists all the variables that it uses.
const SPIRV_1_4: u32 = 0x0001_0400;
/// naga's number in the registry of SPIR-V generators.
const NAGA: u32 = 28;

/// Whether the header names naga, which writes its number into the half that is meant for a version.
pub(crate) fn is_from_naga(words: &[u32]) -> bool {
    words.get(2).is_some_and(|&generator| generator == NAGA || generator >> 16 == NAGA)
}

/// The module with plain types wherever a layout is not allowed. One that needs no change is returned as it is.
pub(crate) fn separate_layouts(words: &[u32]) -> Vec<u32> {
    let declarations = Declarations::new(words);
    let needed = types_to_twin(&declarations);
    let (Some(header), false) = (words.get(..HEADER_WORDS), needed.is_empty()) else { return words.to_vec() };
    let (twins, pointees) = Default::default();
    let mut rewriter = Rewriter { declarations: &declarations, needed, twins, pointees, words: header.to_vec() };
    for instruction in instructions(words) {
        rewriter.add(&instruction, header[1] < SPIRV_1_4);
    }
    rewriter.words[1] = header[1].max(SPIRV_1_4);
    rewriter.words
}

fn forbids_layout(class: u32) -> bool {
    use StorageClass::{Function, Private, Workgroup};
    matches!(StorageClass::from_u32(class), Some(Function | Private | Workgroup))
}

/// The types with a layout that such pointers point to, with all their parts that have one.
fn types_to_twin(declarations: &Declarations) -> FxHashSet<Id> {
    let has_layout = |id: &Id| {
        declarations.get(*id).is_some_and(|ty| match ty.op {
            Op::TypeArray => declarations.decoration(ty.id, Decoration::ArrayStride).is_some(),
            Op::TypeStruct => declarations.member_decoration(ty.id, 0, Decoration::Offset).is_some(),
            _ => false,
        })
    };
    let mut needed = FxHashSet::default();
    // Backwards, each type comes before its parts.
    for ty in declarations.definitions.iter().rev() {
        if (ty.op == Op::TypePointer && forbids_layout(ty.operand(0))) || needed.contains(&ty.id) {
            let parts = ty.operands.iter().skip(usize::from(ty.op == Op::TypePointer));
            needed.extend(parts.copied().filter(has_layout));
        }
    }
    needed
}

struct Rewriter<'a> {
    declarations: &'a Declarations,
    needed: FxHashSet<Id>,
    /// Of types, and of the constants of those types.
    twins: FxHashMap<Id, Id>,
    /// The plain type that a pointer, or a pointer type, now points to.
    pointees: FxHashMap<Id, Id>,
    words: Vec<u32>,
}

impl Rewriter<'_> {
    fn add(&mut self, instruction: &Instruction, lists_too_few_variables: bool) {
        let Instruction { op, ty, result, .. } = *instruction;
        let mut operands = instruction.operands.to_vec();
        if let Some(&plain) = self.pointees.get(&ty) {
            self.pointees.insert(result, plain);
        }
        let accessed = self.pointees.get(&instruction.operand(0)).copied();

        match (op, &mut operands[..], accessed) {
            (Some(Op::EntryPoint), ..) if lists_too_few_variables => {
                let is_listed = |class| matches!(class, StorageClass::Input | StorageClass::Output);
                operands.extend(self.declarations.variables.iter().filter(|it| !is_listed(it.class)).map(|it| it.id));
            }
            (Some(Op::TypePointer), [class, pointee], _) if forbids_layout(*class) && self.needed.contains(pointee) => {
                *pointee = self.twin(*pointee);
                self.pointees.insert(result, *pointee);
            }
            (Some(Op::Variable), [_, initializer], _) if self.pointees.contains_key(&result) => {
                *initializer = self.twin(*initializer);
            }
            (Some(Op::Load), _, Some(plain)) => {
                let loaded = self.new_id();
                emit(&mut self.words, Op::Load, &[&[plain, loaded], &operands[..]].concat());
                return emit(&mut self.words, Op::CopyLogical, &[ty, result, loaded]);
            }
            (Some(Op::Store), [_, value, ..], Some(_)) if self.twins.contains_key(value) => *value = self.twin(*value),
            (Some(Op::Store), [_, value, ..], Some(plain)) => {
                let converted = self.new_id();
                emit(&mut self.words, Op::CopyLogical, &[plain, converted, *value]);
                *value = converted;
            }
            _ => {}
        }
        copy(instruction, &operands, &mut self.words);

        let is_constant = matches!(op, Some(Op::ConstantNull | Op::ConstantComposite));
        if self.needed.contains(if is_constant { &ty } else { &result }) {
            let mut twin = *instruction;
            twin.ty = self.twin(ty);
            twin.result = self.new_id();
            let parts: Vec<_> = operands.iter().map(|part| self.twin(*part)).collect();
            copy(&twin, &parts, &mut self.words);
            self.twins.insert(result, twin.result);
        }
    }

    fn twin(&self, id: Id) -> Id {
        self.twins.get(&id).copied().unwrap_or(id)
    }

    fn new_id(&mut self) -> Id {
        let id = self.words[BOUND];
        self.words[BOUND] = id.saturating_add(1);
        id
    }
}
