//! The types of a shader's blocks, with the layout that the shader gave them.

use std::fmt;

use itertools::Itertools;

use crate::Scalar;
use crate::limits::MAX_LEAVES;

/// The type of a block or of a part of one, with its offsets and strides in bytes. It displays as GLSL spells it.
///
/// ```
/// # use tickgraph_shader::{Scalar, Type};
/// let vec3 = Type::Vector { scalar: Scalar::F32, len: 3 };
/// let corners = Type::Array { element: Box::new(vec3), len: Some(4), stride: 16 };
/// assert_eq!((corners.to_string().as_str(), corners.size()), ("vec3[4]", 64));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// One number. A `bool` in a block is a `u32`.
    Scalar(Scalar),
    /// A buffer reference: a device address of 8 bytes.
    Address,
    /// Numbers side by side.
    Vector {
        /// The type of each.
        scalar: Scalar,
        /// How many.
        len: u32,
    },
    /// A matrix.
    Matrix {
        /// The type of each entry.
        scalar: Scalar,
        /// The number of columns.
        columns: u32,
        /// The number of rows.
        rows: u32,
        /// The distance between columns, or between rows if it is row-major.
        stride: u32,
        /// Whether the entries of a row lie side by side.
        row_major: bool,
        /// Whether the source names an entry by its row first, as HLSL and Slang do.
        row_first: bool,
    },
    /// An array.
    Array {
        /// The type of each element.
        element: Box<Type>,
        /// The number of elements, or `None` if the bound buffer decides it.
        len: Option<u64>,
        /// The distance between elements.
        stride: u64,
    },
    /// A struct or a block.
    Struct {
        /// Its name, which is empty in stripped SPIR-V.
        name: String,
        /// Its members, in the order of declaration.
        members: Vec<Member>,
    },
}

/// A member of a struct or block.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Member {
    /// Its name, which is empty in stripped SPIR-V.
    pub name: String,
    /// Its distance in bytes from the start of the struct.
    pub offset: u64,
    /// Its type.
    pub ty: Type,
}

impl Member {
    /// The path to this member, which is at `position` in the struct at `parent`.
    pub(crate) fn path(&self, parent: &str, position: usize) -> String {
        if self.name.is_empty() { member_path(parent, position) } else { member_path(parent, &self.name) }
    }
}

fn member_path(parent: &str, member: impl fmt::Display) -> String {
    if parent.is_empty() { member.to_string() } else { format!("{parent}.{member}") }
}

impl Type {
    /// The size in bytes, at most `u64::MAX`. A struct ends with its last member, and a runtime array adds nothing.
    pub fn size(&self) -> u64 {
        match self {
            Self::Scalar(scalar) => scalar.size(),
            Self::Address => 8,
            Self::Vector { scalar, len } => scalar.size() * u64::from(*len),
            Self::Matrix { columns, rows, stride, row_major, .. } => {
                u64::from(*stride) * u64::from(if *row_major { *rows } else { *columns })
            }
            Self::Array { len, stride, .. } => len.unwrap_or(0).saturating_mul(*stride),
            Self::Struct { members, .. } => {
                members.iter().map(|member| member.offset.saturating_add(member.ty.size())).max().unwrap_or(0)
            }
        }
    }

    /// Where its last number ends, which is its [`size`](Self::size) less any padding after that.
    pub fn unpadded_end(&self) -> u64 {
        match *self {
            Self::Scalar(_) | Self::Address | Self::Vector { .. } => self.size(),
            Self::Matrix { scalar, columns, rows, stride, row_major, .. } => {
                let [lines, numbers] = if row_major { [rows, columns] } else { [columns, rows] }.map(u64::from);
                (lines.saturating_sub(1) * u64::from(stride)).saturating_add(numbers * scalar.size())
            }
            Self::Array { ref element, len, stride } => {
                let last = len.and_then(|len| len.checked_sub(1));
                last.map_or(0, |last| last.saturating_mul(stride).saturating_add(element.unpadded_end()))
            }
            Self::Struct { ref members, .. } => {
                members.iter().map(|member| member.offset.saturating_add(member.ty.unpadded_end())).max().unwrap_or(0)
            }
        }
    }

    /// The bytes of its numbers alone, with no padding anywhere. A runtime array adds nothing.
    pub fn packed_size(&self) -> u64 {
        match self {
            Self::Scalar(_) | Self::Address | Self::Vector { .. } => self.size(),
            Self::Matrix { scalar, columns, rows, .. } => {
                scalar.size().saturating_mul(u64::from(*columns) * u64::from(*rows))
            }
            Self::Array { element, len, .. } => len.unwrap_or(0).saturating_mul(element.packed_size()),
            Self::Struct { members, .. } => members.iter().map(|it| it.ty.packed_size()).fold(0, u64::saturating_add),
        }
    }

    /// The type of every number inside, if they all have the same one. An address counts as a `u64`.
    pub fn uniform_scalar(&self) -> Option<Scalar> {
        match self {
            Self::Scalar(scalar) | Self::Vector { scalar, .. } | Self::Matrix { scalar, .. } => Some(*scalar),
            Self::Address => Some(Scalar::U64),
            Self::Array { element, .. } => element.uniform_scalar(),
            Self::Struct { members, .. } => members.iter().map(|it| it.ty.uniform_scalar()).all_equal_value().ok()?,
        }
    }

