//! Adds up `shared` variables. The driver picks their layout, and Vulkan promises that it is no larger than std430.

use rspirv::spirv::{Decoration, Op, StorageClass};
use rustc_hash::FxHashMap;

use super::{
    Declarations, Usage,
    constants::{Constants, Number},
    declarations::Definition,
    instruction::Id,
};
use crate::ShaderError;

#[derive(Clone, Copy)]
struct Footprint {
    size: u64,
    align: u64,
}

impl Footprint {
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

/// A type's footprint, or the id of the array length that leaves it without one.
type Footprints = FxHashMap<Id, Result<Footprint, Id>>;

pub(super) fn shared_bytes(
    declarations: &Declarations,
    constants: &Constants<'_>,
    usage: &Usage,
) -> Result<u64, ShaderError> {
    let mut footprints = Footprints::default();
    for ty in declarations.definitions.iter().filter(|definition| definition.ty == 0) {
        footprints.insert(ty.id, footprint(ty, &footprints, declarations, constants));
    }
    // A bad length is invalid in any array, also in a local one, and must not reach the driver.
    for ty in declarations.definitions.iter().filter(|ty| ty.op == Op::TypeArray) {
        Number::size(constants.scalar(ty.operand(1)), u64::MAX, || {
            let mut variables = declarations.variables.iter();
            let holder = variables
                .find(|variable| matches!(footprints.get(&variable.ty), Some(Err(id)) if *id == ty.operand(1)));
            match holder.map_or("", |variable| declarations.name(variable.id)) {
                "" => "the length of an array".to_owned(),
                name => format!("the length of `{name}`"),
            }
        })?;
    }

    let (mut separate, mut largest_block) = (Footprint::EMPTY, 0);
    for variable in &declarations.variables {
        let Some(Ok(footprint)) = footprints.get(&variable.ty) else { continue };
        if variable.class != StorageClass::Workgroup || !usage.used(variable.id) {
            continue;
        }
        // All shared blocks start at the same address.
        if declarations.decoration(variable.ty, Decoration::Block).is_some() {
            largest_block = footprint.size.max(largest_block);
        } else {
            separate = separate.followed_by(*footprint);
        }
    }
    Ok(separate.size.saturating_add(largest_block))
}

fn footprint(
    ty: &Definition,
    known: &Footprints,
    declarations: &Declarations,
    constants: &Constants<'_>,
) -> Result<Footprint, Id> {
    let of = |id: Id| known.get(&id).copied().unwrap_or(Ok(Footprint::EMPTY));
    let number = |size: u64| Footprint { size, align: size.max(1) };
    Ok(match ty.op {
        Op::TypeBool => number(4),
        Op::TypeInt | Op::TypeFloat => number((ty.operand(0) / 8).into()),
        Op::TypePointer | Op::TypeUntypedPointerKHR => number(8),
        Op::TypeVector => {
            let (component, len) = (of(ty.operand(0))?, u64::from(ty.operand(1)));
            let align = component.align.saturating_mul(len.next_power_of_two().min(4));
            Footprint { size: component.size.saturating_mul(len), align }
        }
        Op::TypeMatrix => {
            let column = of(ty.operand(0))?;
            Footprint { size: column.padded_size().saturating_mul(ty.operand(1).into()), ..column }
        }
        Op::TypeArray => {
            let element = of(ty.operand(0))?;
            let len =
                Number::size(constants.scalar(ty.operand(1)), u64::MAX, String::new).map_err(|_| ty.operand(1))?;
            let stride = declarations.decoration(ty.id, Decoration::ArrayStride);
            Footprint { size: stride.map_or(element.padded_size(), u64::from).saturating_mul(len), ..element }
        }
        Op::TypeStruct => {
            let mut whole = Footprint::EMPTY;
            for (position, member) in (0..).zip(&ty.operands) {
                let member = of(*member)?;
                whole = match declarations.member_decoration(ty.id, position, Decoration::Offset) {
                    Some(offset) => {
                        Footprint { size: member.size.saturating_add(offset.into()).max(whole.size), ..whole }
                    }
                    None => whole.followed_by(member),
                };
            }
            Footprint { size: whole.padded_size(), ..whole }
        }
        _ => Footprint::EMPTY,
    })
}
