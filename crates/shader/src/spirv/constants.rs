//! Works out integer and bool constants after specialization, as the driver will.

use std::array::from_fn;
use std::collections::BTreeMap;

use rspirv::spirv::{Decoration, Op};
use rustc_hash::FxHashMap;

use super::Declarations;
use super::declarations::Definition;
use super::instruction::Id;
use crate::encoding::sign_extend;
use crate::{Result, ShaderError};

/// A scalar, or one component of a vector.
#[derive(Clone, Copy)]
pub(super) struct Number {
    /// Zero above `width`.
    bits: u64,
    width: u32,
    signed: bool,
}

impl Number {
    fn with_bits(self, bits: u64) -> Self {
        Self { bits: bits & (u64::MAX >> (64 - self.width)), ..self }
    }

    fn as_signed(self) -> i128 {
        sign_extend(self.bits, self.width).into()
    }

    /// Its bits, if it has 32.
    pub fn word(self) -> Option<u32> {
        (self.width == 32).then_some(self.bits as u32)
    }

    /// The number as a size from 1 to `limit`.
    pub fn size(number: Option<Self>, limit: u64, what: impl FnOnce() -> String) -> Result<u64> {
        let Some(number) = number else { return Err(ShaderError::UndefinedSize { what: what() }) };
        let value = if number.signed { number.as_signed() } else { number.bits.into() };
        if !(1..=limit.into()).contains(&value) {
            return Err(ShaderError::BadSize { what: what(), value, limit });
        }
        Ok(value as u64)
    }
}

impl From<u32> for Number {
    fn from(literal: u32) -> Self {
        Self { bits: literal.into(), width: 32, signed: false }
    }
}

/// The components of a vector, or a scalar followed by `None`s. `None` also stands for an undefined value.
type Components = [Option<Number>; 4];

const UNDEFINED: Components = [None; 4];

pub(super) struct Constants<'a> {
    pub declarations: &'a Declarations,
    values: FxHashMap<Id, Components>,
    /// The constant that an extracted array or struct is.
    aliases: FxHashMap<Id, Id>,
}

impl<'a> Constants<'a> {
    /// Evaluates every constant in order, given the bytes of those that are set by `constant_id`.
    pub fn new(declarations: &'a Declarations, set: &BTreeMap<u32, Vec<u8>>) -> Self {
        let mut constants = Self { declarations, values: FxHashMap::default(), aliases: FxHashMap::default() };
        for definition in declarations.definitions.iter().filter(|definition| definition.ty != 0) {
            let bytes = declarations.decoration(definition.id, Decoration::SpecId).and_then(|id| set.get(&id));
            let given = bytes.map(|bytes| bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte)));
            let components = constants.evaluate(definition, given);
            constants.values.insert(definition.id, components);
        }
        constants
    }

    pub fn components(&self, id: Id) -> Components {
        self.values.get(&id).copied().unwrap_or(UNDEFINED)
    }

    pub fn scalar(&self, id: Id) -> Option<Number> {
        self.components(id)[0]
    }

    /// The length of an array type, from 1 to `limit`. `what` describes it for an error.
    pub fn length(&self, array: &Definition, limit: u64, what: impl FnOnce() -> String) -> Result<u64> {
        Number::size(self.scalar(array.operand(1)), limit, what)
    }

    /// Zero in the type, or in its components.
    fn zero(&self, ty: Id) -> Option<Number> {
        let ty = self.declarations.component(ty);
        if self.declarations.get(ty)?.op == Op::TypeBool {
            return Some(Number { bits: 0, width: 1, signed: false });
        }
        let scalar = self.declarations.scalar(ty).filter(|scalar| !scalar.is_float())?;
        Some(Number { bits: 0, width: scalar.size() as u32 * 8, signed: scalar.is_signed() })
    }

    fn evaluate(&mut self, constant: &Definition, given: Option<u64>) -> Components {
        let zero = self.zero(constant.ty);
        let single = |bits| [zero.map(|zero| zero.with_bits(bits)), None, None, None];
        match constant.op {
            Op::ConstantTrue | Op::SpecConstantTrue => single(given.is_none_or(|bits| bits != 0).into()),
            Op::ConstantFalse | Op::SpecConstantFalse => single(given.is_some_and(|bits| bits != 0).into()),
            Op::Constant | Op::SpecConstant => {
                single(given.unwrap_or(u64::from(constant.operand(0)) | u64::from(constant.operand(1)) << 32))
            }
            Op::ConstantNull => [zero; 4],
            Op::ConstantComposite | Op::SpecConstantComposite => {
                from_fn(|component| zero.and(self.scalar(constant.operand(component))))
            }
            Op::ConstantCompositeReplicateEXT | Op::SpecConstantCompositeReplicateEXT => {
                [zero.and(self.scalar(constant.operand(0))); 4]
            }
            Op::SpecConstantOp => self.operation(constant, zero).unwrap_or(UNDEFINED),
            _ => UNDEFINED,
        }
    }

    fn operation(&mut self, constant: &Definition, zero: Option<Number>) -> Option<Components> {
        let (op, operands) = constant.operands.split_first()?;
        let [a, b, c] = [1, 2, 3].map(|index| self.components(constant.operand(index)));
        Some(match (Op::from_u32(*op)?, operands) {
            (Op::CompositeExtract, [whole, indices @ ..]) => self.extract(constant.id, *whole, indices, zero)?,
            (Op::CompositeInsert, [_, _, component]) => {
                let mut components = b;
                *components.get_mut(*component as usize)? = zero.and(a[0]);
                components
            }
            (Op::VectorShuffle, [first, _, picks @ ..]) => {
                let first_len = self.declarations.get(self.declarations.get(*first)?.ty)?.operand(1);
                from_fn(|component| {
                    let pick = *picks.get(component)?;
                    let (vector, index) = if pick < first_len { (a, pick) } else { (b, pick - first_len) };
                    *vector.get(index as usize)?
                })
            }
            (Op::Select, [condition, ..]) => {
                let ty = self.declarations.get(*condition)?.ty;
                let per_component = self.declarations.component(ty) != ty;
                from_fn(|component| {
                    if a[if per_component { component } else { 0 }]?.bits != 0 { b[component] } else { c[component] }
                })
            }
            (op, [_]) => a.map(|a| Some(zero?.with_bits(unary(op, a?)?))),
            (op, _) => from_fn(|component| Some(zero?.with_bits(binary(op, a[component]?, b[component]?)?))),
        })
    }

    fn extract(&mut self, result: Id, mut part: Id, indices: &[u32], zero: Option<Number>) -> Option<Components> {
        for index in indices {
            let composite = self.declarations.get(self.aliases.get(&part).copied().unwrap_or(part))?;
            part = match composite.op {
                Op::ConstantComposite | Op::SpecConstantComposite => composite.operand(*index as usize),
                Op::ConstantCompositeReplicateEXT | Op::SpecConstantCompositeReplicateEXT => composite.operand(0),
                Op::ConstantNull => return Some([zero; 4]),
                _ => return Some([*self.components(part).get(*index as usize)?, None, None, None]),
            };
        }
        self.aliases.insert(result, self.aliases.get(&part).copied().unwrap_or(part));
        Some(self.components(part))
    }
}