    /// The element type and stride of a block whose only member is an array.
    pub fn element(&self) -> Option<(&Type, u64)> {
        let Self::Struct { members, .. } = self else { return None };
        match members.as_slice() {
            [Member { ty: Self::Array { element, stride, .. }, .. }] => Some((element, *stride)),
            _ => None,
        }
    }

    /// The path, offset and type of each number inside, in the order of declaration.
    ///
    /// Paths read like the source: `pos.x`, `m[1][2]`, `tail[3]`. A matrix is listed column by column. A runtime array
    /// has no leaves, and the list stops at 2²⁰.
    pub fn leaves(&self) -> Vec<(String, u64, Scalar)> {
        let mut leaves = Vec::new();
        self.push_leaves("", 0, &mut leaves);
        leaves
    }

    fn push_leaves(&self, path: &str, offset: u64, leaves: &mut Vec<(String, u64, Scalar)>) {
        if leaves.len() >= MAX_LEAVES {
            return;
        }
        match self {
            Self::Scalar(scalar) => leaves.push((path.to_owned(), offset, *scalar)),
            Self::Address => leaves.push((path.to_owned(), offset, Scalar::U64)),
            Self::Struct { members, .. } => {
                for (position, member) in members.iter().enumerate() {
                    member.ty.push_leaves(&member.path(path, position), offset.saturating_add(member.offset), leaves);
                }
            }
            &Self::Matrix { scalar, columns, rows, stride, row_major, row_first: true } => {
                let [across, down] =
                    if row_major { [scalar.size(), stride.into()] } else { [stride.into(), scalar.size()] };
                for (column, row) in (0..u64::from(columns)).cartesian_product(0..u64::from(rows)).take(MAX_LEAVES) {
                    let offset = offset.saturating_add(column * across).saturating_add(row * down);
                    leaves.push((format!("{path}[{row}][{column}]"), offset, scalar));
                }
            }
            Self::Vector { .. } | Self::Matrix { .. } | Self::Array { .. } => self.with_items(|item, len, stride| {
                for index in 0..len {
                    let before = leaves.len();
                    let offset = offset.saturating_add(index.saturating_mul(stride));
                    item.push_leaves(&self.item_path(path, index), offset, leaves);
                    if leaves.len() == before {
                        break;
                    }
                }
            }),
        }
    }

    /// Calls `visit` with the type, count and stride of what indexing gives: components, columns or elements.
    pub(crate) fn with_items<R>(&self, visit: impl FnOnce(&Type, u64, u64) -> R) -> R {
        match *self {
            Self::Vector { scalar, len } => visit(&Self::Scalar(scalar), len.into(), scalar.size()),
            Self::Matrix { scalar, columns, rows, stride, row_major, .. } => {
                let (across, down) =
                    if row_major { (scalar.size(), stride.into()) } else { (stride.into(), scalar.size()) };
                let element = Box::new(Self::Scalar(scalar));
                visit(&Self::Array { element, len: Some(rows.into()), stride: down }, columns.into(), across)
            }
            Self::Array { ref element, len, stride } => visit(element, len.unwrap_or(0), stride),
            Self::Scalar(_) | Self::Address | Self::Struct { .. } => visit(self, 0, 0),
        }
    }

    pub(crate) fn item_path(&self, path: &str, index: u64) -> String {
        match self {
            Self::Vector { len: ..=4, .. } => member_path(path, ["x", "y", "z", "w"][index as usize % 4]),
            _ => format!("{path}[{index}]"),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(scalar) => f.write_str(&glsl_spelling(*scalar).0),
            Self::Address => f.write_str("buffer_reference"),
            Self::Vector { scalar, len } => write!(f, "{}vec{len}", glsl_spelling(*scalar).1),
            Self::Matrix { scalar, columns, rows, .. } => {
                write!(f, "{}mat{columns}", glsl_spelling(*scalar).1)?;
                if rows == columns { Ok(()) } else { write!(f, "x{rows}") }
            }
            Self::Array { .. } => {
                // GLSL writes the outermost length first.
                let (mut inner, mut lengths) = (self, String::new());
                while let Self::Array { element, len, .. } = inner {
                    lengths += &len.map_or("[]".to_owned(), |len| format!("[{len}]"));
                    inner = element;
                }
                write!(f, "{inner}{lengths}")
            }
            Self::Struct { name, .. } => f.write_str(if name.is_empty() { "struct" } else { name }),
        }
    }
}

/// The scalar's name, and the prefix of its vectors and matrices.
fn glsl_spelling(scalar: Scalar) -> (String, &'static str) {
    match scalar {
        Scalar::F32 => ("float".into(), ""),
        Scalar::F64 => ("double".into(), "d"),
        Scalar::I32 => ("int".into(), "i"),
        Scalar::U32 => ("uint".into(), "u"),
        _ => (glsl_type(scalar), scalar.name()),
    }
}

/// The name of `scalar` under `GL_EXT_shader_explicit_arithmetic_types`, such as `uint16_t`.
pub fn glsl_type(scalar: Scalar) -> String {
    let sign = if scalar.is_signed() { "" } else { "u" };
    let family = if scalar.is_float() { "float" } else { "int" };
    format!("{sign}{family}{}_t", 8 * scalar.size())
}
