//! Works out where in a buffer or in shared memory a pointer points, and which numbers lie there.
//!
//! Shared memory has no layout of its own, so here each of its scalars takes 4 bytes, with no padding.

use rspirv::spirv::{Decoration, Op, StorageClass};
use rustc_hash::FxHashMap;

use crate::spirv::constants::Constants;
use crate::spirv::functions::{Functions, is_chain};
use crate::spirv::instruction::Id;

/// An access to more scalars and vectors than this at once is not checked, since each needs code of its own.
const MOST_PARTS: usize = 64;
const MOST_DEPTH: usize = 32;
pub(super) const SHARED_SCALAR_BYTES: u32 = 4;

/// An index that is known only when the shader runs: an access chain, and a position among its operands.
pub(super) type Index = (Id, usize);

pub(super) struct Places<'a> {
    pub functions: &'a Functions<'a>,
    pub constants: Constants<'a>,
    /// The bytes of each type in shared memory.
    shared_sizes: FxHashMap<Id, u32>,
}

/// Where a pointer points.
pub(super) struct Place {
    /// A global variable, or else a pointer that has been made from an address.
    pub root: Id,
    /// Which of an array of descriptors it is in.
    pub descriptor: Option<Index>,
    /// The offset in bytes is this, and each index times its stride.
    pub offset: u32,
    pub terms: Vec<(Index, u32)>,
    /// The term that is of an open array.
    pub open: Option<(Index, u32)>,
    pub parts: Vec<Part>,
}

/// A scalar, or a vector whose components follow each other.
pub(super) struct Part {
    /// From the start of what the pointer points to.
    pub offset: u32,
    pub scalar: Id,
    pub scalar_bytes: u32,
    pub len: u32,
    /// The indices that extract it from the whole value.
    pub path: Vec<u32>,
}

/// A type, with what the struct around it says of its matrices.
#[derive(Clone, Copy, Default)]
struct Typed {
    ty: Id,
    is_shared: bool,
    matrix_stride: u32,
    is_row_major: bool,
}

impl Place {
    /// The bytes from where it points to the end of its last number.
    pub fn size(&self) -> u32 {
        self.parts.iter().map(|part| part.offset.saturating_add(part.bytes())).max().unwrap_or(0)
    }
}

impl Part {
    pub fn bytes(&self) -> u32 {
        self.scalar_bytes.saturating_mul(self.len)
    }
}

impl<'a> Places<'a> {
    pub fn new(functions: &'a Functions<'a>, constants: Constants<'a>) -> Self {
        let mut places = Self { functions, constants, shared_sizes: FxHashMap::default() };
        for definition in functions.declarations.definitions.iter().filter(|definition| definition.op.is_type()) {
            let size = match (definition.op, places.len(definition.id)) {
                (Op::TypeStruct, _) => places.shared_size_of_all(&definition.operands),
                (_, Some(len)) => places.shared_size(definition.operand(0)).saturating_mul(len),
                _ => SHARED_SCALAR_BYTES,
            };
            places.shared_sizes.insert(definition.id, size);
        }
        places
    }

    pub fn shared_size(&self, ty: Id) -> u32 {
        self.shared_sizes.get(&ty).copied().unwrap_or(0)
    }

    fn shared_size_of_all(&self, types: &[Id]) -> u32 {
        types.iter().map(|ty| self.shared_size(*ty)).fold(0, u32::saturating_add)
    }

    pub fn constant(&self, id: Id) -> Option<u32> {
        self.constants.scalar(id)?.word()
    }

    pub fn op(&self, ty: Id) -> Option<Op> {
        self.functions.declarations.get(ty).map(|ty| ty.op)
    }

    /// The length of an array that has one, a vector or a matrix.
    pub fn len(&self, ty: Id) -> Option<u32> {
        let ty = self.functions.declarations.get(ty)?;
        match ty.op {
            Op::TypeArray => self.constants.length(ty, u32::MAX.into(), String::new).ok().map(|len| len as u32),
            Op::TypeVector | Op::TypeMatrix => Some(ty.operand(1)),
            _ => None,
        }
    }

    /// The type of member `position` of a struct, or of any element of something else.
    pub fn inner(&self, ty: Id, position: Option<u32>) -> Option<Id> {
        let ty = self.functions.declarations.get(ty)?;
        Some(ty.operand(if ty.op == Op::TypeStruct { position? as usize } else { 0 }))
    }

    /// Whether `variable` is an array of descriptors.
    pub fn is_descriptor_array(&self, variable: Id) -> bool {
        self.functions.declarations.decoration(variable, Decoration::Binding).is_some()
            && matches!(self.op(self.functions.pointee(variable)), Some(Op::TypeArray | Op::TypeRuntimeArray))
    }

