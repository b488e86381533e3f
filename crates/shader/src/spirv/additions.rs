//! What a rewriting adds to a module: new ids, and instructions for each of its sections.

use rspirv::spirv::{Decoration, Op, StorageClass};
use rustc_hash::FxHashMap;

use crate::spirv::Declarations;
use crate::spirv::instruction::{Id, Instruction};

pub(super) fn emit(words: &mut Vec<u32>, op: Op, operands: &[u32]) {
    words.push((operands.len() as u32 + 1) << 16 | op as u32);
    words.extend_from_slice(operands);
}

/// Appends `instruction` with other operands.
pub(super) fn copy(instruction: &Instruction, operands: &[u32], words: &mut Vec<u32>) {
    let head = [instruction.ty, instruction.result].into_iter().filter(|id| *id != 0);
    emit(words, instruction.op.unwrap_or(Op::Nop), &head.chain(operands.iter().copied()).collect::<Vec<_>>());
}

/// Whether an instruction can be the first after a module's names. All else there needs a type before it.
pub(super) fn follows_names(op: Op) -> bool {
    op.is_annotation() || op.is_type() || matches!(op, Op::Line | Op::NoLine)
}

/// The words of a string operand.
pub(super) fn string(text: &str) -> Vec<u32> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((bytes.len() + 1).next_multiple_of(4), 0);
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

pub(super) struct Additions<'a> {
    declarations: &'a Declarations,
    /// One more than the highest id.
    pub bound: Id,
    pub decorations: Vec<u32>,
    pub globals: Vec<u32>,
    /// The functions, old and new.
    pub code: Vec<u32>,
    /// The new global variables.
    pub variables: Vec<(Id, StorageClass)>,
    shared: FxHashMap<(Op, Vec<u32>), Id>,
}

impl<'a> Additions<'a> {
    pub fn new(declarations: &'a Declarations, bound: Id) -> Self {
        let (decorations, globals, code, variables, shared) = Default::default();
        Self { declarations, bound, decorations, globals, code, variables, shared }
    }

    pub fn id(&mut self) -> Id {
        self.bound += 1;
        self.bound - 1
    }

    /// A scalar, vector or pointer type: the module's own if it has one, since most may not be declared twice.
    pub fn plain_type(&mut self, op: Op, operands: &[u32]) -> Id {
        if let Some(known) = self.shared.get(&(op, operands.to_vec())) {
            return *known;
        }
        // The module's pointer types may be changing their class.
        let mut definitions = self.declarations.definitions.iter().filter(|_| op != Op::TypePointer);
        let own = definitions.find(|definition| definition.op == op && *definition.operands == *operands);
        let id = own.map_or_else(|| self.new_type(op, operands), |definition| definition.id);
        self.shared.insert((op, operands.to_vec()), id);
        id
    }

    /// A type that nothing else uses, and so can be decorated.
    pub fn new_type(&mut self, op: Op, operands: &[u32]) -> Id {
        let id = self.id();
        emit(&mut self.globals, op, &[&[id], operands].concat());
        id
    }

    pub fn uint(&mut self) -> Id {
        self.plain_type(Op::TypeInt, &[32, 0])
    }

    pub fn uvec(&mut self, components: u32) -> Id {
        let uint = self.uint();
        self.plain_type(Op::TypeVector, &[uint, components])
    }

    pub fn pointer(&mut self, class: StorageClass, ty: Id) -> Id {
        self.plain_type(Op::TypePointer, &[class as u32, ty])
    }

    pub fn constant(&mut self, value: u32) -> Id {
        if let Some(known) = self.shared.get(&(Op::Constant, vec![value])) {
            return *known;
        }
        let (uint, id) = (self.uint(), self.id());
        emit(&mut self.globals, Op::Constant, &[uint, id, value]);
        self.shared.insert((Op::Constant, vec![value]), id);
        id
    }

    pub fn array(&mut self, element: Id, len: u32) -> Id {
        let len = self.constant(len);
        self.new_type(Op::TypeArray, &[element, len])
    }

    pub fn variable(&mut self, class: StorageClass, ty: Id) -> Id {
        let (pointer, id) = (self.pointer(class, ty), self.id());
        emit(&mut self.globals, Op::Variable, &[pointer, id, class as u32]);
        self.variables.push((id, class));
        id
    }

    pub fn decorate(&mut self, target: Id, decoration: Decoration, operands: &[u32]) {
        emit(&mut self.decorations, Op::Decorate, &[&[target, decoration as u32], operands].concat());
    }

    pub fn decorate_member(&mut self, target: Id, member: u32, decoration: Decoration, operands: &[u32]) {
        emit(&mut self.decorations, Op::MemberDecorate, &[&[target, member, decoration as u32], operands].concat());
    }

    /// Appends an instruction with a result of type `ty` to the code.
    pub fn value(&mut self, op: Op, ty: Id, operands: &[u32]) -> Id {
        let id = self.id();
        emit(&mut self.code, op, &[&[ty, id], operands].concat());
        id
    }
}