fn unary(op: Op, a: Number) -> Option<u64> {
    Some(match op {
        Op::SConvert => a.as_signed() as u64,
        Op::UConvert | Op::Bitcast => a.bits,
        Op::SNegate => a.bits.wrapping_neg(),
        Op::Not | Op::LogicalNot => !a.bits,
        _ => return None,
    })
}

/// `None` where SPIR-V leaves the result undefined.
fn binary(op: Op, a: Number, b: Number) -> Option<u64> {
    let (x, y, signed_x, signed_y) = (a.bits, b.bits, a.as_signed(), b.as_signed());
    let shift = (y < a.width.into()).then_some(y);
    Some(match op {
        Op::IAdd => x.wrapping_add(y),
        Op::ISub => x.wrapping_sub(y),
        Op::IMul => x.wrapping_mul(y),
        Op::UDiv => x.checked_div(y)?,
        Op::UMod => x.checked_rem(y)?,
        Op::SDiv => signed_x.checked_div(signed_y)? as u64,
        Op::SRem => signed_x.checked_rem(signed_y)? as u64,
        // The result takes the sign of the divisor.
        Op::SMod => ((signed_x.checked_rem(signed_y)? + signed_y) % signed_y) as u64,
        Op::ShiftLeftLogical => x << shift?,
        Op::ShiftRightLogical => x >> shift?,
        Op::ShiftRightArithmetic => (signed_x >> shift?) as u64,
        Op::BitwiseAnd | Op::LogicalAnd => x & y,
        Op::BitwiseOr | Op::LogicalOr => x | y,
        Op::BitwiseXor => x ^ y,
        Op::IEqual | Op::LogicalEqual => (x == y).into(),
        Op::INotEqual | Op::LogicalNotEqual => (x != y).into(),
        Op::ULessThan => (x < y).into(),
        Op::ULessThanEqual => (x <= y).into(),
        Op::UGreaterThan => (x > y).into(),
        Op::UGreaterThanEqual => (x >= y).into(),
        Op::SLessThan => (signed_x < signed_y).into(),
        Op::SLessThanEqual => (signed_x <= signed_y).into(),
        Op::SGreaterThan => (signed_x > signed_y).into(),
        Op::SGreaterThanEqual => (signed_x >= signed_y).into(),
        _ => return None,
    })
}