    pub fn is_address(&self, pointer: Id) -> bool {
        self.functions.class_of(pointer) == Some(StorageClass::PhysicalStorageBuffer)
    }

    /// `None` unless it is an access chain into a global variable or from an address, to few enough numbers.
    pub fn locate(&self, mut pointer: Id) -> Option<Place> {
        let mut indices = Vec::new();
        while let Some(step) = self.functions.get(pointer).filter(|step| is_chain(step)) {
            indices.extend((1..step.operands.len()).rev().map(|nth| ((step.result, nth), step.operand(nth))));
            pointer = step.operand(0);
        }
        if !self.functions.globals.contains_key(&pointer) && !self.is_address(pointer) {
            return None;
        }
        let is_shared = self.functions.class_of(pointer) == Some(StorageClass::Workgroup);
        let mut at = Typed { ty: self.functions.pointee(pointer), is_shared, ..Typed::default() };
        let mut place =
            Place { root: pointer, descriptor: None, offset: 0, terms: Vec::new(), open: None, parts: Vec::new() };
        if self.is_descriptor_array(pointer) {
            place.descriptor = Some(indices.pop()?.0);
            at.ty = self.inner(at.ty, None)?;
        }
        for (index, value) in indices.into_iter().rev() {
            let op = self.op(at.ty)?;
            let distance;
            (at, distance) = self.enter(at, self.constant(value))?;
            if op == Op::TypeStruct {
                place.offset = place.offset.checked_add(distance)?;
            } else {
                place.terms.push((index, distance));
                place.open = place.open.or((op == Op::TypeRuntimeArray).then_some((index, distance)));
            }
        }
        self.add_parts(at, 0, &mut Vec::new(), &mut place.parts)?;
        Some(place)
    }

    /// A member of a struct and its offset, or an element of something else and its stride.
    fn enter(&self, outer: Typed, position: Option<u32>) -> Option<(Typed, u32)> {
        let declarations = self.functions.declarations;
        let definition = declarations.get(outer.ty)?;
        let mut inner = Typed { ty: self.inner(outer.ty, position)?, ..outer };
        let distance = match definition.op {
            Op::TypeStruct if outer.is_shared => {
                self.shared_size_of_all(definition.operands.get(..position? as usize)?)
            }
            _ if outer.is_shared => self.shared_size(inner.ty),
            Op::TypeStruct => {
                let decoration = |decoration| declarations.member_decoration(outer.ty, position?, decoration);
                inner.matrix_stride = decoration(Decoration::MatrixStride).unwrap_or(0);
                inner.is_row_major = decoration(Decoration::RowMajor).is_some() && inner.matrix_stride != 0;
                decoration(Decoration::Offset)?
            }
            Op::TypeMatrix if !outer.is_row_major => outer.matrix_stride,
            Op::TypeVector if outer.is_row_major => outer.matrix_stride,
            Op::TypeMatrix | Op::TypeVector => self.scalar_bytes(declarations.component(inner.ty), false)?,
            _ => declarations.decoration(outer.ty, Decoration::ArrayStride)?,
        };
        Some((inner, distance))
    }

    fn scalar_bytes(&self, ty: Id, is_shared: bool) -> Option<u32> {
        let ty = self.functions.declarations.get(ty)?;
        match ty.op {
            Op::TypeInt | Op::TypeFloat | Op::TypeBool | Op::TypePointer if is_shared => Some(SHARED_SCALAR_BYTES),
            Op::TypeInt | Op::TypeFloat => Some(ty.operand(0) / 8),
            Op::TypePointer => Some(8),
            _ => None,
        }
    }

    fn add_parts(&self, at: Typed, offset: u32, path: &mut Vec<u32>, parts: &mut Vec<Part>) -> Option<()> {
        if parts.len() >= MOST_PARTS || path.len() >= MOST_DEPTH {
            return None;
        }
        let definition = self.functions.declarations.get(at.ty)?;
        let len = match definition.op {
            Op::TypeStruct => Some(definition.operands.len() as u32).filter(|members| *members > 0)?,
            Op::TypeArray | Op::TypeMatrix => self.len(at.ty)?,
            Op::TypeVector if at.is_row_major => self.len(at.ty)?,
            _ => {
                let scalar = self.functions.declarations.component(at.ty);
                let scalar_bytes = self.scalar_bytes(scalar, at.is_shared)?;
                let len = self.len(at.ty).unwrap_or(1);
                parts.push(Part { offset, scalar, scalar_bytes, len, path: path.clone() });
                return Some(());
            }
        };
        for position in 0..len {
            let (inner, distance) = self.enter(at, Some(position))?;
            let distance = if definition.op == Op::TypeStruct { distance } else { distance.checked_mul(position)? };
            path.push(position);
            self.add_parts(inner, offset.checked_add(distance)?, path, parts)?;
            path.pop();
        }
        Some(())
    }
}
