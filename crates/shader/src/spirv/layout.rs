//! Builds the [`Type`] of a block from its layout decorations.

use rspirv::spirv::{Decoration, Op};

use super::Declarations;
use super::constants::Constants;
use super::declarations::Definition;
use super::instruction::Id;
use crate::limits::{self, MAX_TYPE_DEPTH, MAX_TYPE_PARTS};
use crate::{Member, Result, ShaderError, Type};

pub(super) struct Layouts<'a> {
    pub declarations: &'a Declarations,
    pub constants: &'a Constants<'a>,
    /// SPIR-V shares types and `Type` does not, so a small module can describe a vast tree.
    parts: u64,
}

/// What a struct member passes down to the arrays and matrices in it.
#[derive(Clone, Copy, Default)]
struct Context<'a> {
    name: &'a str,
    matrix_stride: u32,
    row_major: bool,
    depth: u64,
}

impl<'a> Layouts<'a> {
    pub fn new(declarations: &'a Declarations, constants: &'a Constants<'a>) -> Self {
        Self { declarations, constants, parts: 0 }
    }

    pub fn block(&mut self, ty: Id) -> Result<Type> {
        self.build(ty, Context::default())
    }

    fn build(&mut self, id: Id, context: Context) -> Result<Type> {
        let context = Context { depth: context.depth + 1, ..context };
        // Each use has its own copy of the names, so long ones count as several parts.
        let name_bytes = context.name.len() + self.declarations.name(id).len();
        self.parts += 1 + (name_bytes / size_of::<Member>()) as u64;
        limits::check("the nesting of a block's type", context.depth, MAX_TYPE_DEPTH)?;
        limits::check("the number of types in the shader's blocks", self.parts, MAX_TYPE_PARTS)?;

        let declarations = self.declarations;
        let unsupported = || ShaderError::Unsupported { what: format!("the type of block member `{}`", context.name) };
        let scalar = |id| declarations.scalar(id).ok_or_else(unsupported);
        let ty = declarations.get(id).ok_or_else(unsupported)?;
        Ok(match ty.op {
            Op::TypePointer | Op::TypeUntypedPointerKHR => Type::Address,
            Op::TypeVector => Type::Vector { scalar: scalar(ty.operand(0))?, len: ty.operand(1) },
            Op::TypeMatrix => {
                let column = declarations.get(ty.operand(0)).ok_or_else(unsupported)?;
                let Context { matrix_stride: stride, row_major, .. } = context;
                let scalar = scalar(column.operand(0))?;
                let row_first = declarations.indexes_rows_first;
                let (outer, inner) = (ty.operand(1), column.operand(1));
                let (columns, rows) = if row_first { (inner, outer) } else { (outer, inner) };
                Type::Matrix { scalar, columns, rows, stride, row_major: row_major != row_first, row_first }
            }
            Op::TypeArray | Op::TypeRuntimeArray => self.array(ty, context)?,
            Op::TypeStruct => self.structure(ty, context.depth)?,
            _ => Type::Scalar(scalar(id)?),
        })
    }

    fn array(&mut self, ty: &Definition, context: Context) -> Result<Type> {
        let what = || format!("the length of {}", quoted(context.name));
        let len = if ty.op == Op::TypeArray { Some(self.constants.length(ty, u64::MAX, what)?) } else { None };
        let element = self.build(ty.operand(0), context)?;
        let stride = self.declarations.decoration(ty.id, Decoration::ArrayStride).map_or(element.size(), u64::from);
        check_room(&element, stride, || format!("an element of {}", quoted(context.name)))?;
        Ok(Type::Array { element: Box::new(element), len, stride })
    }

    fn structure(&mut self, ty: &Definition, depth: u64) -> Result<Type> {
        let declarations = self.declarations;
        let mut members = Vec::new();
        for (position, member_type) in (0..).zip(&ty.operands) {
            let decoration = |decoration| declarations.member_decoration(ty.id, position, decoration);
            let context = Context {
                name: declarations.member_name(ty.id, position),
                matrix_stride: decoration(Decoration::MatrixStride).unwrap_or(0),
                row_major: decoration(Decoration::RowMajor).is_some(),
                depth,
            };
            let offset = decoration(Decoration::Offset).unwrap_or(0).into();
            members.push(Member { name: context.name.to_owned(), offset, ty: self.build(*member_type, context)? });
        }

        let mut by_offset: Vec<&Member> = members.iter().collect();
        by_offset.sort_by_cached_key(|member| (member.offset, member.ty.size()));
        for [member, next] in by_offset.array_windows() {
            check_room(&member.ty, next.offset - member.offset, || quoted(&member.name))?;
        }
        Ok(Type::Struct { name: declarations.name(ty.id).to_owned(), members })
    }
}

fn quoted(member: &str) -> String {
    if member.is_empty() { "a block member".to_owned() } else { format!("`{member}`") }
}

/// The validator only saw the default lengths of arrays.
fn check_room(ty: &Type, room: u64, what: impl FnOnce() -> String) -> Result<()> {
    // The scalar layout lets the next member use the padding at the end.
    let size = ty.unpadded_end();
    if size > room { Err(ShaderError::Overlap { what: what(), size, room }) } else { Ok(()) }
}
