//! Gives a stage the built-ins that it would have seen alone.

use rspirv::spirv::{BuiltIn, Op};
use tickgraph_plan::Role;
use tickgraph_plan::recipe::Call;

use super::code::Code;
use crate::spirv::instruction::Id;

/// Which invocation of a stage is to run.
#[derive(Clone, Copy)]
pub(super) enum Invocation {
    /// The one of this number.
    Numbered(Id),
    /// The one of this index in this workgroup along x. The index may be beyond the stage's local size.
    Within { workgroup: Id, index: Id },
}

/// Sets each of `built_ins`, which are its number, its type and its variable. `invocations` counts those of the stage.
pub(super) fn set(
    code: &mut Code,
    call: &Call,
    local_size: [u32; 3],
    invocations: Id,
    invocation: Invocation,
    built_ins: &[(u32, Id, Id)],
) {
    let zero = code.constant(0);
    let (workgroup, local, global) = match (invocation, call.workgroups) {
        (Invocation::Within { workgroup, index }, _) => ([workgroup, zero, zero], [index, zero, zero], None),
        (Invocation::Numbered(number), Some(counts)) if call.role == Role::Cooperative => {
            let [index, workgroup] = divide(code, number, local_size.iter().product());
            (coordinates(code, workgroup, counts), coordinates(code, index, local_size), None)
        }
        (Invocation::Numbered(number), counts) => {
            let sides = counts.map(|counts| [0, 1, 2].map(|axis| counts[axis] * local_size[axis]));
            let global = sides.map_or([number, zero, zero], |sides| coordinates(code, number, sides));
            let parts = [0, 1, 2].map(|axis| divide(code, global[axis], local_size[axis]));
            (parts.map(|[_, workgroup]| workgroup), parts.map(|[local, _]| local), Some(global))
        }
    };

    for &(built_in, ty, variable) in built_ins {
        let components = match BuiltIn::from_u32(built_in) {
            Some(BuiltIn::WorkgroupId) => workgroup.to_vec(),
            Some(BuiltIn::LocalInvocationId) => local.to_vec(),
            Some(BuiltIn::GlobalInvocationId) => {
                let of_axis = |axis: usize| multiply_add(code, workgroup[axis], local_size[axis], local[axis]);
                global.unwrap_or_else(|| [0, 1, 2].map(of_axis)).to_vec()
            }
            Some(BuiltIn::NumWorkgroups) => match call.workgroups {
                Some(counts) => counts.map(|count| code.constant(count)).to_vec(),
                None => vec![code.by(Op::UDiv, invocations, local_size[0]), code.constant(1), code.constant(1)],
            },
            Some(BuiltIn::LocalInvocationIndex) => {
                let row = multiply_add(code, local[2], local_size[1], local[1]);
                vec![multiply_add(code, row, local_size[0], local[0])]
            }
            // Those of subgroups are the real ones, since a stage that has them keeps its local size.
            _ => Vec::new(),
        };
        let additions = &mut code.linker.additions;
        let (value, found) = match components[..] {
            [] => (code.input(built_in, ty), ty),
            [only] => (only, additions.uint()),
            _ => {
                let uvec3 = additions.uvec(3);
                (additions.value(Op::CompositeConstruct, uvec3, &components), uvec3)
            }
        };
        let value = code.cast(value, found, ty);
        code.emit(Op::Store, &[variable, value]);
    }
}

/// The remainder and the quotient.
fn divide(code: &mut Code, value: Id, by: u32) -> [Id; 2] {
    [Op::UMod, Op::UDiv].map(|op| code.by(op, value, by))
}

/// Where the item of this `number` is in a box with these `sides`, row by row.
fn coordinates(code: &mut Code, number: Id, sides: [u32; 3]) -> [Id; 3] {
    let [x, row] = divide(code, number, sides[0]);
    let [y, z] = if sides[2] == 1 { [row, code.constant(0)] } else { divide(code, row, sides[1]) };
    [x, y, z]
}

fn multiply_add(code: &mut Code, value: Id, factor: u32, added: Id) -> Id {
    let product = code.by(Op::IMul, value, factor);
    code.uint(Op::IAdd, &[product, added])
}
