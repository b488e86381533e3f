//! Adds up `shared` variables. The driver picks their layout, and Vulkan promises that it is no larger than std430.

use rspirv::spirv::{Decoration, Op, StorageClass};
use rustc_hash::FxHashMap;

use super::constants::Constants;
use super::declarations::Definition;
use super::instruction::Id;
use super::{Declarations, Usage};
use crate::Result;

/// The bytes that a type takes in shared memory, and their alignment.
#[derive(Clone, Copy)]
struct TypeSize {
    size: u64,
    align: u64,
}

impl TypeSize {
    const EMPTY: Self = Self { size: 0, align: 1 };

    fn padded_size(self) -> u64 {
        round_up(self.size, self.align)
    }

    fn followed_by(self, next: Self) -> Self {
        Self { size: round_up(self.size, next.align).saturating_add(next.size), align: self.align.max(next.align) }
    }
}

fn round_up(size: u64, align: u64) -> u64 {
    size.checked_next_multiple_of(align).unwrap_or(u64::MAX)
}

/// Each type's size, or the id of the array length that leaves it without one.
type TypeSizes = FxHashMap<Id, Result<TypeSize, Id>>;

pub(super) fn shared_bytes(declarations: &Declarations, constants: &Constants, usage: &Usage) -> Result<u64> {
    let mut sizes = TypeSizes::default();
    for ty in declarations.definitions.iter().filter(|definition| definition.ty == 0) {
        sizes.insert(ty.id, type_size(ty, &sizes, constants));
    }
    // A bad length is invalid in any array, also in a local one, and must not reach the driver.
    for ty in declarations.definitions.iter().filter(|ty| ty.op == Op::TypeArray) {
        constants.length(ty, u64::MAX, || {
            let has_length = |id| matches!(sizes.get(&id), Some(Err(length)) if *length == ty.operand(1));
            let holder = declarations.variables.iter().find(|variable| has_length(variable.ty));
            match holder.map_or("", |variable| declarations.name(variable.id)) {
                "" => "the length of an array".to_owned(),
                name => format!("the length of `{name}`"),
            }
        })?;
    }

    let mut separate = TypeSize::EMPTY;
    let mut largest_block = 0;
    for variable in &declarations.variables {
        let Some(Ok(type_size)) = sizes.get(&variable.ty) else { continue };
        if variable.class != StorageClass::Workgroup || !usage.used(variable.id) {
            continue;
        }
        // All shared blocks start at the same address.
        if declarations.decoration(variable.ty, Decoration::Block).is_some() {
            largest_block = type_size.size.max(largest_block);
        } else {
            separate = separate.followed_by(*type_size);
        }
    }
    Ok(separate.size.saturating_add(largest_block))
}

fn type_size(ty: &Definition, known: &TypeSizes, constants: &Constants) -> Result<TypeSize, Id> {
    let declarations = constants.declarations;
    let of = |id: Id| known.get(&id).copied().unwrap_or(Ok(TypeSize::EMPTY));
    let number = |size: u64| TypeSize { size, align: size.max(1) };
    Ok(match ty.op {
        Op::TypeBool => number(4),
        Op::TypeInt | Op::TypeFloat => number((ty.operand(0) / 8).into()),
        Op::TypePointer | Op::TypeUntypedPointerKHR => number(8),
        Op::TypeVector => {
            let (component, len) = (of(ty.operand(0))?, u64::from(ty.operand(1)));
            let align = component.align.saturating_mul(len.next_power_of_two().min(4));
            TypeSize { size: component.size.saturating_mul(len), align }
        }
        Op::TypeMatrix => {
            let column = of(ty.operand(0))?;
            TypeSize { size: column.padded_size().saturating_mul(ty.operand(1).into()), ..column }
        }
        Op::TypeArray => {
            let element = of(ty.operand(0))?;
            let len = constants.length(ty, u64::MAX, String::new).map_err(|_| ty.operand(1))?;
            let stride = declarations.decoration(ty.id, Decoration::ArrayStride);
            TypeSize { size: stride.map_or(element.padded_size(), u64::from).saturating_mul(len), ..element }
        }
        Op::TypeStruct => {
            let mut whole = TypeSize::EMPTY;
            for (position, member) in (0..).zip(&ty.operands) {
                let member = of(*member)?;
                whole = match declarations.member_decoration(ty.id, position, Decoration::Offset) {
                    Some(at) => TypeSize { size: member.size.saturating_add(at.into()).max(whole.size), ..whole },
                    None => whole.followed_by(member),
                };
            }
            TypeSize { size: whole.padded_size(), ..whole }
        }
        _ => TypeSize::EMPTY,
    })
}
