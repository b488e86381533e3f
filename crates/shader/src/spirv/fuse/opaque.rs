//! Keeps a driver from rounding a stage differently because of what surrounds it.
//!
//! Unless a float is `precise`, a driver may join one stage's product to the next one's sum, share arithmetic between
//! stages, or move it out of a loop. So every float that enters a stage's arithmetic has its bits XORed with a zero that
//! the driver cannot know, and that is worked out anew for each call. The driver then sees each call by itself.

use rspirv::spirv::{Capability, Op};

use super::globals::Globals;
use super::linker::Linker;
use crate::Scalar;
use crate::spirv::Declarations;
use crate::spirv::instruction::Id;

/// A value with more parts is left alone, which keeps the code small.
const MOST_PARTS: u64 = 64;

/// Whether values of the shader's type `ty` hold floats, and are small enough to be hidden.
pub(super) fn can_hide(declarations: &Declarations, ty: Id) -> bool {
    let mut has_floats = false;
    let mut pending = vec![ty];
    for _ in 0..=MOST_PARTS {
        let Some(ty) = pending.pop() else { return has_floats };
        match declarations.scalar(ty) {
            // Narrow integers may be only loaded and stored, and not taken out of a struct.
            Some(scalar) if !scalar.is_float() && scalar.size() < 4 => return false,
            Some(scalar) => has_floats |= scalar.is_float(),
            None => match parts(declarations, ty) {
                Some(parts) => pending.extend(parts),
                None => return false,
            },
        }
    }
    false
}

/// Adds the code that hides `value`, whose type [`can_hide`]. Gives the last instruction, which has the result.
pub(super) fn hide(
    linker: &mut Linker,
    globals: &mut Globals,
    declarations: &Declarations,
    (value, ty): (Id, Id),
    zero: Id,
) -> (Op, Vec<Id>) {
    let own_type = globals.id(linker, ty);
    let uint = linker.additions.uint();
    let xor = |linker: &mut Linker, floats: Id, bits_type: Id, zero: Id| {
        let bits = linker.additions.value(Op::Bitcast, bits_type, &[floats]);
        linker.additions.value(Op::BitwiseXor, bits_type, &[bits, zero])
    };
    match declarations.scalar(ty) {
        Some(Scalar::F32) => (Op::Bitcast, vec![xor(linker, value, uint, zero)]),
        Some(Scalar::F64) => {
            let uvec2 = linker.additions.uvec(2);
            let zeros = linker.additions.value(Op::CompositeConstruct, uvec2, &[zero, zero]);
            (Op::Bitcast, vec![xor(linker, value, uvec2, zeros)])
        }
        Some(Scalar::F16) => {
            linker.capabilities.insert(Capability::Float16 as u32);
            let pair_type = linker.additions.plain_type(Op::TypeVector, &[own_type, 2]);
            let pair = linker.additions.value(Op::CompositeConstruct, pair_type, &[value, value]);
            let bits = xor(linker, pair, uint, zero);
            (Op::CompositeExtract, vec![linker.additions.value(Op::Bitcast, pair_type, &[bits]), 0])
        }
        Some(_) => (Op::CopyObject, vec![value]),
        None => {
            let hide_part = |(nth, part): (u32, Id)| {
                let part_type = globals.id(linker, part);
                let extracted = linker.additions.value(Op::CompositeExtract, part_type, &[value, nth]);
                let (op, operands) = hide(linker, globals, declarations, (extracted, part), zero);
                linker.additions.value(op, part_type, &operands)
            };
            (Op::CompositeConstruct, (0..).zip(parts(declarations, ty).unwrap_or_default()).map(hide_part).collect())
        }
    }
}

/// The types of the parts of a composite type.
fn parts(declarations: &Declarations, ty: Id) -> Option<Vec<Id>> {
    let ty = declarations.get(ty)?;
    let len = match ty.op {
        Op::TypeStruct => return Some(ty.operands.to_vec()),
        Op::TypeVector | Op::TypeMatrix => ty.operand(1),
        Op::TypeArray => declarations.get(ty.operand(1)).filter(|len| len.op == Op::Constant)?.operand(0),
        _ => return None,
    };
    (u64::from(len) <= MOST_PARTS).then(|| vec![ty.operand(0); len as usize])
}
